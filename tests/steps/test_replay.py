"""A replay must tell what live runs under the same settings tell."""

import hashlib
import uuid
from dataclasses import replace

import pytest

from drift_tasks.alerts import actions
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.steps.replaying import replay
from tests.support.pipeline import MODEL, Pipeline, day, loans, on_days, with_stale_day

LAST = 9
SETTINGS = {**MODEL, "segments": ["region"], "features": ["amount", "age"]}


def eventful():
    frame = loans(last=LAST + 1, rows_a_day=300)
    frame.loc[on_days(frame, 1, 3), "amount"] += 8
    frame.loc[on_days(frame, 3), "amount"] *= 3
    frame.loc[on_days(frame, 2, 6), "age"] += 1.1
    frame.loc[on_days(frame, 6, 8) & (frame.id % 5 == 0), "repaid"] ^= 1
    frame.loc[on_days(frame, 8) & (frame.id % 9 == 0), "age"] = None
    return frame[~on_days(frame, 5)]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Whose source is then gone."""
    pipeline = Pipeline(tmp_path_factory.mktemp("replay"), **SETTINGS).write(eventful())
    pipeline.run(0, LAST, notify=False)
    (pipeline.folder / "loans.parquet").unlink()
    return pipeline


def replayed(pipeline, first=0, last=LAST, db_url=None):
    run = replace(
        pipeline.plan(first, last, notify=False), history_url=f"sqlite:///{pipeline.folder / uuid.uuid4().hex}"
    )
    with History(db_url or pipeline.db_url) as history:
        return replay(run, history)


def gist(digest):
    """All but the words of alerts, which a replay has only for those that history has too."""
    numbers = [
        (one["segment"], one["metric"], one["feature"], f"{one['severity']:.6g}", f"{one['upper_threshold'] or 0:.6g}")
        for item in digest["items"]
        for one in item["findings"]
    ]
    return digest["subject"], [(item["state"], item["names"], item["when"]) for item in digest["items"]], numbers


def live(folder, **settings):
    pipeline = Pipeline(folder, **SETTINGS | settings).write(eventful())
    for number in range(LAST + 1):
        pipeline.run(number)
    return pipeline


@pytest.mark.parametrize(
    "edit",
    [
        {"false_alarm_rate": 0.5, "min_effect": 0, "alerts": {"remind_every": 2, "resolve_after": 1}},
        {"min_effect": 1.0, "alerts": {"after": 2, "mute": ["amount"]}},
        pytest.param({"threshold": "std"}, marks=pytest.mark.slow),
    ],
)
def test_edited_settings_need_no_source_and_change_no_history(scored, tmp_path, edit):
    before = hashlib.sha256((scored.folder / "history.db").read_bytes()).digest()
    found = replayed(scored.like(**edit))
    assert [gist(digest.to_dict()) for digest in found.digests] == list(map(gist, live(tmp_path, **edit).digests()))
    assert (found.n_judged_again, found.n_read) == (LAST + 1, 0)
    assert found.told != found.told_by_history
    assert hashlib.sha256((scored.folder / "history.db").read_bytes()).digest() == before


def test_unedited_settings_give_the_very_messages_and_follow_what_people_did(db_url, tmp_path):
    pipeline = Pipeline(tmp_path, db_url, **SETTINGS, alerts={"remind_every": 2}).write(eventful())
    for number in range(LAST + 1):
        pipeline.run(number)
        if number == 1:
            with History(db_url) as history:
                [amount] = (
                    one for one in queries.incidents(history, "loans") if (one.kind, one.name) == ("drift", "amount")
                )
                actions.snooze(history, "loans", amount.id, day(4), by="ana")
    found, sent = replayed(pipeline), [digest["text"] for digest in pipeline.digests()]
    assert [digest.text for digest in found.digests] == sent
    assert (found.told, found.n_stored) == (found.told_by_history, LAST + 1)
    later = [digest.subject for digest in replayed(pipeline, first=4).digests]
    assert later == pipeline.messages()[-len(later) :]


def test_windows_that_history_cannot_serve_are_scored_from_the_source(tmp_path):
    pipeline = Pipeline(tmp_path, **SETTINGS).write(eventful())
    pipeline.run(0, 3, notify=False)
    (tmp_path / "live").mkdir()
    edit = {"features": ["amount"]}
    assert replayed(pipeline).n_read == LAST - 3
    found = replayed(pipeline.like(**edit))
    assert [digest.subject for digest in found.digests] == live(tmp_path / "live", **edit).messages()
    assert (found.n_read, pipeline.days(), len(pipeline.baselines())) == (LAST + 1, [0, 1, 2, 3], 1)


def test_a_rolling_reference_is_judged_again_too(tmp_path):
    pipeline = Pipeline(tmp_path, reference={"rolling": 7}).write(eventful())
    pipeline.run(0, 3, notify=False)
    edited = pipeline.like(min_effect=3.0)
    found, from_source = (replayed(edited, 0, 3, db_url) for db_url in (None, f"sqlite:///{tmp_path / 'empty.db'}"))
    assert (found.n_judged_again, from_source.n_read, from_source.told_by_history) == (4, 4, None)
    assert [gist(one.to_dict()) for one in found.digests] == [gist(one.to_dict()) for one in from_source.digests]
    assert found.told != found.told_by_history


@pytest.mark.parametrize("settings", [{}, {"reference": {"rolling": 14}}])
def test_a_stale_day_is_replayed_without_its_rows(tmp_path, settings):
    pipeline = Pipeline(tmp_path, **settings).write(with_stale_day(loans(), 1))
    pipeline.run(0, 1, notify=False)
    (tmp_path / "loans.parquet").unlink()
    found = replayed(pipeline.like(min_effect=3.0), 0, 1)
    assert found.n_judged_again == 2
    assert ["stale" in digest.text for digest in found.digests] == [True]


def test_going_back_to_calibrated_thresholds_fits_the_signs(tmp_path):
    pipeline = Pipeline(tmp_path, threshold="std").write(eventful())
    pipeline.run(3, notify=False)
    found = replayed(pipeline.like(threshold="calibrated"), 3, 3)
    assert (found.n_read, "break:amount" in [one.subject for one in found.told]) == (1, True)
