import random
from datetime import timedelta

import pyarrow as pa
import pytest

from drift_tasks.alerts import outbox
from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.history import maintenance, queries
from drift_tasks.history.store import History
from tests.support.on_call import DAYS, OnCall
from tests.support.stored_results import day, days, monitor_with, realized, row, store, table_of


@pytest.mark.parametrize(
    ("story", "settings", "heard"),
    [
        (".....", {}, []),
        (".xxxxxx....", {}, [(2, "opened"), (10, "resolved")]),
        ("x.x..x.x", {}, [(1, "opened")]),
        ("x.", {"resolve_after": 1}, [(1, "opened"), (2, "resolved")]),
        ("xx.xx.xxx", {"after": 3}, [(9, "opened")]),
        ("xxxxxxxx", {"remind_every": 3}, [(1, "opened"), (4, "ongoing"), (7, "ongoing")]),
        ("xxXXxX", {}, [(1, "opened"), (3, "worse")]),
        ("xxe..", {"mute": "amount"}, []),
        ("x????x", {}, [(1, "opened")]),
        ("x?x", {"after": 2}, [(3, "opened")]),
        (".__.", {"after": 3}, [(2, "opened"), (4, "resolved")]),
        (".__.", {"mute": "missing_data"}, []),
        ("x____x", {"mute": "missing_data"}, [(1, "opened")]),
        (".eee.", {}, [(2, "opened"), (5, "resolved")]),
    ],
)
def test_what_the_person_on_call_hears(history, story, settings, heard):
    assert OnCall(history, **settings).live_through(story) == heard


def test_a_drift_that_returns_every_weekend_becomes_one_incident(history):
    heard = OnCall(history).live_through("xx....." * 5 + "..")
    assert heard == [(1, "opened"), (5, "resolved"), (8, "opened"), (36, "resolved")]


def live_beside_a_lasting_drift(history, story):
    on_call = OnCall(history)
    for number, letter in enumerate(story, 1):
        on_call.run(
            number,
            [*DAYS[letter.replace("n", ".")], row("age", "alert"), row("zip", "alert" if letter == "n" else "ok")],
        )
    return on_call.heard


@pytest.mark.parametrize(
    ("story", "heard"),
    [
        ("x.....n", [(1, "opened"), (7, "opened"), (7, "resolved")]),
        ("x" + "." * 15, [(1, "opened"), (15, "resolved")]),
        ("x....x", [(1, "opened"), (6, "opened")]),
        (".e.", [(1, "opened"), (2, "opened"), (3, "resolved")]),
    ],
)
def test_while_something_else_is_open_the_end_of_a_drift_waits_for_the_next_message(history, story, heard):
    assert live_beside_a_lasting_drift(history, story) == heard


def test_incidents_are_stored(db_url):
    with History(db_url) as history:
        on_call = OnCall(history)
        on_call.live_through(".xX.x...e")
        assert on_call.incidents == [
            ("error", "amount", day(9), day(9), None, 1, 1.0),
            ("drift", "amount", day(2), day(5), day(6), 3, 9.0),
        ]
        assert queries.monitor(history, "loans").open_incidents == 1


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_runs_gives_the_same_incidents_and_each_is_told(history, seed):
    chance = random.Random(seed)
    story = list(enumerate(chance.choices("x._e?", [6, 10, 1, 1, 1], k=16), 1))
    settings = {"after": chance.choice([1, 2]), "resolve_after": chance.choice([1, 2])}
    in_order, shuffled = OnCall(history, "a", **settings), OnCall(history, "b", **settings)
    for on_call, runs in ((in_order, story), (shuffled, chance.sample(story, len(story)))):
        for number, letter in runs:
            on_call.run(number, letter)

    assert shuffled.incidents == in_order.incidents != []
    told = [item for digest in shuffled.inbox for item in digest.items if item.state == "opened"]
    for kind in ("drift", "error", "missing_data"):
        assert sum(item.kind == kind for item in told) >= sum(one[0] == kind for one in in_order.incidents)
    assert not shuffled.alert(99).is_new


def test_late_runs_that_split_an_incident_reveal_the_second(history):
    on_call = OnCall(history)
    for number, letter in [(1, "x"), (5, "x"), (2, "."), (3, "."), (4, ".")]:
        on_call.run(number, letter)
    assert on_call.heard == [(1, "opened"), (4, "opened")]
    assert on_call.inbox[-1].items[0].when == "since 2026-03-05"


def test_chunks_on_both_sides_of_an_unfinished_run_are_not_in_a_row(history):
    on_call = OnCall(history, after=2)
    on_call.run(1, "x")
    on_call.run(3, "x")
    assert on_call.heard == []
    on_call.run(2, "x")
    assert on_call.heard == [(2, "opened")]


def test_a_backfill_pages_nobody_and_a_live_run_tells_only_of_what_goes_on(history):
    on_call = OnCall(history)
    assert on_call.live_through("xe_....xxx", notify=False) == []
    assert len(on_call.incidents) == 4
    assert on_call.live_through("x", first=11) == [(11, "opened")]
    assert on_call.inbox[0].items[0].when == "since 2026-03-08"


