"""Who sees and does what, under the FAB auth manager and a sub-path, with history in Postgres.

Only the API server runs. `orders` is scored by `airflow dags test`; the other results are written by hand.
"""

import csv
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
import requests
import yaml

from drift_airflow.local import LocalAirflow
from drift_airflow.local.processes import free_port
from drift_tasks.alerts.actions import acknowledge, actions_of, undo
from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.engine.records import Summary
from drift_tasks.history import page_queries, queries
from drift_tasks.history.store import History
from tests.support.browser import LAPTOP, PHONE, Tab, figures, wait_for_charts
from tests.support.postgres import PostgresServer
from tests.support.servers import mail_server
from tests.support.stored_results import days, monitor_with, row, store

pytestmark = pytest.mark.airflow

DAGS = """
from airflow.sdk import DAG
from drift_airflow import drift_dag

orders = drift_dag("orders.yaml")
loans, secret, plain, both = (DAG(name) for name in ("drift_loans", "secret_dag", "plain", "both"))
"""
DAG_OF = {"loans": None, "secret_model": "secret_dag", "secret_orphan": None, "left": "both", "right": "both"}
ROUTES = [
    "",
    "open/loans",
    "dags/drift_loans",
    "monitors/loans",
    "monitors/loans/measurements.csv",
    "static/0/drift.js",
]
ROLES = """[
  {"name": "Loans", "resource": "DAG:drift_loans", "action": "can_read"},
  {"name": "Loans", "resource": "Website", "action": "can_read"},
  {"name": "Secret", "resource": "DAG:secret_dag", "action": "can_read,can_edit"}
]"""
MAIL_PORT = free_port()
TODAY = datetime.now(UTC).date()
VERBS = ["ack", "snooze", "accept", "undo"]


def days_ago(count):
    return str(TODAY - timedelta(days=count))


def write_orders(folder):
    """Thirty columns. In the last two days, `x07` is higher."""
    at = pd.date_range(days_ago(18), periods=18 * 240, freq="6min", tz="UTC")
    frame = pd.DataFrame(np.random.default_rng(0).normal(10, 1, (len(at), 30)), columns=[f"x{n:02}" for n in range(30)])
    frame.loc[at >= days_ago(2), "x07"] += 1
    frame.assign(at=at).to_parquet(folder / "orders.parquet")
    monitor = {"name": "orders", "source": {"path": "orders.parquet"}, "timestamp": "at"}
    monitor |= {"reference": {"start": days_ago(18), "end": days_ago(4)}, "alerts": {"email": {"to": "me@example.com"}}}
    (folder / "orders.yaml").write_text(yaml.safe_dump(monitor))


@pytest.fixture(scope="module")
def history_url():
    with PostgresServer() as server:
        yield server.url()


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, history_url):
    fab = {"core.auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"}
    plain_mail = {"from_email": "drift@example.com", "disable_ssl": True, "disable_tls": True}
    connections = {
        "drift_history": history_url.replace("postgresql+psycopg", "postgres"),
        "smtp_default": {"conn_type": "smtp", "host": "127.0.0.1", "port": MAIL_PORT, "extra": plain_mail},
    }
    home = tmp_path_factory.mktemp("fab") / "home"
    airflow = LocalAirflow(home, settings=fab, connections=connections, sub_path="/team/airflow")
    (airflow.dags_folder / "dags.py").write_text(DAGS)
    write_orders(airflow.dags_folder)
    (airflow.home / "roles.json").write_text(ROLES)
    airflow.migrate()
    airflow.cli("dags", "reserialize")
    airflow.cli("roles", "import", "roles.json")
    names = ("-f", "admin", "-l", "admin", "-e", "admin@example.com")
    airflow.cli("users", "create", "-u", "admin", "-p", airflow.password, "-r", "Admin", *names)

    def answers():
        try:
            return requests.get(f"{airflow.url}/api/v2/version", timeout=60).ok
        except requests.ConnectionError:
            return False

    try:
        airflow.spawn("api-server", "api-server")
        airflow.wait_until(answers, "the API server")
        yield airflow
    finally:
        airflow.stop()


@pytest.fixture(scope="module")
def logins(airflow):
    """`limited` may read the DAG of loans, and `other` may read and edit that of secret_model."""
    admin = {"Authorization": f"Bearer {airflow.token('admin', airflow.password)}"}
    found = {None: {}, "admin": admin, "forger": {"Authorization": "Bearer a.b.c"}}
    for user, role in (("limited", "Loans"), ("other", "Secret")):
        described = dict.fromkeys(["username", "first_name", "last_name"], user) | {"email": f"{user}@example.com"}
        described |= {"password": airflow.password, "roles": [{"name": role}]}
        requests.post(f"{airflow.url}/auth/fab/v1/users", json=described, headers=admin, timeout=60).raise_for_status()
        found[user] = {"Authorization": f"Bearer {airflow.token(user, airflow.password)}"}
    return found


