"""PagerDuty and Teams, through their providers' hooks. One ends at a mock, and the other on loopback."""

import json

import pytest

from drift_airflow.local.processes import free_port
from tests.support import in_airflow
from tests.support.servers import web_server

pytestmark = pytest.mark.airflow

SEND = """
import os, socket
from unittest.mock import Mock, patch
from drift_airflow.channels import check_configured_channels, configured_channels
from drift_tasks.alerts.digest import Digest, Item
from drift_tasks.config.alerts import Alerts

def only_loopback(host, *rest, resolve=socket.getaddrinfo, **options):
    assert host == "127.0.0.1", host
    return resolve(host, *rest, **options)

title, lines = "Drift in [x](y)", ["a" * 300] * 200
drift = Item(state="opened", kind="drift", title=title, lines=lines, incidents=["a1", "b2"])
over = Item(state="resolved", kind="broken", title="The monitor works again", incidents=["broken"])
digest = Digest(id="1", monitor="loans", run_id="r", period="", items=[drift, over], ended=["c3"], url="/drift")
alerts = Alerts(**{{{channel!r}: {{}}}})
accepted = Mock(status_code=202, is_success=True, json=lambda: {{"dedup_key": "x"}})
with (
    patch.dict(os.environ, {env!r}),
    patch("socket.getaddrinfo", only_loopback),
    patch("pagerduty.EventsApiV2Client.post", autospec=True, return_value=accepted) as post,
):
    check_configured_channels(alerts)
    try:
        configured_channels(alerts)[{channel!r}](digest)
        result = [one.kwargs["json"] | one.args[0].auth_method.auth_param for one in post.call_args_list]
    except Exception as error:
        result = repr(error)
"""


def send(call, channel, **connection):
    name = "PAGERDUTY_EVENTS" if channel == "pagerduty" else "TEAMS"
    env = {f"AIRFLOW_CONN_{name}_DEFAULT": json.dumps(connection)}
    return call(in_airflow.evaluate, SEND.format(channel=channel, env=env))


def test_pagerduty_opens_and_resolves_by_incident(call):
    events = send(call, "pagerduty", conn_type="pagerduty_events", password="made-up")
    assert [(event["event_action"], event["dedup_key"]) for event in events] == [
        *(("trigger", f"loans/{key}") for key in ("a1", "b2")),
        *(("resolve", f"loans/{key}") for key in ("c3", "broken")),
    ]
    assert (events[0]["payload"]["summary"], events[0]["routing_key"]) == ("[loans] Drift in [x](y)", "made-up")


def test_teams_gets_a_card_of_plain_text_and_its_url_stays_secret(call):
    def send_to(port):
        return send(call, "teams", conn_type="http", password=f"http://127.0.0.1:{port}/run?sig=hunter2")

    with web_server() as server:
        assert send_to(server.server_port) == []
        server.status = 302
        assert "302" in send_to(server.server_port)
    [body] = server.bodies
    blocks = body["attachments"][0]["content"]["body"]
    assert {run["type"] for block in blocks for run in block["inlines"]} == {"TextRun"}
    assert "Drift in [x](y)" in blocks[0]["inlines"][0]["text"] and len(json.dumps(body)) < 28_000
    failure = send_to(free_port())
    assert "cannot be reached" in failure and "hunter2" not in failure
