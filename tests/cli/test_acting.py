import json
import re

import pytest

RUN = "run loans.yaml --start 2026-03-02 --end 2026-03-06"


def listed(drift, command="incidents"):
    return json.loads(drift(f"{command} loans --format json").stdout)


@pytest.fixture
def incident(drift, monitor):
    drift(RUN)
    return next(one["id"] for one in listed(drift) if (one["kind"], one["name"]) == ("drift", "amount"))


def test_each_action_is_listed_with_who_and_why_and_can_be_undone(drift, incident, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ana")

    def line():
        return re.search(f"^{incident} .*", drift("incidents loans").stdout, re.MULTILINE)[0]

    commands = {
        f"ack loans {incident}": "acknowledged by ana",
        f"snooze loans {incident} --until 2026-04-01": "snoozed until 2026-04-01 by ana",
        "accept loans amount": "amount accepted from 2026-03-04 by ana",
    }
    for command, told in commands.items():
        drift(f"{command} --note 'new [bold]prices'")
        assert line().endswith(f"{told}: new [bold]prices")
        assert f"Undone: {told}." in drift(f"{command} --undo --by ben").stderr
        assert line().split()[1] == "open"
        assert "to undo" in drift(f"{command} --undo", code=1).stderr
    assert [(one["kind"], one["author"], one["undone_by"]) for one in listed(drift, "actions")] == [
        (kind, "ana", "ben") for kind in ("ack", "snooze", "accept")
    ]


def test_what_is_unknown_is_named(drift, incident):
    before = listed(drift)
    for line, error in {
        "incidents lons": "no monitor 'lons'. Did you mean 'loans'?",
        "ack loans 1": "loans has no incident '1'. To list them: drift incidents loans",
        f"snooze loans {incident} --until soon": "--until: 'soon'",
        "accept loans Amount --from 2026-03-04": "Did you mean 'amount'?",
        "accept loans amount --from 2026-02-30": "--from: ",
        "accept loans amount --from 2027-03-04": "Its latest window ends at 2026-03-06",
        "replay loans.yaml --start 2026-03-05 --end 2026-03-04": "end must be later than start",
    }.items():
        assert error in drift(line, code=1).stderr
    assert (listed(drift), listed(drift, "actions")) == (before, [])


def test_replay_prints_the_messages_and_the_difference(drift, incident, monitor):
    monitor.write_text(monitor.read_text() + "alerts: {after: 2}\n")
    printed = drift("replay loans.yaml").stdout
    assert re.match(r"--- \[loans\] .* amount, 2026-03-0", printed)
    assert "  - 2026-03-04  New: drift in amount\n" in printed
    assert "  + 2026-03-05  New: drift in amount\n" in printed
    [digest] = json.loads(drift("replay loans.yaml --start 2026-03-02 --end 2026-03-06 --format json").stdout)
    assert incident in digest["items"][0]["incidents"]


def test_replay_needs_no_history_and_makes_none(drift, monitor):
    assert "say which windows" in drift("replay loans.yaml", code=1).stderr
    found = drift("replay loans.yaml --start 2026-03-03 --end 2026-03-05")
    assert "1 message.\nHistory has none of these windows" in found.stdout
    assert not (monitor.parent / "drift.db").exists()
