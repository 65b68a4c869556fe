"""What the pages say about results that were written out by hand."""

import csv
import io
from datetime import date, timedelta

import pyarrow as pa
import pytest

from drift_tasks.alerts.outbox import announce
from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import MEASUREMENT, Summary
from drift_tasks.errors import ConfigError
from drift_tasks.report.downloads import csv_pieces
from drift_tasks.report.view import View
from tests.support.browser import figures, traces
from tests.support.pages import page, select, text_of
from tests.support.stored_results import day, days, monitor_with, realized, row, store

HEAT_MAP = "Heat map of features by time"
KS = "Distribution shift (KS)"


def heat(history, **choices):
    return figures(page(history, **choices))[HEAT_MAP]["data"][0]


def test_the_heat_map_puts_the_worst_feature_first_and_shows_its_worst_metric(history):
    store(history, days(1), [row("age"), row("amount"), row("zip", "alert"), row("zip", metric="missing_rate")])
    store(history, days(2), [row("age"), row("amount", "alert", severity=9.0), row("zip", "alert")])
    cells = heat(history)
    assert cells["y"] == ["zip", "amount", "age"]
    assert cells["x"] == ["2026-03-01", "2026-03-02"]
    assert [[level >= 1 for level in line] for line in cells["z"]] == [[True, True], [False, True], [False, False]]


def test_a_metric_shows_thresholds_band_alerts_gaps_warnings_and_baselines(history):
    store(history, days(1), [row(value=0.04, sampling_error=0.01)])
    store(history, days(2), [row(value=0.05, sampling_error=0.02, note="small chunk: 40 rows")])
    store(history, days(3), [row(status="no_data")])
    store(history, days(6), [row(status="alert")], baseline_id="b2")
    store(history, days(7), [row(status="error", note="the column is gone")], baseline_id="b2")
    figure = figures(page(history, feature="amount"))[KS]

    def marked(name):
        return [x[:10] for trace in traces(figure, name) for x in trace["x"]]

    assert traces(figure, "Value")[0]["y"] == [0.04, 0.05, None, None, 0.15, None]
    assert traces(figure, "Expected range")[0]["y"] == [0.1, 0.1, 0.1, None, 0.1, 0.1]
    assert traces(figure, "Sampling noise")[0]["y"][:4] == pytest.approx([0.07, 0.11, 0, 0.01])
    assert [marked(name) for name in ("Small chunk", "No data", "Alert", "Error")] == [
        [f"2026-03-0{number}"] for number in (2, 3, 6, 7)
    ]
    assert {shape["name"]: (shape["x0"][:10], shape["x1"][:10]) for shape in figure["layout"]["shapes"]} == {
        "Not scored": ("2026-03-04", "2026-03-06"),
        "New baseline": ("2026-03-06", "2026-03-06"),
    }


def test_a_towering_value_does_not_hide_the_threshold(sqlite_history):
    for number, value, scale in [(1, 0.05, "linear"), (2, 1.0, "linear"), (3, 900.0, "log")]:
        store(sqlite_history, days(number), [row(value=value)])
        assert figures(page(sqlite_history, feature="amount"))[KS]["layout"]["yaxis"]["type"] == scale


def test_the_top_of_the_page_says_what_changed_since_when_and_how_the_model_does(history):
    estimate = {"metric": "estimated_roc_auc", "lower_threshold": 0.8, "upper_threshold": 1.0}
    store(history, days(1), [row(), row("", value=0.9, **estimate), realized("ok", value=0.91)])
    drifted = [row(status="alert", note="median 120 → 185"), row("", "alert", value=0.7, **estimate)]
    store(history, days(2, 4), [*drifted, realized("no_data")])
    announce(history, monitor_with(), "run", [], notify=False)
    html = page(history)
    top = text_of(html, "incidents") + text_of(html, "model")
    assert "Drift in amount since 2026-03-02, 3 chunks median 120 → 185" in top
    assert "AUROC (estimated) 0.7 Worse 2026-03-04, 1,000 rows; expected 0.8 to 1" in top
    assert "AUROC (realized) 0.91 As usual 2026-03-01, 1,000 labels" in top
    assert "No incident was open at the end of these dates" in page(history, last=date(2026, 3, 1))
    figure = figures(html)["AUROC"]
    assert traces(figure, "Estimated")[0]["y"] == [0.9, 0.7, 0.7, 0.7]
    assert traces(figure, "Realized")[0]["y"] == [0.91, None, None, None]


