import html
import json
import re
import shlex

import pyarrow.parquet as pq
import pytest

from drift_tasks.alerts.outbox import announce
from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import Summary
from tests.support.on_call import PAGE, OnCall
from tests.support.stored_results import days, row, store


def alert(feature, metric="kolmogorov_smirnov", **fields):
    return row(feature, "alert", metric=metric, **fields)


def digest_of(history, rows, summaries=()):
    return OnCall(history).run(1, rows, summaries).digest


def test_a_bad_day_reads_as_one_item_for_each_cause_worst_first(history):
    rows = [
        alert("amount", note="median 120 → 185", severity=2),
        alert("amount", "wasserstein", note="mean 130 → 190", severity=1.2),
        alert("amount", note="median 100 → 300", severity=3, segment="region=north"),
        alert("age", note="median 40 → 31; small chunk: at least 500 rows are recommended", segment="region=south"),
        alert("dep_time", "missing_rate", note="nulls 1 % → 51 %", severity=9),
        alert("arr_time", "missing_rate", note="nulls 1 % → 52 %", severity=8),
        alert("dep_time", note="median 1400 → 900"),
        alert("", "reconstruction_error", note="reconstruction error 1 → 2"),
        alert("", "estimated_roc_auc", value=0.81, lower_threshold=0.85, upper_threshold=None),
        row("", metric="estimated_accuracy", value=0.9),
        row("zip", "error", note="the column is missing"),
        row("income"),
    ]
    shares = Summary("", 0, "", {"contributions": {"age": 0.25, "amount": 0.7, "income": 0.05}})
    digest = digest_of(history, rows, [shares])
    assert digest.subject == "[loans] Cannot score zip (+3 more), 2026-03-01"
    first = digest.items[0].incidents[0]
    assert re.sub(r" \[[0-9a-f]{8}\]$", "", digest.text, flags=re.MULTILINE).splitlines() == [
        "loans, 2026-03-01",
        "",
        "New: Cannot score zip (since 2026-03-01)",
        "  - zip: the column is missing",
        "",
        "New: Model performance changed (since 2026-03-01)",
        "  - estimated_roc_auc 0.81",
        "",
        "New: Missing values in dep_time and arr_time (since 2026-03-01)",
        "  - dep_time: nulls 1 % → 51 %",
        "  - arr_time: nulls 1 % → 52 %",
        "  - dep_time: median 1400 → 900",
        "",
        "New: Drift in amount and age (since 2026-03-01)",
        "  - amount: median 120 → 185 (overall and in region=north)",
        "  - age: median 40 → 31 (in region=south only)",
        "  - reconstruction error 1 → 2",
        "",
        "Estimated performance is outside its usual range: roc_auc 0.81, accuracy 0.9.",
        "",
        "Some of this was measured on fewer rows than recommended.",
        "",
        "To act on it:",
        f"  drift ack loans {first}",
        f"  drift snooze loans {first} --until DATE",
        "",
        f"Incident: {PAGE}?incident={first}",
        f"Charts: {PAGE}",
    ]
    slack = "\n".join(block["text"]["text"] for block in digest.slack["blocks"])
    for line in (line for item in digest.items for line in [item.title, *item.lines]):
        assert line in html.unescape(digest.html)
        assert line in slack
    assert f'href="{html.escape(PAGE)}"' in digest.html
    assert json.loads(json.dumps(digest.to_dict()))["items"][2]["findings"][0]["metric"] == "missing_rate"


def test_the_butterfly_message_names_the_two_columns_that_turned(history, shared):
    data = pq.read_table(shared / "data/butterfly.parquet", columns=["ordered", "f1", "f2", "f3"])
    monitor = Monitor(name="butterfly", timestamp="ordered", schedule="weekly")
    baseline = monitor.fit(data.slice(0, 10 * 2016))
    found = baseline.score(data.slice(19 * 2016))
    week = Window(found.table["chunk_start"][0].as_py(), found.table["chunk_end"][0].as_py())
    history.replace_window(monitor, week, found.table, found.summaries, baseline_id="b", run_id="run", notify=True)
    [item] = announce(history, monitor, "run", [], notify=True).digest.items
    assert item.title == "The relation between columns changed"
    assert sorted(re.findall(r"f\d", *item.lines)) == ["f1", "f2"]


def test_incidents_that_end_together_are_one_item(history):
    on_call = OnCall(history, resolve_after=1)
    on_call.run(1, [alert("amount", "missing_rate"), alert("amount"), alert("", "row_count")])
    assert on_call.run(2, ".").digest.text.splitlines()[2:6] == [
        "Resolved: No more alerts for amount and row count",
        "  - missing values in amount (alerted 2026-03-01)",
        "  - drift in amount (alerted 2026-03-01)",
        "  - row count (alerted 2026-03-01)",
    ]


def test_a_day_without_rows_is_one_item(history):
    rows = [row(name, "no_data", n_rows=0) for name in "abc"] + [alert("", "row_count", n_rows=0)]
    assert digest_of(history, rows).subject == "[loans] No data arrived, 2026-03-01"


def test_a_message_names_what_is_still_open(history):
    on_call = OnCall(history)
    on_call.run(1, [alert("amount")])
    assert "Still open: drift in amount." in on_call.run(2, [alert("amount"), alert("age")]).digest.text


@pytest.mark.parametrize(
    "name",
    ["<b>bold</b> & co", "<!channel> <https://a.example|here>", "{{ 7*7 }} {0} %s", "a\r\nBcc: b@example.com\x1b[0m"],
)
def test_names_and_values_stay_text(history, name):
    digest = digest_of(history, [alert(name, note=f"new category {name}", segment=f"region={name}")])
    shown = re.sub(r"[\r\n\x1b]+", " ", name)
    assert shown in digest.subject
    in_command = shown == name
    assert digest.text.count(shown) == 4 + in_command
    assert digest.html.count(html.escape(shown)) == 5 + in_command
    assert not in_command or shlex.split(digest.commands[-1])[3] == name
    *blocks, link = digest.slack["blocks"]
    assert {block["text"]["type"] for block in blocks} == {"plain_text"}
    assert "<" not in json.dumps([blocks, digest.slack["text"]])
    assert link["text"]["text"].endswith(f"> · <{html.escape(PAGE)}|Open the charts>")
    assert digest.to_dict()["items"][0]["names"] == [name]


def test_a_flood_fits_in_a_message(history):
    metrics = ["kolmogorov_smirnov", "missing_rate", "unseen_rate"]
    digest = digest_of(history, [alert(f"{n}{'<' * 300}", metrics[n % 3], note="&" * 900) for n in range(600)])
    assert [item.lines[-1] for item in digest.items] == ["and 193 more"] * 3
    assert len(digest.subject) <= 150
    assert len(digest.html) < 100_000  # Gmail cuts longer ones
    assert max(len(block["text"]["text"]) for block in digest.slack["blocks"]) <= 3000


def test_times_are_in_the_monitors_zone(history):
    monitor = Monitor(name="loans", timestamp="at", timezone="Europe/Berlin")
    store(history, days(1), [alert("amount")], monitor=monitor)
    assert announce(history, monitor, "run", [], notify=True).digest.period == "2026-03-01 01:00 to 2026-03-02 01:00"
