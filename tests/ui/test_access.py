"""Who sees what, under the FAB auth manager and a sub-path. Only the API server runs; results are written by hand."""

import re
import subprocess
import sys

import pytest
import requests

from drift_airflow.local import LocalAirflow
from drift_tasks.alerts.outbox import announce, announce_failure
from drift_tasks.engine.records import Summary
from drift_tasks.history import page_queries
from drift_tasks.history.store import History
from tests.support.browser import Tab, figures, wait_for_charts
from tests.support.stored_results import days, monitor_with, row, store

pytestmark = pytest.mark.airflow

DAGS = """
from airflow.sdk import DAG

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
  {"name": "Loans", "resource": "Website", "action": "can_read"}
]"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    fab = {"core.auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"}
    airflow = LocalAirflow(tmp_path_factory.mktemp("fab") / "home", settings=fab, sub_path="/team/airflow")
    (airflow.dags_folder / "dags.py").write_text(DAGS)
    (airflow.home / "roles.json").write_text(ROLES)
    airflow.migrate()
    airflow.cli("dags", "reserialize")
    airflow.cli("roles", "import", "roles.json")
    for user, role in (("admin", "Admin"), ("limited", "Loans")):
        names = ("-f", user, "-l", user, "-e", f"{user}@example.com")
        airflow.cli("users", "create", "-u", user, "-p", airflow.password, "-r", role, *names)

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
def get(airflow):
    tokens = {user: airflow.token(user, airflow.password) for user in ("admin", "limited")} | {"forger": "a.b.c"}

    def get(user, path):
        headers = {"Authorization": f"Bearer {tokens[user]}"} if user else {}
        return requests.get(f"{airflow.url}/drift/{path}", headers=headers, timeout=60)

    return get


@pytest.fixture(scope="module")
def before_any_run(get):
    return get("admin", "")


@pytest.fixture(scope="module", autouse=True)
def history(airflow, before_any_run):
    with History(f"sqlite:///{airflow.home / 'drift' / 'history.db'}") as history:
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
