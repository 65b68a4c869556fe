"""Messages that would mislead, and those that would only be noise."""

import re

import pyarrow as pa
import pytest

from drift_tasks.alerts.outbox import announce
from drift_tasks.config import Monitor
from drift_tasks.engine.records import MEASUREMENT
from drift_tasks.history import bulk, tables
from tests.support.on_call import OnCall
from tests.support.pipeline import MODEL, Pipeline, loans, on_days
from tests.support.stored_results import day, days, realized, row, store


def with_reference(on_call, metric, values):
    """One value for each day from 1 March."""
    rows = [
        row("", metric=metric, value=value, chunk_index=n, chunk_start=day(n + 1)) for n, value in enumerate(values)
    ]
    with on_call.history.writing(on_call.monitor) as connection:
        table = pa.Table.from_pylist(rows, MEASUREMENT)
        bulk.insert(connection, tables.reference_results, table, monitor="loans", baseline_id="b1")
    return on_call


@pytest.mark.parametrize(
    ("measure", "usual", "value", "status", "sentence"),
    [
        ("accuracy", 0.851, 0.84, "ok", "does not alert: accuracy 0.851 → 0.84."),
        ("accuracy", 0.851, 1.0, "ok", "has moved far without an alert, so do not rely on it: accuracy 0.851 → 1."),
        ("mae", 16.9, 69.7, "ok", "has moved far without an alert, so do not rely on it: mae 16.9 → 69.7."),
        ("mae", 16.9, 20.0, "no_data", "cannot be judged, as its limits are too wide: mae 16.9 → 20."),
    ],
)
def test_an_estimate_reassures_only_with_reason(history, measure, usual, value, status, sentence):
    on_call = with_reference(OnCall(history), f"estimated_{measure}", [usual])
    estimate = row("", status, metric=f"estimated_{measure}", value=value)
    assert on_call.run(9, [row(status="alert"), estimate]).digest.performance == f"Estimated performance {sentence}"


def test_no_hopeful_estimate_stands_beside_a_real_loss_even_if_todays_labels_are_late(history):
    on_call, estimate = OnCall(history), row("", metric="estimated_accuracy", value=0.85)
    on_call.run(1, [realized("alert"), estimate])
    on_call.run(2, [realized("no_data"), estimate, row(status="alert")])
    assert [digest.performance for digest in on_call.inbox] == ["", ""]


def test_an_estimate_is_held_against_its_own_weekday(history):
    monitor = Monitor(name="loans", timestamp="at", reference={"start": day(1), "end": day(8), "by_weekday": True})
    with_reference(OnCall(history), "estimated_accuracy", [0.7] + [0.9] * 6)
    store(history, days(8), [row(status="alert"), row("", metric="estimated_accuracy", value=0.71)], monitor=monitor)
    assert announce(history, monitor, "run", [], notify=True).digest.performance.endswith("accuracy 0.7 → 0.71.")


def test_a_message_by_weekday_gives_one_usual_value_for_each_metric(tmp_path):
    frame = loans(first=-21, last=1, rows_a_day=500)
    frame.loc[frame["at"].dt.day_of_week == 0, "y_score"] = (frame.y_score - 0.5) * 0.7 + 0.5
    frame.loc[on_days(frame, 0), "y_score"] = (frame.y_score - 0.5) * 0.1 + 0.5
    reference = {"start": "2026-02-09", "end": "2026-03-02", "by_weekday": True}
    pipeline = Pipeline(tmp_path, **MODEL, reference=reference).write(frame)
    pipeline.run(0)
    [digest] = pipeline.digests()
    assert len(set(re.findall(r"roc.auc ([\d.]+) →", digest["text"]))) == 1


@pytest.mark.parametrize(
    ("metric", "value", "title"),
    [
        ("realized_accuracy", 0.95, "Model performance improved"),
        ("realized_accuracy", 0.5, "Model performance changed"),
        ("estimated_mae", 0.5, "Model performance improved"),
        ("estimated_mae", 0.95, "Model performance changed"),
        ("realized_bias", 0.95, "Model performance changed"),
    ],
)
def test_an_improvement_has_a_title_of_its_own(history, metric, value, title):
    found = row("", "alert", metric=metric, value=value, lower_threshold=0.7, upper_threshold=0.9)
    assert OnCall(history).run(1, [found]).digest.items[0].title == title


def test_nulls_that_lower_the_reconstruction_error_are_no_changed_relation(history):
    on_call, nulls = OnCall(history), row("dep_time", "alert", metric="missing_rate")
    fall = row("", "alert", metric="reconstruction_error", value=0.9, lower_threshold=1.0, upper_threshold=1.2)
    assert [item.title for item in on_call.run(1, [nulls, fall]).digest.items] == ["Missing values in dep_time"]
    later = OnCall(history, "later")
    later.run(1, [nulls])
    assert [item.title for item in later.run(2, [nulls, fall]).digest.items] == ["Reconstruction error fell"]


def test_the_warning_about_few_rows_is_given_once(history):
    on_call = OnCall(history, resolve_after=1)
    for number, name in enumerate("abc", 1):
        on_call.run(number, [row(name, "alert", note="median 1 → 2; small chunk: at least 500 rows are recommended")])
    assert [("fewer rows" in digest.text) for digest in on_call.inbox] == [True, False, False]


FAINT, NULLS = [row(status="alert", severity=1.1)], [row(status="alert", severity=1.1, metric="missing_rate")]


def heard(history, story, **alerts):
    on_call = OnCall(history, **alerts)
    for number, letter in enumerate(story, 1):
        on_call.run(number, {"f": FAINT, "n": NULLS}.get(letter, letter))
    return on_call


def test_a_drift_that_hovers_at_its_limit_for_a_season_is_one_incident(history):
    story = "ff" + "." * 18 + "f" + "." * 20 + "f" + "." * 28
    assert heard(history, story).heard == [(1, "opened"), (5, "resolved"), (21, "opened"), (70, "resolved")]


def test_a_clear_alert_is_news_while_a_hovering_drift_is_held_open(history):
    on_call = heard(history, "ff....ff......X")
    assert on_call.heard[-1] == (15, "opened")
    assert on_call.inbox[-1].items[0].when == "since 2026-03-15"


def test_a_break_that_returns_after_weeks_is_news_each_time(history):
    assert [when for when, state in heard(history, ("n" + "." * 17) * 3).heard if state == "opened"] == [1, 19, 37]


def test_a_break_of_another_size_is_news_while_a_recurring_one_is_held_open(history):
    on_call = OnCall(history)
    for number, severity in enumerate([9, 0, 0, 0, 9, 0, 0, 0, 9, 0, 0, 0, 3], 1):
        on_call.run(number, [row(status="alert", metric="missing_rate", severity=severity)] if severity else ".")
    assert [when for when, state in on_call.heard if state == "opened"] == [1, 5, 13]


def test_the_end_of_a_blip_waits_for_the_next_message_unless_a_program_tracks_it(history):
    on_call = heard(history, "f.....e")
    assert on_call.heard == [(1, "opened"), (7, "opened"), (7, "resolved")]
    assert "If it passes, no message of its own will say so." in on_call.inbox[0].text
    tracked = heard(history, "f...", name="tracked", webhook={"conn_id": "tickets"})
    assert (tracked.heard, tracked.inbox[0].is_blip) == ([(1, "opened"), (4, "resolved")], False)
