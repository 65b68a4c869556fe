import logging
import uuid
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drift_tasks import ConfigError, DataError, Monitor
from drift_tasks.config import Window
from tests.engine.samples import binary, by_day, features, multiclass, regression, scored


def sizes(n, **chunk):
    frame = pd.DataFrame({"x": np.arange(n) / 2})
    return list(scored(pd.concat([frame] * 50), frame, metrics=["mean"], chunk=chunk).n_rows)


@pytest.mark.parametrize(
    ("n", "remainder", "expected"),
    [(23, "keep", [10, 10, 3]), (23, "append", [10, 13]), (23, "drop", [10, 10]), (7, "append", [7]), (7, "drop", [0])],
)
def test_the_remainder(n, remainder, expected):
    assert sizes(n, size=10, remainder=remainder) == expected


@given(st.integers(1, 300), st.integers(1, 30))
def test_count_gives_that_many_near_equal_chunks(n, count):
    found = sizes(n, count=count)
    assert (len(found), sum(found)) == (min(n, count), n) and max(found) - min(found) <= 1


def test_rows_are_sorted_stably_by_parsed_time():
    frame = pd.DataFrame({"time": ["10/13/2020"] * 4 + ["9/13/2020"] * 4, "x": np.arange(8.0)})
    rows = scored(frame, frame, timestamp="time", chunk={"size": 2}, metrics=["mean"])
    assert list(rows.value) == [4.5, 6.5, 0.5, 2.5]


@pytest.mark.parametrize(("period", "rule"), [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q")])
def test_periods_group_shuffled_rows_as_pandas_does(period, rule):
    frame = by_day(features(2000), 10).sample(frac=1, random_state=0)
    rows = scored(frame, frame, timestamp="time", chunk={"period": period}, metrics=[{"mean": {"columns": "a"}}])
    np.testing.assert_allclose(rows.value, frame.groupby(frame.time.dt.to_period(rule)).a.mean())


def test_a_window_scores_only_the_periods_that_end_in_it():
    frame = by_day(features(2100), 100)
    baseline = Monitor(timestamp="time", chunk={"period": "week"}, metrics=["row_count"]).fit(frame)

    def counts(first, last):
        window = Window(*(datetime(2026, 1, day, tzinfo=UTC) for day in (first, last)))
        return baseline.score(frame, window).table["value"].to_pylist()

    assert (counts(11, 12), counts(12, 13), counts(11, 27)) == ([700], [], [700] * 3)


def test_types_are_inferred_and_what_is_left_out_is_said(caplog):
    n, random = 500, np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount": random.random(n),
            "age": random.integers(18, 90, n),
            "cents": random.permutation(n) * 1009,
            "rooms": random.integers(1, 6, n),
            "flag": random.random(n) < 0.5,
            "city": random.choice(["Oslo", "Rome"], n),
            "zip": random.integers(1000, 1100, n),
            "row": np.arange(n),
            "customer_id": random.integers(0, 300, n),
            "token": [uuid.UUID(int=i).hex for i in range(n)],
            "seen": pd.Timestamp("2026-01-01"),
            "day": "2026-01-01",
            "tags": [["a"]] * n,
        }
    )
    with caplog.at_level(logging.WARNING):
        baseline = Monitor(categorical=["zip"]).fit(frame)
    assert baseline.features == dict.fromkeys(["amount", "age", "cents"], "continuous") | dict.fromkeys(
        ["rooms", "flag", "city", "zip"], "categorical"
    )
    for name in ("row", "customer_id", "token", "seen", "day", "tags"):
        assert f"Column {name!r} is left out" in caplog.text
    assert "at least 500 rows are recommended" in caplog.text


@pytest.mark.parametrize(
    ("make", "problem"), [(binary, "binary"), (multiclass, "multiclass"), (regression, "regression")]
)
def test_the_kind_of_model_is_inferred_without_a_score(make, problem):
    monitor = Monitor(prediction="predicted", target="true", metrics=["missing_rate"])
    assert monitor.fit(make(500)).problem == problem


def test_numbers_in_a_text_column_are_not_taken_for_identifiers():
    frame = features(500).assign(b=lambda rows: rows.b.astype(str))
    assert "list it under continuous" in Monitor().fit(frame).notes[0]
    assert Monitor(continuous=["b"]).fit(frame).features["b"] == "continuous"


