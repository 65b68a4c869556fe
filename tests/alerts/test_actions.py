import random

import pytest

from drift_tasks.alerts import actions
from drift_tasks.errors import ConfigError
from drift_tasks.history import maintenance, queries
from drift_tasks.history.store import History
from tests.support.on_call import PAGE, OnCall
from tests.support.stored_results import day, realized, row


def listed(history):
    return queries.incidents(history, "loans")


def started(history, story="xx", **alerts):
    on_call = OnCall(history, **alerts)
    on_call.live_through(story)
    return on_call, listed(history)[0].id


def test_an_id_survives_reruns_backfills_and_pruning(db_url):
    with History(db_url) as history:
        on_call = OnCall(history)
        on_call.live_through("xxx", first=10)
        [told] = on_call.inbox[0].items[0].incidents
        assert on_call.inbox[0].items[0].url == f"{PAGE}?incident={told}"
        for number, letter in [(10, "."), (10, "x"), (9, "x"), (8, "x"), (13, "x")]:
            on_call.run(number, letter, notify=False)
            assert [one.id for one in listed(history)] == [told]
        maintenance.prune(history, "loans", day(12))
        on_call.live_through("...", first=14)
        assert on_call.inbox[-1].ended == on_call.inbox[-1].items[0].incidents == [told]


def test_merged_incidents_keep_the_later_id_and_answer_to_both(history):
    on_call, _ = started(history, "x....x")
    later, earlier = (one.id for one in listed(history))
    actions.acknowledge(history, "loans", earlier, by="ana")
    on_call.run(3, "x", notify=False)
    merged = actions.find_incident(history, "loans", earlier)
    assert (merged.id, merged.state, len(listed(history))) == (later, "acknowledged", 1)


@pytest.mark.parametrize("seed", range(2))
def test_every_id_that_was_told_as_open_is_told_as_ended(history, seed):
    chance, on_call = random.Random(seed), OnCall(history)
    for number in range(1, 13):
        on_call.run(number, chance.choice("xx.e"))
        on_call.run(chance.randint(1, number), chance.choice("x.."), notify=chance.random() < 0.5)
        assert len({one.id for one in listed(history)}) == len(listed(history))
    on_call.live_through("." * 14, first=13)
    still_open = set()
    for digest in on_call.inbox:
        still_open |= {one for item in digest.items if item.state != "resolved" for one in item.incidents}
        still_open -= set(digest.ended)
    assert on_call.inbox and not still_open


def test_acknowledging_stops_reminders_and_not_news(history):
    on_call, incident = started(history, remind_every=2)
    action = actions.acknowledge(history, "loans", incident.upper(), by="ana", note="asked\nthe payments team")
    assert (action.author, action.note, listed(history)[0].state) == ("ana", "asked the payments team", "acknowledged")
    on_call.live_through("xx")  # a rerun
    assert on_call.live_through("xxxXxx...", first=3) == [(1, "opened"), (6, "worse"), (11, "resolved")]


def test_whoever_acknowledges_what_a_backfill_found_is_not_told_again(history):
    on_call = OnCall(history)
    on_call.live_through("xx", notify=False)
    actions.acknowledge(history, "loans", listed(history)[0].id, by="ana")
    assert on_call.live_through("xxX", first=3) == [(5, "worse")]


@pytest.mark.parametrize(
    ("story", "heard"),
    [("xXxxxx", [(6, "ongoing")]), ("xXxXX", [(6, "worse")]), ("...x", [(5, "resolved"), (6, "opened")])],
)
def test_a_snoozed_incident_is_told_once_more_when_the_snooze_ends(history, story, heard):
    on_call, incident = started(history)
    actions.snooze(history, "loans", incident, day(6), by="ana")
    assert (listed(history)[0].state, listed(history)[0].snoozed_until) == ("snoozed", day(6))
    assert on_call.live_through(story, first=3)[1:] == heard
    assert listed(history)[0].state == "open"


def test_a_snooze_hides_no_other_incident_of_the_column(history):
    on_call, incident = started(history)
    actions.snooze(history, "loans", incident, day(30), by="ana")
    assert on_call.live_through("e", first=3)[1:] == [(3, "opened")]


def test_undoing_keeps_the_record(db_url):
    with History(db_url) as history:
        on_call, incident = started(history, remind_every=2)
        for action in (
            actions.acknowledge(history, "loans", incident, by="ana"),
            actions.snooze(history, "loans", incident, day(30), by="ana"),
            actions.accept(history, "loans", "amount", day(1), by="ana"),
        )[::-1]:
            assert listed(history)[0].state.startswith(action.kind)
            actions.undo(history, "loans", action.id, by="ben")
        assert [one.undone_by for one in actions.actions_of(history, "loans", listed(history)[0])] == ["ben"] * 3
        assert on_call.live_through("x", first=3) == [(1, "opened"), (3, "ongoing")]


def test_accepting_closes_the_incident_and_the_next_alert_is_another(history):
    on_call, incident = started(history)
    actions.accept(history, "loans", "amount", None, by="ana", note="new prices")
    assert [(one.state, one.resolved_at) for one in listed(history)] == [("accepted", day(3))]
    on_call.live_through(".x", first=3)
    _, accepted, fault = on_call.inbox
    assert accepted.subject == "[loans] Accepted: The change in amount, 2026-03-03"
    assert accepted.items[0].lines == ["amount accepted from 2026-03-01 by ana: new prices"]
    assert accepted.ended == [incident] != fault.items[0].incidents


@pytest.mark.parametrize(
    ("act", "arguments", "error"),
    [
        (actions.acknowledge, ("loan", "ID"), "no monitor 'loan'. Did you mean 'loans'"),
        (actions.acknowledge, ("loans", "12345678"), "no incident '12345678'"),
        (actions.snooze, ("loans", "ID", day(3)), "up to 2026-03-03 are scored already"),
        (actions.accept, ("loans", "amont", day(1)), "no column or check 'amont'. Did you mean 'amount'"),
        (actions.accept, ("loans", "amount", day(3)), "no rows from 2026-03-03 on"),
        (actions.accept, ("loans", "amount", day(-400)), "begin at 2026-03-01"),
        (actions.accept, ("loans", "age", None), "'age' has no open incident"),
        (actions.accept, ("loans", "zip", day(1)), "'zip' cannot be scored"),
        (actions.accept, ("loans", "realized_performance", day(1)), "performance cannot be accepted"),
        (actions.undo, ("loans", 7), "no action 7"),
    ],
)
def test_what_is_refused_changes_nothing(history, act, arguments, error):
    on_call = OnCall(history)
    for number in (1, 2):
        on_call.run(number, [row(status="alert"), row("age"), row("zip", "error"), realized("alert")])
    before = listed(history)
    with pytest.raises(ConfigError, match=error):
        act(history, *(before[0].id if one == "ID" else one for one in arguments), by="ana")
    assert (listed(history), actions.actions_of(history, "loans")) == (before, [])