@pytest.fixture(scope="module")
def get(airflow, logins):
    return lambda user, path: requests.get(f"{airflow.url}/drift/{path}", headers=logins[user], timeout=60)


@pytest.fixture(scope="module")
def post(airflow, logins):
    return lambda user, path, **form: requests.post(
        f"{airflow.url}/drift/{path}", form, headers=logins[user], timeout=60
    )


@pytest.fixture(scope="module")
def before_any_run(get):
    return get("admin", "")


@pytest.fixture(scope="module", autouse=True)
def history(history_url, before_any_run):
    with History(history_url) as history:
        for name, dag_id in DAG_OF.items():
            monitor, column = monitor_with(name), f"{name}_column"
            history.register(monitor, dag_id)
            rows = [row(column, "alert", note=f"{name} note", segment=segment) for segment in ("", f"of={name}")]
            for number in (1, 2):
                summaries = [Summary("", 0, column, {"shares": {f"{name}_category": 1.0}})]
                store(history, days(number), rows, summaries, monitor=monitor)
            announce(history, monitor, "run", [], notify=False)
        announce_failure(history, monitor_with("secret_model"), "run", "secret failure", [], notify=False)
        yield history


def listed(response):
    return set(re.findall(r'href="/team/airflow/drift/monitors/(\w+)"', response.text))


def everything_in(response):
    return response.text + str(figures(response.text))


def test_a_new_installation_says_how_to_begin(before_any_run):
    assert before_any_run.status_code == 200
    assert "No monitors yet" in before_any_run.text


@pytest.mark.parametrize("path", ROUTES)
def test_every_route_needs_a_login(get, path):
    assert get(None, path).status_code == 401
    assert get("forger", path).status_code == 403
    answer = get("limited", path)
    assert answer.status_code == 200
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_those_are_all_the_routes(airflow):
    code = "from drift_airflow.ui.app import app; print(len(app.openapi()['paths']))"
    assert run_python(airflow, code) == str(len(ROUTES) + 1)  # and that of the forms


def test_the_overview_lists_only_the_monitors_of_readable_dags(get):
    assert listed(get("admin", "")) >= {"loans", "secret_model", "left", "right"}
    assert listed(get("limited", "")) == {"loans"}


def test_nothing_of_another_dags_monitor_shows_by_any_route_or_parameter(get, history):
    assert "secret_model_category" in everything_in(get("admin", "monitors/secret_model?feature=secret_model_column"))
    chunk = page_queries.latest_chunks(history, "secret_model", None, None, 1)[0].id
    parameters = [
        "",
        "dag_id=drift_loans",
        "dag_id=secret_dag&name=secret_model&monitor=secret_model",
        f"chunk={chunk}",
        f"feature=loans_column&chunk={chunk}",
    ]
    others = [
        "open/secret_model",
        "dags/secret_dag",
        "dags/~",
        "monitors/secret_model",
        "monitors/secret_orphan",
        "monitors/secret_mode",
    ]
    for path in [*ROUTES[:-1], *others, "monitors/secret_model/measurements.csv"]:
        for query in parameters:
            assert "secret" not in everything_in(get("limited", f"{path}?{query}")), (path, query)

    # A page repeats the names in its own address, so these look for what only the history knows.
    for query in ("feature=secret_model_column", "segment=of%3Dsecret_model"):
        assert "Nothing matches" in get("limited", f"monitors/loans?{query}").text
        assert get("limited", f"monitors/loans/measurements.csv?{query}").text.count("\n") == 1


@pytest.mark.parametrize(
    ("forbidden", "missing"), [("monitors/secret_model", "monitors/x"), ("dags/secret_dag", "dags/x")]
)
def test_forbidden_looks_the_same_as_missing(get, forbidden, missing):
    first, second = get("limited", forbidden), get("limited", missing)
    assert (first.status_code, first.text) == (second.status_code, second.text)


def test_the_tab_of_a_dag_shows_its_monitors(get):
    assert get("admin", "dags/secret_dag").url.endswith("/team/airflow/drift/monitors/secret_model")
    assert listed(get("admin", "dags/both")) == {"left", "right"}
    assert "No drift results for this DAG" in get("admin", "dags/plain").text


def test_a_history_that_cannot_be_read_is_explained(get, history):
    def rename(old, new):
        with history.engine.begin() as connection:
            connection.exec_driver_sql(f"alter table {old} rename to {new}")

    rename("drift_chunks", "mislaid")
    answer = get("admin", "")
    rename("mislaid", "drift_chunks")
    assert answer.status_code == 503
    assert "Check the connection drift_history" in answer.text


