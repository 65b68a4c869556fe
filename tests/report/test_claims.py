"""What the pages claim, for results that once led them to say something false."""

import csv
import io
import re
from datetime import date, timedelta

import pytest
from markupsafe import Markup

from drift_tasks.alerts.actions import accept, acknowledge, snooze, undo
from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.config import Monitor, Window
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.explain.causes import CAUSES, Causes, Pair
from drift_tasks.engine.metrics.base import REGISTRY
from drift_tasks.engine.records import Summary
from drift_tasks.errors import ConfigError
from drift_tasks.history import queries
from drift_tasks.report import html
from drift_tasks.report.downloads import csv_pieces
from drift_tasks.report.glossary import describe
from drift_tasks.report.labels import part_of
from drift_tasks.report.pages import overview
from drift_tasks.report.view import View
from tests.support.browser import figures, traces
from tests.support.pages import page, select, site, text_of
from tests.support.stored_results import day, days, monitor_with, realized, row, store

NORTH = {"segment": "region=north"}
ENOUGH = {"value": 0.86, "lower_threshold": 0.8, "upper_threshold": None}
FEW = {"value": 0.46, "lower_threshold": 0.3, "upper_threshold": None, "n_rows": 14}


@pytest.fixture
def history(sqlite_history):
    return sqlite_history


def live_through(history, *chunks, monitor=None):
    monitor = monitor or monitor_with()
    for number, rows in enumerate(chunks, 1):
        store(history, days(number), rows, monitor=monitor)
    announce(history, monitor, "run", [], notify=False)


def overview_of(history, now, **options):
    return (
        overview(history, queries.monitors(history), site(now, **options))
        .replace(Markup("<"), Markup(" <"))
        .striptags()
    )


@pytest.mark.parametrize(
    ("chunks", "said"),
    [
        ([realized("ok", **FEW)], "Too few labels 2026-03-01, 14 labels; 300 are needed"),
        (
            [realized("alert", **ENOUGH | {"value": 0.5}), realized("ok", **FEW)],
            "0.499 Worse 2026-03-01 to 2026-03-02, 1,014 labels pooled over 2 chunks",
        ),
        (
            [*[realized("ok", **FEW)] * 8, realized("alert", **FEW, span=7)],
            "0.46 Worse 2026-03-03 to 2026-03-09, 98 labels pooled over 7 chunks",
        ),
        (
            [realized("ok", **FEW | {"upper_threshold": 1.4})] * 25,
            "0.46 Cannot tell 2026-03-04 to 2026-03-25, 308 labels",
        ),
        ([realized("no_data", **ENOUGH)], "0.86 Cannot tell"),
        ([realized("ok", **ENOUGH | {"lower_threshold": None})], "0.86 Cannot tell"),
        ([realized("alert", **ENOUGH | {"value": 0.5}), realized("ok", **ENOUGH)], "0.86 In range, incident open"),
        ([realized("alert", **ENOUGH | {"value": 0.95, "upper_threshold": 0.9})], "0.95 Better"),
        ([realized("no_data", n_rows=0, note="no labels yet")], "Unknown No labels yet"),
    ],
)
def test_the_model_is_as_usual_only_when_enough_labels_show_it(history, chunks, said):
    live_through(history, *([row(), one] for one in chunks))
    assert f"AUROC (realized) {said}" in text_of(page(history), "model")


def test_an_earlier_estimate_does_not_speak_for_a_chunk_that_has_none(history):
    estimate = {"metric": "estimated_roc_auc", **ENOUGH}
    lost = estimate | {"value": None, "note": "the scores are null"}
    live_through(history, [row(), row("", **estimate)], [row(), row("", "no_data", **lost)])
    assert "AUROC (estimated) Unknown The scores are null" in text_of(page(history), "model")


