import json
import multiprocessing
import os
import smtplib
import time
import traceback
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import pytest

from drift_airflow.local.processes import free_port
from drift_tasks.alerts.delivery import DeliveryError, deliver
from drift_tasks.alerts.outbox import announce
from drift_tasks.history import maintenance, tables
from drift_tasks.history.store import History
from drift_tasks.history.tables import now
from tests.support import servers
from tests.support.on_call import OnCall


@pytest.fixture
def on_call(db_url):
    with History(db_url) as history:
        yield OnCall(history)


@pytest.fixture
def web_server():
    with servers.web_server() as server:
        yield server


def mail_to(port):
    def send(digest):
        mail = EmailMessage()
        mail["Subject"] = digest.subject
        mail.set_content(digest.text)
        with smtplib.SMTP("127.0.0.1", port, local_hostname="localhost") as client:
            client.send_message(mail, "drift@example.com", "team@example.com")

    return send


def post_to(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return lambda digest: opener.open(f"http://127.0.0.1:{server.server_port}", json.dumps(digest.to_dict()).encode())


def fail(digest):
    raise OSError("down")


def test_channels_that_come_back_get_their_messages_in_order_and_nothing_twice(on_call, web_server):
    port = free_port()
    on_call.channels = {"email": mail_to(port), "webhook": post_to(web_server), **on_call.channels}
    web_server.status = 503
    with pytest.raises(DeliveryError, match=r"email: ConnectionRefusedError.*webhook: HTTPError"):
        on_call.run(1, "x")
    web_server.status = 200
    with pytest.raises(DeliveryError, match="email"):
        on_call.alert(1)
    with pytest.raises(DeliveryError, match="email"):
        on_call.run(2, "X")
    with servers.mail_server(port) as mails:
        on_call.live_through("xx", first=3)

    subjects = ["[loans] Drift in amount, 2026-03-01", "[loans] Worse: Drift in amount, 2026-03-02"]
    assert [mail["Subject"] for mail in mails] == subjects
    assert [body["subject"] for body in web_server.bodies] == subjects
    assert [digest.subject for digest in on_call.inbox] == subjects
    assert "median 120 → 185" in mails[0].get_content()


def test_the_next_run_tells_what_a_dead_run_stored(on_call):
    on_call.store(1, "x")
    on_call.run(2, ".")
    assert [digest.subject for digest in on_call.inbox] == ["[loans] Drift in amount, 2026-03-01"]


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_task_killed_while_sending_loses_nothing_and_repeats_nothing_that_worked(on_call, db_url, web_server):
    on_call.channels = {"webhook": post_to(web_server), **on_call.channels}
    on_call.store(1, "x")

    def task():
        doomed = OnCall(History(db_url))
        doomed.channels = {**on_call.channels, "inbox": lambda digest: os.kill(os.getpid(), 9)}
        doomed.alert(1)

    process = multiprocessing.get_context("fork").Process(target=task)
    process.start()
    process.join()
    assert (process.exitcode, len(web_server.bodies)) == (-9, 1)
    on_call.alert(1)
    assert [body["id"] for body in web_server.bodies] == [digest.id for digest in on_call.inbox]


def test_alert_steps_that_race_send_one_message(on_call):
    on_call.channels = {"slow": lambda digest: (time.sleep(0.1), on_call.inbox.append(digest))}
    on_call.store(1, "x")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(on_call.alert, [1] * 4))
    assert len(on_call.inbox) == 1


def test_a_message_that_is_always_refused_lets_others_pass_and_arrives_in_brief(history):
    on_call = OnCall(history)
    on_call.channels = {"picky": lambda digest: (fail if "185" in digest.text else on_call.inbox.append)(digest)}
    for number, letter in [(1, "x"), *[(2, "X")] * 9]:
        with pytest.raises(DeliveryError):
            on_call.run(number, letter)
    assert on_call.live_through("xx", first=3) == [(2, "worse"), (1, "opened")]
    assert "Drift in amount" in on_call.inbox[1].text


def test_the_oldest_news_arrives_after_an_outage_and_one_more_failure(history):
    on_call = OnCall(history)
    on_call.channels = {"flaky": fail}
    for number, letter in [(1, "x"), *[(2, "X")] * 11]:
        with pytest.raises(DeliveryError):
            on_call.run(number, letter)
    answers = iter([fail])
    on_call.channels = {"flaky": lambda digest: next(answers, on_call.inbox.append)(digest)}
    with pytest.raises(DeliveryError):
        on_call.alert(2)
    on_call.alert(2)
    assert on_call.heard == [(2, "worse"), (1, "opened")]
    assert "median 120 → 185" in on_call.inbox[1].text


def test_a_slow_channel_holds_up_no_other_monitor_on_sqlite(history):
    slow, other = OnCall(history), OnCall(history, "other")
    with ThreadPoolExecutor(1) as pool:
        slow.channels = {"inbox": lambda digest: pool.submit(other.run, 1, "x").result(timeout=20)}
        slow.run(1, "x")
    assert other.heard == [(1, "opened")]


def test_what_is_queued_for_a_mistyped_recipient_goes_to_the_corrected_one(history):
    on_call, right, new = OnCall(history), [], []
    on_call.channels = {"email to right": right.append, "email to typo": fail}
    with pytest.raises(DeliveryError):
        on_call.run(1, "x")
    assert deliver(history, on_call.monitor, {"email to right": right.append, "email to new": new.append}) == 1
    assert len(right) == len(new) == 1


def test_a_long_outage_loses_nothing_even_after_pruning(history):
    on_call = OnCall(history)
    working, on_call.channels = on_call.channels, {"inbox": fail}
    for number, letter in [(1, "x"), *[(2, "X")] * 24]:
        with pytest.raises(DeliveryError):
            on_call.run(number, letter)
    maintenance.prune(history, "loans", now())
    assert deliver(history, on_call.monitor, working) == 2
    assert on_call.heard == [(1, "opened"), (2, "worse")]


def test_a_message_goes_only_to_the_channels_and_monitor_that_it_was_queued_for(history):
    on_call, other = OnCall(history), OnCall(history, "other")
    on_call.store(1, "x")
    announce(history, on_call.monitor, "day 1", ["inbox"], notify=True)
    assert deliver(history, other.monitor, other.channels) == 0
    assert deliver(history, on_call.monitor, {"added later": fail}) == 0
    assert deliver(history, on_call.monitor, on_call.channels) == 1


def test_a_webhooks_address_reaches_no_error_log_or_table(history, caplog):
    def refuse(digest):
        raise OSError("404 for https://hooks.example/services/" + "hunter" + "2")

    on_call = OnCall(history)
    on_call.channels = {"slack": refuse}
    with pytest.raises(DeliveryError, match=r"404 for https://hooks\.example") as caught:
        on_call.run(1, "x")
    with history.reading() as connection:
        stored = connection.execute(tables.deliveries.select()).one().error
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text + stored