def test_a_backfill_leaves_a_live_runs_news_for_that_run(history):
    on_call = OnCall(history)
    on_call.store(9, "x")
    on_call.run(1, ".", notify=False)
    assert on_call.alert(9).is_new


def test_a_cleared_run_sends_nothing_again(db_url):
    with History(db_url) as history:
        on_call = OnCall(history)
        first = on_call.run(1, "x")
        again = on_call.run(1, "x")
        assert (first.is_new, again.is_new, again.digest, again.drifting) == (True, False, first.digest, ["amount"])
        heard = on_call.live_through("x...", first=2)
        assert on_call.live_through("xx...") == heard == [(1, "opened"), (5, "resolved")]


def test_the_outcome_of_a_run_follows_after_and_mute(history):
    on_call = OnCall(history, after=2, mute="age")
    rows = [row(status="alert"), row("age", "alert"), row("zip", "error")]
    outcomes = [on_call.run(number, rows) for number in (1, 2, 3)]
    assert [outcome.drifting for outcome in outcomes] == [[], ["amount"], ["amount"]]
    assert outcomes[0].faults == ["zip"]
    assert [digest.drift_began for digest in on_call.inbox] == [False, True]


def test_a_run_answers_for_its_span_whichever_run_stored_it(history):
    OnCall(history).live_through(".x.")
    outcomes = [announce(history, monitor_with(), "resumed", [], notify=False, span=days(n)) for n in (1, 2, 3)]
    assert [outcome.drifting for outcome in outcomes] == [[], ["amount"], []]


def test_rescoring_corrected_data_resolves_the_incident(history):
    on_call = OnCall(history)
    on_call.run(1, "x")
    on_call.run(1, ".")
    assert (on_call.heard, on_call.incidents) == ([(1, "opened"), (1, "resolved")], [])


def test_pruning_the_start_of_an_incident_does_not_open_it_again(history):
    on_call = OnCall(history)
    on_call.live_through("xxxx")
    maintenance.prune(history, "loans", day(4))
    assert on_call.live_through("x...", first=5) == [(1, "opened"), (8, "resolved")]


def test_unmuting_does_not_bring_up_old_incidents(history, monkeypatch):
    monkeypatch.setattr(outbox, "_OUTBOX_LIFETIME", timedelta(0))
    OnCall(history, mute="amount").live_through("x...")
    assert OnCall(history).live_through(".x", first=5) == [(6, "opened")]


def test_a_lasting_drift_does_not_hide_a_jump_in_nulls(history):
    on_call = OnCall(history)
    lasting = [*DAYS["x"], row(status="alert", metric="unseen_rate")]
    on_call.run(1, lasting)
    on_call.run(2, [*lasting, row(status="alert", metric="missing_rate")])
    titles = [item.title for digest in on_call.inbox for item in digest.items]
    assert titles == ["New categories in amount", "Missing values in amount"]


def test_late_labels_open_an_incident_but_do_not_page_for_a_backfills_drift(history):
    on_call = OnCall(history)
    on_call.run(1, [row(status="alert"), realized("no_data")], notify=False)
    history.replace_targets(on_call.monitor, days(1), table_of(days(1), [realized("alert")]), notify=True)
    on_call.run(2, [row(), realized("no_data")])
    assert [item.names for digest in on_call.inbox for item in digest.items] == [["realized_performance"]]


def test_chunks_that_share_one_timestamp_are_told_once(history):
    on_call = OnCall(history, resolve_after=1)
    rows = [
        {**DAYS[letter][0], "chunk_index": index, "chunk_start": day(1), "chunk_end": day(1)}
        for index, letter in enumerate("x.x")
    ]
    table = pa.Table.from_pylist(rows, table_of(days(1), []).schema)
    history.replace_window(on_call.monitor, days(1), table, baseline_id="b1", run_id="day 1", notify=True)
    assert [on_call.alert(1).is_new for _ in range(3)] == [True, False, False]


def test_one_run_over_a_range_sends_one_message(history):
    store(history, days(1, 30), DAYS["x"])
    digest = announce(history, monitor_with(), "run", [], notify=True).digest
    assert [(item.title, item.when) for item in digest.items] == [("Drift in amount", "since 2026-03-01")]


def test_a_broken_monitor_is_told_once_and_so_is_its_recovery(db_url):
    with History(db_url) as history:
        on_call = OnCall(history)
        on_call.run(0, ".")
        for number, notify in ((1, False), (2, True), (3, True)):
            error = "cannot reach postgresql://me:hunter2@db/loans"
            announce_failure(history, on_call.monitor, f"day {number}", error, on_call.channels, notify=notify)
        on_call.alert(0)  # cleared
        assert queries.monitor(history, "loans").failure == "cannot reach postgresql://me:***@db/loans"
        assert on_call.live_through("..", first=4) == [(2, "opened"), (4, "resolved")]
        assert on_call.inbox[0].items[0].lines == ["cannot reach postgresql://me:***@db/loans"]
        assert on_call.inbox[1].subject == "[loans] Resolved: The monitor works again, 2026-03-04"
        assert queries.monitor(history, "loans").failure is None