def test_an_incident_shows_the_chunks_behind_a_pooled_alert_and_no_verdict_from_before_it(history):
    pooled = realized("alert", **FEW, span=3)
    unlabelled = [row(status="alert"), realized("no_data", n_rows=0, note="no labels yet")]
    live_through(history, *[[row(), realized("ok", **FEW)]] * 2, [row(), pooled], unlabelled)
    said = {one.kind: text_of(page(history, incident=one.id), "model") for one in queries.incidents(history)}
    assert "42 labels pooled over 3 chunks" in said["performance"]
    assert "Unknown No labels yet" in said["drift"]


def test_a_reconstruction_error_that_fell_blames_no_feature(history):
    limits = {"metric": "reconstruction_error", "lower_threshold": 1.0, "upper_threshold": 1.2}
    blamed = [Summary("", 0, "", {"contributions": {"distance": 0.94}})]
    store(history, days(1), [row("", "alert", value=0.7, **limits)], blamed)
    assert "behind the rise" not in page(history)
    store(history, days(2), [row("", "alert", value=1.7, **limits)], blamed)
    assert figures(page(history))["Features behind the rise"]["data"][0]["y"] == ["distance"]
    fallen = page(history, chunk=select(history, View()).ids[0])
    assert figures(fallen)["Features behind the rise"]["data"][0]["y"] == []
    assert "The error did not rise in this chunk" in fallen


def test_a_reconstruction_error_that_fell_blames_no_pair(history):
    pair = Pair("a", "b", 0.2, -0.2, [0, 1, 2], [0, 1, 2], [[2, 1], [1, 2]], [[1, 2], [2, 1]])
    for value, is_blamed in ((0.7, False), (1.7, True)):
        error = row("", "alert", metric="reconstruction_error", value=value, lower_threshold=1.0, upper_threshold=1.2)
        store(history, days(1), [error], Causes(pairs=[pair]).to_summaries(CAUSES, 0))
        announce(history, monitor_with(), "run", [], notify=False)
        for shown in (page(history), page(history, incident=queries.incidents(history)[0].id)):
            assert ("The relation of a and b changed" in shown) == ("b against a" in shown) == is_blamed


def test_a_segments_page_has_its_own_incidents_and_numbers(history):
    shared = [row("age", "alert", note="all ages"), row("age", **NORTH), row(status="alert", note="all amounts")]
    shared += [realized("ok", **ENOUGH), realized("ok", **ENOUGH | {"value": 0.83}, **NORTH)]
    live_through(history, [*shared, row(**NORTH)], [*shared, row(status="alert", note="northern amounts", **NORTH)])
    html = page(history, **NORTH)
    assert (
        text_of(html, "incidents")
        == "What changed in region=north Drift in amount since 2026-03-02, 1 chunk northern amounts"
    )
    assert "in region=north AUROC (realized) 0.83" in text_of(html, "model")
    assert "open incident" not in html
    assert "Drift in amount since 2026-03-01, 2 chunks all amounts" in text_of(page(history), "incidents")


def test_earlier_dates_tell_nothing_of_later_ones(history):
    live_through(
        history, *([row(status="alert", note=f"day {n}"), row("age", "alert" if n > 2 else "ok")] for n in (1, 2, 3))
    )
    html = page(history, last=date(2026, 3, 2))
    assert text_of(html, "incidents") == "What changed Drift in amount since 2026-03-01, 2 chunks day 2"
    assert "2026-03-03" not in html and "open incident" not in html


def test_a_download_has_the_monitors_own_times(history):
    monitor = Monitor(name="loans", timestamp="at", timezone="Asia/Tokyo")
    store(history, Window(day(1) - timedelta(hours=9), day(2) - timedelta(hours=9)), [row()], monitor=monitor)
    [line] = csv.DictReader(io.StringIO("".join(csv_pieces(select(history, View()), ""))))
    assert line["chunk_start"] == "2026-03-01 00:00:00+09:00"