def test_dates_are_local_days_and_both_are_included(history):
    monitor = Monitor(name="loans", timestamp="at", timezone="Asia/Tokyo")
    store(history, Window(day(1) - timedelta(hours=9), day(6) - timedelta(hours=9)), [row()], monitor=monitor)
    assert heat(history, first=date(2026, 3, 2), last=date(2026, 3, 3))["x"] == ["2026-03-02", "2026-03-03"]
    assert heat(history, latest=2)["x"] == ["2026-03-04", "2026-03-05"]
    assert "These are the last 2 chunks" in page(history, latest=2)


def test_a_segment_has_its_own_order_and_download(history):
    north = {"segment": "region=north"}
    store(
        history, days(1, 70), [row("age", "alert"), row("amount"), row("age", **north), row("amount", "alert", **north)]
    )
    assert heat(history)["y"] == ["age", "amount"]
    assert "within segments: region=north 70" in page(history).striptags()
    assert heat(history, **north)["y"] == ["amount", "age"]
    text = "".join(csv_pieces(select(history, View(first=date(2026, 3, 3))), feature="amount", **north))
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [one["chunk_start"][:10] for one in rows] == [str(day(number).date()) for number in range(3, 71)]
    assert {(one["monitor"], one["segment"], one["status"]) for one in rows} == {("loans", "region=north", "alert")}


def test_paging_reaches_every_feature_once(sqlite_history):
    names = [f"column_{number:02}" for number in range(60)]
    store(sqlite_history, days(1), [row(name) for name in names])
    assert [name for number in (1, 2, 3) for name in heat(sqlite_history, page=number)["y"]] == names
    assert heat(sqlite_history, page=99)["y"] == names[50:]


def test_a_single_alert_in_two_years_keeps_a_cell(sqlite_history):
    store(sqlite_history, days(1, 730), [row()])
    store(sqlite_history, days(401), [row(status="alert")])
    cells = heat(sqlite_history, latest=730)
    assert len(cells["x"]) <= 250
    [alert] = [text for text, level in zip(cells["text"][0], cells["z"][0], strict=True) if level >= 1]
    assert alert.startswith(str(day(401).date()))


def test_chunks_that_share_a_timestamp_keep_their_own_columns(history):
    bounds = {"chunk_start": day(1), "chunk_end": day(1)}
    rows = [row(status=status, chunk_index=index, **bounds) for index, status in enumerate(["ok", "alert", "ok"])]
    table = pa.Table.from_pylist(rows, MEASUREMENT)
    history.replace_window(monitor_with(), days(1), table, baseline_id="b1", run_id="run", notify=False)
    cells = heat(history)
    assert len(set(cells["x"])) == 3
    assert [level >= 1 for level in cells["z"][0]] == [False, True, False]
    assert "".join(csv_pieces(select(history, View()), "")).count("\n") == 4


def test_the_compared_chunk_is_the_chosen_one_or_else_the_last_alert(history):
    for number, status in enumerate(["ok", "alert", "ok"], 1):
        shares = {"a": number / 10, "b": 1 - number / 10}
        store(history, days(number), [row("kind", status)], [Summary("", 0, "kind", {"shares": shares})])

    def share_of_a(**choices):
        bars = figures(page(history, feature="kind", **choices))["Against the reference"]["data"][1]
        return dict(zip(bars["y"], bars["x"], strict=True))["a"]

    assert share_of_a() == 0.2
    assert share_of_a(chunk=select(history, View()).ids[2]) == 0.3
    assert share_of_a(chunk=999_999) == 0.2


def test_empty_states_say_what_to_do(sqlite_history):
    sqlite_history.register(monitor_with())
    assert "Unpause or trigger" in page(sqlite_history)
    store(sqlite_history, days(1), [row()])
    assert "Name the model" in page(sqlite_history)
    for choices in ({"first": date(2030, 1, 1)}, {"segment": "nowhere"}, {"feature": "nothing"}):
        assert "The last scored window is 2026-03-01" in page(sqlite_history, **choices)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"first": "01/02/2026"}, "not a date"),
        ({"last": "9999-12-31"}, "not a date"),
        ({"first": "2026-03-02", "last": "2026-03-01"}, "is after the last"),
        ({"page": "0"}, "not a whole number"),
        ({"latest": "9" * 5000}, "not a whole number"),
        ({"feature": "a\0b"}, "NUL"),
    ],
)
def test_a_bad_address_is_explained(query, cause):
    with pytest.raises(ConfigError, match=cause):
        View.from_query(query)