def test_a_bad_date_is_explained_as_text(get):
    answer = get("limited", "monitors/loans?first=<b>")
    assert answer.status_code == 400
    assert "&lt;b&gt;&#39; is not a date" in answer.text


# Airflow's UI shows plugins only to those who may read "Plugins", which the Viewer and User roles may not.
@pytest.mark.parametrize(("user", "framed"), [("admin", True), ("limited", False)])
def test_the_link_in_a_message_leads_through_the_login_to_the_charts(airflow, browser, user, framed):
    tab = Tab(browser)
    tab.page.goto(run_python(airflow, "from drift_airflow.links import page_url; print(page_url('loans'))"))
    tab.log_in(user, airflow.password)
    frame = tab.page.frame_locator("iframe") if framed else tab.page
    wait_for_charts(frame)
    assert "loans_column" in frame.locator("#heat-map").text_content()


def incident_of(history, name):
    return queries.incidents(history, name)[0].id


def token_in(response):
    return re.search(r'name="token" value="(\w+)"', response.text)[1]


def test_a_reader_sees_the_state_and_no_buttons(get, history):
    incident = incident_of(history, "loans")
    action = acknowledge(history, "loans", incident, by="ana", note="<b>known</b>")
    seen, editable = (get(user, f"monitors/loans?incident={incident}").text for user in ("limited", "admin"))
    undo(history, "loans", action.id, by="ana")
    assert "Acknowledged by ana" in seen and "&lt;b&gt;known" in seen
    assert "<button" not in seen and "<form" not in seen
    assert ">Undo</button>" in editable


@pytest.mark.parametrize("verb", VERBS)
def test_an_action_needs_the_right_to_edit_that_dag_and_the_pages_token(get, post, history, verb):
    incident = incident_of(history, "loans")
    action = acknowledge(history, "loans", incident, by="ana")
    before = actions_of(history, "loans")
    of_admin = token_in(get("admin", f"monitors/loans?incident={incident}"))
    elsewhere = f"monitors/secret_model?incident={incident_of(history, 'secret_model')}"

    def answer(user, token):
        return post(
            user, f"monitors/loans/incidents/{incident}/{verb}", token=token, until="2099-01-01", action=action.id
        )

    assert answer(None, of_admin).status_code == 401
    assert answer("other", token_in(get("other", elsewhere))).status_code == 404
    refused = answer("limited", of_admin)
    assert refused.status_code == 403 and "the right to edit" in refused.text
    for token in ("", "é", token_in(get("admin", elsewhere))):  # all that a form on another site could send
        refused = answer("admin", token)
        assert refused.status_code == 403 and "did not come from this page" in refused.text
    assert actions_of(history, "loans") == before
    undo(history, "loans", action.id, by="ana")


def test_the_editor_of_one_dag_acts_on_its_monitor_alone(get, post, history):
    incident = incident_of(history, "secret_model")
    token = token_in(get("other", f"monitors/secret_model?incident={incident}"))

    def act(verb, **form):
        return post("other", f"monitors/secret_model/incidents/{incident}/{verb}", token=token, **form)

    assert "is not a date" in act("snooze", until="soon").text
    assert "Snoozed until 2099-01-01" in act("snooze", until="2099-01-01", note="on holiday").text
    assert "1 snoozed" in get("other", "").text
    foreign = acknowledge(history, "left", incident_of(history, "left"), by="ana")
    assert act("undo", action=foreign.id).status_code == 400
    assert "Undone by other" in act("undo", action=actions_of(history, "secret_model")[0].id).text
    assert "1 open incident" in get("other", "").text


@pytest.fixture(scope="module")
def mail(airflow):
    with mail_server(MAIL_PORT) as mails:
        conf = {"start": days_ago(4), "end": days_ago(0), "notify": True}
        airflow.cli("dags", "test", "drift_orders", "--conf", json.dumps(conf))
    [mail] = mails
    return mail


@pytest.fixture(scope="module")
def from_mail(airflow, browser, mail):
    """A tab that has followed the mail's first link, and logged in."""
    tab = Tab(browser)
    tab.page.set_content(mail.get_body(["html"]).get_content())
    tab.page.get_by_role("link").first.click()
    tab.log_in("admin", airflow.password)
    return tab.page, tab.page.frame_locator("iframe")