def test_a_report_that_cannot_hold_every_feature_leaves_no_dead_row_and_says_so(history, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "_MOST_FEATURE_PAGES", 4)
    monkeypatch.setattr(html, "_PAGES_KEPT_FOR_SEGMENTS", 1)
    live_through(history, [*map(row, "abc"), row("a", **NORTH), row("b", **NORTH), row("c", "alert", **NORTH)])

    def northern_page(**options):
        html.write_report(history, "loans", tmp_path / "report.html", **options)
        return (
            (tmp_path / "report.html")
            .read_text()
            .split('<template data-view="segment=region%3Dnorth">')[1]
            .split("</template>")[0]
        )

    assert figures(northern_page())["Heat map of features by time"]["data"][0]["y"] == ["c"]
    assert "the worst 1 of 3 features" in northern_page() and "--segment region=north" in northern_page()
    assert figures(northern_page(**NORTH))["Heat map of features by time"]["data"][0]["y"] == ["c", "a", "b"]
    with pytest.raises(ConfigError, match="Did you mean 'region=north'"):
        northern_page(segment="region=nort")


def test_a_check_that_cannot_tell_is_not_drawn_as_usual(history):
    live_through(history, [row(status="no_data", value=0.9, upper_threshold=1.0), row(metric="missing_rate")])
    assert "Cannot tell" in figures(page(history))["Heat map of features by time"]["data"][0]["text"][0][0]
    html = page(history, feature="amount")
    assert traces(figures(html)["Distribution shift (KS)"], "Cannot tell")
    assert "Latest 0.9 (2026-03-01), expected up to 1: cannot tell" in html


def test_the_overview_gives_the_cause_for_a_renamed_column(history):
    live_through(history, [row(status="error", note="column 'amount' is missing"), row("age", "alert", severity=99.0)])
    assert "2 open incidents Cannot score amount: column 'amount' is missing Drift in age" in overview_of(
        history, day(2)
    )


def test_the_overview_is_quiet_for_a_muted_column(history):
    live_through(history, [row(status="alert"), row("age")], monitor=monitor_with(mute=["amount"]))
    assert "None of 1 needs attention" in overview_of(history, day(2)) and "Healthy" in overview_of(history, day(2))


def test_the_overview_agrees_with_each_action_and_its_undoing(history):
    live_through(history, [row(status="alert")])
    [incident] = queries.incidents(history)
    for act, badge in (
        (lambda: acknowledge(history, "loans", incident.id, by="ana"), "1 acknowledged"),
        (lambda: snooze(history, "loans", incident.id, day(9), by="ana"), "1 snoozed"),
        (lambda: accept(history, "loans", "amount", day(1), by="ana"), "Change accepted"),
    ):
        action = act()
        assert badge in overview_of(history, day(2)) and "None of 1 needs" in overview_of(history, day(2))
        undo(history, "loans", action.id, by="ana")
        assert "1 of 1 needs attention" in overview_of(history, day(2))


def test_a_broken_monitor_says_when_it_failed(history):
    announce_failure(history, monitor_with(), "run", "no table", [], notify=False)
    failed_at = queries.monitor(history, "loans").failed_at
    said = overview_of(history, day(2), failure_links=lambda monitor: {"Read its log": "/log"})
    assert f"Its run failed on {failed_at:%Y-%m-%d}" in said and "no table Read its log" in said


@pytest.mark.parametrize(
    ("rows", "title", "picture", "can_accept"),
    [
        ([row(status="alert", metric="missing_rate")], "Missing values in amount", "Missing values", True),
        ([row("", "no_data", metric="row_count", value=0, n_rows=0)], "No data arrived", "Row count", False),
        ([row(status="error", note="gone")], "Cannot score amount", "Distribution shift (KS)", False),
        ([row(), realized("alert", **ENOUGH | {"value": 0.5})], "Realized performance changed", "AUROC", False),
        ([row(), row(status="alert", **NORTH)], "Drift in amount", "Distribution shift (KS)", True),
    ],
)
def test_each_kind_of_incident_has_its_picture_and_its_buttons(history, rows, title, picture, can_accept):
    live_through(history, rows)
    [incident] = queries.incidents(history)
    html = page(history, incident=incident.id, token="secret")
    assert f"<h1>{title}</h1>" in html and list(figures(html)) == [picture]
    assert "Acknowledge</button>" in html and ("Accept as normal" in html) == can_accept
    assert "<button" not in page(history, incident=incident.id)