@pytest.mark.parametrize("settings", [{}, {"features": ["a", "b"]}, {"continuous": ["b"]}])
@pytest.mark.parametrize("decimals", [0, 6])
def test_a_few_words_among_the_numbers_of_a_reference_count_as_missing(settings, decimals):
    old, new = (features(2000, seed).assign(b=lambda rows: (20 * rows.b).round(decimals)) for seed in (0, 1))
    old, new = (rows.assign(b=rows.b.mask(rows.index % step == 1)) for rows, step in ((old, 100), (new, 2)))
    worded = [rows.assign(b=rows.b.map(str).mask(rows.b.isna(), "unknown")) for rows in (old, new)]
    baseline = Monitor(**settings).fit(worded[0])
    assert "Column 'b' holds numbers, but also text such as 'unknown', which counts as missing." in baseline.notes
    expected = Monitor(**settings).fit(old).score(new).to_frame()
    assert "missing_rate" in set(expected.query("status == 'alert'").metric)
    for rows in (worded[1], new):
        pd.testing.assert_frame_equal(baseline.score(rows).to_frame(), expected)


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("code", "{:05}".format),
        ("shop_id", str),
        ("rooms", lambda n: str(n % 6)),
        ("diagnosis", lambda n: f"V{n}" if n < 20 else str(n)),
        ("to", lambda n: f"49171555{n:04}"),
    ],
)
def test_codes_and_personal_numbers_with_a_word_among_them_stay_categories(name, spell):
    frame = features(2000).assign(**{name: [spell(number % 200) for number in range(1999)] + ["unknown"]})
    assert Monitor().fit(frame).features[name] == "categorical"


def test_a_word_that_only_one_row_has_is_not_stored():
    frame = features(2000).assign(b=lambda rows: rows.b.map(str).mask(rows.index == 7, "Rare Name"))
    baseline = Monitor().fit(frame)
    assert "Column 'b' holds numbers, but also text, which counts as missing." in baseline.notes


def test_a_continuous_column_of_mostly_words_is_refused():
    with pytest.raises(DataError, match="column 'kind' should hold numbers, but holds mostly text such as"):
        Monitor(continuous=["kind"]).fit(features(500))


def test_few_reference_chunks_are_warned_of():
    assert any("Too few reference chunks: 2" in note for note in Monitor(chunk={"size": 500}).fit(features(1000)).notes)


def test_the_minimum_size_for_reconstruction_follows_the_number_of_features():
    assert Monitor().fit(features(1000)).min_chunk_sizes["reconstruction_error"] == int(20 * 3 ** (5 / 6))


def test_every_problem_is_listed_with_the_nearest_name():
    with pytest.raises(ConfigError, match=r"(?s)'kolmogorov_smirnov'.*'variance'"):
        Monitor(metrics=["kolmogorov", {"reconstruction_error": {"varience": 0.8}}]).fit(features(100))
    with pytest.raises(DataError, match=r"(?s)'Kind'.*Did you mean 'kind'.*'when'|'when'.*Did you mean 'kind'"):
        Monitor(features=["a", "Kind"], timestamp="when").fit(features(100))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chunk": {"size": 1}}, "limit is 50,000"),
        ({"timestamp": "time", "chunk": {"period": "hour"}}, "limit of 50,000 chunks"),
        ({"segments": ["a"]}, "1,000 segments"),
    ],
)
def test_limits_are_refused(settings, message):
    with pytest.raises(DataError, match=message):
        Monitor(**settings).fit(by_day(features(60_000), 20))


@pytest.mark.parametrize(
    "retyped",
    [
        lambda frame: pa.table(frame).cast(pa.schema({"a": "f8", "b": "f8", "kind": pa.string_view()})),
        lambda frame: frame.astype({"a": "Sparse[float]"}),
        lambda frame: frame.assign(kind=frame.kind.map({"x": 2**70, "y": 2**71, "z": 2**72})),
        lambda frame: frame.assign(kind=pd.cut(frame.kind.map(ord), [0, 120, 121, 122])),
    ],
)
def test_unusual_containers_give_the_plain_values(retyped):
    old, new = features(3000), features(1000, 1)
    pd.testing.assert_frame_equal(scored(retyped(old), retyped(new)), scored(old, new))


def test_a_binary_model_may_name_a_score_for_each_class():
    frame = binary(3000).assign(other=lambda rows: 1 - rows.score, true=lambda rows: rows.true > 0)
    settings = {"prediction": "predicted", "target": "true", "metrics": ["estimated_f1"]}
    one_score, two = (scored(frame, frame, score=score, **settings) for score in ("score", {0: "other", 1: "score"}))
    pd.testing.assert_frame_equal(two, one_score)


def test_an_arrow_stream_gives_the_frames_result():
    frame = features(3000)
    stream = pa.RecordBatchReader.from_batches(pa.table(frame).schema, pa.table(frame).to_batches(700))
    pd.testing.assert_frame_equal(scored(stream, pa.table(frame)), scored(frame, frame))


def test_chunks_of_narrow_codes_have_more_levels_together_than_the_codes_hold():
    parts = [pd.DataFrame({"shop": [f"shop {first + n % 100}" for n in range(1000)]}) for first in (0, 50, 100)]
    coded = pa.concat_tables(pa.table(part.astype("category")) for part in parts)
    monitor = Monitor(chunk={"size": 1000})
    assert monitor.fit(coded).reference.table.equals(monitor.fit(pd.concat(parts)).reference.table)