def test_the_link_in_a_mail_leads_to_the_incident_and_accepting_it_quiets_the_overview(from_mail):
    page, frame = from_mail
    wait_for_charts(frame)
    assert frame.locator("h1").text_content() == "Drift in x07"
    assert f"Since {days_ago(2)}, 2 chunks" in frame.locator("header").text_content()
    frame.get_by_label("Note").fill("new price list")
    frame.get_by_role("button", name="Accept as normal").click()
    frame.locator("header .badge").get_by_text("Accepted").wait_for()
    assert "by admin" in frame.locator("#act").text_content()
    assert frame.locator(".quote").text_content() == "new price list"

    page.get_by_role("link", name="Drift", exact=True).click()  # the frame must leave the monitor
    line = frame.get_by_role("row").filter(has_text="orders")
    line.wait_for()
    assert line.locator(".badge").all_text_contents() == ["Change accepted"]
    assert [cell.get_attribute("class") for cell in line.locator("i").all()] == ["ok", "ok", "handled", "handled"]


@pytest.fixture(params=[LAPTOP, PHONE], ids=["laptop", "phone"])
def screen(request, from_mail):
    page, frame = from_mail
    page.set_viewport_size(request.param)
    return page, frame


def assert_fits(frame):
    assert frame.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")


def test_drift_in_the_navigation_leaves_a_monitor(airflow, screen):
    page, frame = screen
    page.goto(f"{airflow.url}/plugin/drift")
    frame.get_by_role("link", name="orders").click()
    wait_for_charts(frame)
    assert_fits(frame)
    page.get_by_role("link", name="Drift", exact=True).click()
    frame.locator(".overview").wait_for()
    assert_fits(frame)


def test_dates_paging_the_download_and_the_way_back_in_the_tab_of_a_dag(airflow, screen):
    page, frame = screen
    page.goto(f"{airflow.url}/dags/drift_orders/plugin/drift-charts")
    frame.get_by_label("First day").fill(days_ago(3))
    frame.get_by_label("Last day").fill(days_ago(2))
    frame.get_by_role("button", name="Show").click()
    frame.locator(f"a[href*='last={days_ago(2)}']").get_by_text("Next").click()
    frame.get_by_text("Features 26 to 30 of 30").wait_for()
    cells = wait_for_charts(frame).first.evaluate("chart => chart.data[0]")
    assert cells["x"] == [days_ago(3), days_ago(2)]
    assert len([name for name in cells["y"] if name.startswith("x")]) == 5

    frame.get_by_label("Feature", exact=True).select_option(index=1)
    with page.expect_download() as download:
        frame.locator("a.download[href*='feature=x07']").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = {(one["chunk_start"][:10], one["feature"]) for one in csv.DictReader(file)}
    assert rows == {(days_ago(3), "x07"), (days_ago(2), "x07")}

    frame.get_by_role("link", name="Monitors").click()
    frame.locator(".overview").wait_for()
    page.locator("a[href$='plugin/drift-charts']").click()
    frame.locator("#heat-map").wait_for()
    assert "orders" in frame.locator("h1").text_content()


@pytest.fixture(scope="module")
def failed_run(airflow, history, mail):
    [run] = airflow.api("GET", "dags/drift_orders/dagRuns")["dag_runs"]
    task = f"dags/drift_orders/dagRuns/{quote(run['dag_run_id'])}/taskInstances/compute_drift"
    airflow.api("PATCH", task, json={"new_state": "failed"})
    announce_failure(history, monitor_with("orders"), f"{run['dag_run_id']}#0a1b2c3d", "no table", [], notify=False)


def test_a_broken_monitor_says_when_and_leads_to_the_log(airflow, failed_run, screen):
    page, frame = screen
    page.goto(f"{airflow.url}/plugin/drift/team/airflow/drift/monitors/orders")
    assert re.search(rf"failed on {TODAY}[ :\d]*: no table", frame.get_by_role("alert").text_content())
    assert_fits(frame)
    frame.get_by_role("link", name="Read its log").click()
    page.wait_for_url("**/dags/drift_orders/runs/*/tasks/compute_drift")
    page.get_by_role("heading", name="compute_drift").wait_for()


def test_loading_the_plugin_is_light_and_registers_it_once(airflow):
    code = """
import sys
import airflow.sdk
before = set(sys.modules)
import drift_airflow.plugin
heavy = {"numpy", "pandas", "pyarrow", "plotly", "fastapi", "drift_tasks.report"} & (set(sys.modules) - before)
print(sorted(heavy))
"""
    assert run_python(airflow, code) == "[]"
    assert [plugin["name"] for plugin in airflow.api("GET", "plugins")["plugins"]].count("drift") == 1
    assert airflow.api("GET", "plugins/importErrors")["import_errors"] == []


def run_python(airflow, code):
    done = subprocess.run([sys.executable, "-c", code], env=airflow.env, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]