def test_an_old_incident_is_shown_among_its_own_dates(history):
    live_through(history, *([row(status="alert" if number == 40 else "ok")] for number in range(1, 60)))
    html = page(history, incident=queries.incidents(history)[0].id, token="secret")
    drawn = traces(figures(html)["Distribution shift (KS)"], "Value")[0]["x"]
    assert (drawn[0][:10], drawn[-1][:10]) == (str(day(19).date()), str(day(47).date()))
    assert "Resolved" in html and "<button" not in html


def test_every_built_in_metric_has_a_plain_name_and_a_meaning():
    built_in = [name for name, metric in REGISTRY.items() if metric.__module__.startswith("drift_tasks")]
    assert [name for name in {*built_in, *PERFORMANCE} if not describe(name).meaning] == []


def test_a_features_page_says_that_its_normal_was_accepted(history):
    live_through(history, [row(status="alert")])
    action = accept(history, "loans", "amount", day(1), by="ana", note="new prices")
    assert "amount accepted from 2026-03-01" in page(history, feature="amount")
    undo(history, "loans", action.id, by="ana")
    assert "accepted" not in page(history, feature="amount")


def test_one_missing_column_is_told_once_and_crowds_out_no_other_news(history):
    gone = {"status": "error", "note": "column 'zip' is missing"}
    stopped = [row("", metric=metric, **gone) for metric in ("reconstruction_error", "estimated_roc_auc")]
    live_through(
        history, [*stopped, row("zip", **gone), row("zip", metric="missing_rate", **gone), row(status="alert")]
    )
    titles = re.findall(r"Cannot score \w+|Drift in \w+", text_of(page(history), "incidents"))
    assert titles[:2] == ["Cannot score zip", "Drift in amount"] and "Cannot score reconstruction" in titles
    incident = next(one for one in queries.incidents(history) if one.name == "zip")
    assert text_of(page(history, incident=incident.id), "change").count("is missing") == 1


def test_a_value_without_limits_is_not_painted_as_usual(history):
    live_through(history, [row(), row("", metric="label_coverage", value=0, upper_threshold=None)])
    charts = figures(page(history))
    assert charts["Heat map of features by time"]["data"][0]["y"] == ["amount"] and "Rows with a label" in charts


def test_a_check_that_never_had_a_value_gives_its_reason_and_no_chart(history):
    live_through(history, [row(), realized("no_data", n_rows=0, note="no labels yet")])
    assert "AUROC" not in figures(page(history)) and "No value: no labels yet" in page(history)


def test_a_realized_value_that_cannot_be_judged_is_marked_beside_the_estimate(history):
    doubtful = realized("no_data", **ENOUGH, note="cannot tell: another selection")
    live_through(history, [row(), row("", metric="estimated_roc_auc", **ENOUGH), doubtful])
    assert traces(figures(page(history))["AUROC"], "Cannot tell") and "Cannot tell: another selection" in page(history)


@pytest.mark.parametrize(
    ("part", "whole", "shown"), [(-1.6e-17, 2.3, "0"), (0.0123, -0.08, "0.012"), (1234, 5000, "1200")]
)
def test_a_part_of_a_loss_is_as_exact_as_the_whole(part, whole, shown):
    assert part_of(part, whole) == shown


def test_a_sign_that_recent_chunks_excuse_says_so(history):
    live_through(history, [row()], [row(), row(metric="zero_rate", value=0.12, severity=1.2, span=56)])
    html = page(history, feature="amount")
    assert "Last 0.12 (2026-03-02), expected up to 0.1: no alert, given the chunks before it" in html
    assert "only where it is near or past its limit" in html
