"""Segments, weekdays, and shares of the work."""

import numpy as np
import pytest

from drift_tasks import Monitor, Results
from drift_tasks.engine.chunks import groups
from tests.engine.samples import MODEL, alerts, binary, by_day, features, one, scored


def test_a_segment_is_scored_against_its_own_reference():
    old, new = by_day(binary(10_000), 1000), by_day(binary(2000, 1), 1000)
    rows = scored(old, new, timestamp="time", segments=["kind"], **MODEL)
    alone = scored(*(frame[frame.kind == "y"] for frame in (old, new)), timestamp="time", ignore=["kind"], **MODEL)
    assert set(rows.segment) == {"", "kind=x", "kind=y", "kind=z"}
    np.testing.assert_allclose(rows[rows.segment == "kind=y"].value, alone[alone.metric != "duplicate_rate"].value)


def test_many_large_segments_keep_coarser_grids(monkeypatch):
    old, new = features(30_000), features(3000, 1)
    monitor = Monitor(chunk={"size": 3000}, segments=["kind"], metrics=["kolmogorov_smirnov"])
    exact = monitor.fit(old)
    monkeypatch.setattr(groups, "_SEGMENT_VALUES", 0)
    coarse = monitor.fit(old)
    assert len(coarse.to_bytes()) < 0.7 * len(exact.to_bytes())
    np.testing.assert_allclose(*(each.score(new).to_frame().value for each in (exact, coarse)), atol=0.001)


def test_drift_in_a_small_segment_is_found_there():
    new = features(3000, 1)
    new.loc[new.kind == "z", "a"] += 0.5
    rows = scored(features(30_000), new, size=3000, segments=["kind"], metrics=["kolmogorov_smirnov"])
    assert list(rows[rows.status == "alert"].segment) == ["kind=z"]


def test_new_tiny_empty_and_lost_segments_get_clear_rows():
    old, new = features(5000), features(1000, 1)
    old.loc[:4, "kind"] = "tiny"
    new["kind"] = new.kind.replace({"y": "tiny", "z": None})
    baseline = Monitor(chunk={"size": 1000}, segments=["kind"], metrics=["mean"]).fit(old)
    rows = baseline.score(new).to_frame()
    told = {name: one(rows, "mean", "a", segment=f"kind={name}") for name in ("tiny", "(missing)", "y")}
    assert {row.status for row in told.values()} == {"no_data"}
    assert [row.note.split(":")[0] for row in told.values()] == ["tiny segment", "new segment", "no rows"]
    assert told["tiny"].n_rows == (new.kind == "tiny").sum()
    lost = baseline.score(new.drop(columns="kind")).to_frame()
    assert set(lost[lost.segment != ""].status) == {"error"} and set(lost[lost.segment == ""].status) == {"ok"}


def test_weekdays_are_compared_like_with_like():
    def weeks(count, seed, high):
        frame = by_day(features(count * 7 * 500, seed), 500)
        return frame.assign(a=frame.a + frame.time.dt.day_of_week.isin(high))

    settings = {"timestamp": "time", "metrics": ["kolmogorov_smirnov"]}
    old, new = weeks(4, 0, [5, 6]), weeks(1, 1, [2, 5, 6])
    assert not alerts(scored(old, new, **settings))
    baseline = Monitor(reference={"by_weekday": True}, **settings).fit(old)
    rows = baseline.score(new).to_frame()
    assert list(rows[rows.status == "alert"].chunk_index) == [2]
    [whole] = [each for each in baseline.reference.summaries if each.chunk_index is None and each.feature == "a"]
    assert whole.data["quantiles"][10] == pytest.approx(old.a.median(), abs=0.001)


@pytest.mark.parametrize("parts", [2, 3, 20])
def test_shares_of_the_work_add_up_to_the_whole(parts):
    baseline = Monitor(chunk={"size": 500}, segments=["kind"], **MODEL).fit(binary(3000))
    new = binary(1200, 1)
    whole = baseline.score(new)
    combined = Results.combine(baseline, [baseline.score(new, share=(i, parts)).to_bytes() for i in range(parts)])
    assert combined.table.equals(whole.table)
    assert sorted(combined.summaries, key=repr) == sorted(whole.summaries, key=repr)


def test_targets_only_gives_the_rows_that_labels_change():
    baseline, new = Monitor(chunk={"size": 500}, **MODEL).fit(binary(3000)), binary(1000, 1)
    whole = baseline.score(new).table
    late = baseline.score(new[list(MODEL.values())], targets_only=True).table
    assert late.num_rows and late.equals(whole.filter(whole["needs_target"]))
