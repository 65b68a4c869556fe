"""Runs the shell blocks of docs/tutorial.md in order, against a real Postgres, mail server and scheduler."""

import re
import shutil
import time
from pathlib import Path

from drift_airflow.local.processes import free_port
from tests.deploy.running import run, up
from tests.support.environment import need
from tests.support.servers import mail_server

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def follow_tutorial(user_env, postgres_url):
    need(shutil.which("psql"), "psql is not installed")
    blocks = re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    _install, start, _addresses, *steps = blocks
    mail_port = free_port()
    user_env["DATABASE"] = postgres_url.replace("+psycopg", "")
    user_env["MAIL"] = f"smtp://127.0.0.1:{mail_port}?disable_ssl=true&disable_tls=true&from_email=drift@example.com"
    exports, printed, everything = [], {}, ""

    with mail_server(mail_port) as mails, up(start, user_env) as airflow:

        def runs():
            return airflow.get("/api/v2/dags/drift_loans/dagRuns").json()["dag_runs"]

        def wait_for_runs(count):
            wait_for(lambda: sum(one["state"] in ("success", "failed") for one in runs()) == count)
            assert {one["state"] for one in runs()} == {"success"}

        # Where the text tells the reader to wait.
        waits = {
            "airflow dags unpause": lambda: wait_for(lambda: airflow.get("/api/v2/dags/drift_loans/tasks").ok),
            "drift history": lambda: wait_for_runs(3),
            "drift refit": lambda: wait_for_runs(4),
        }
        for step in steps:
            command = " ".join(step.split()[: 3 if step.startswith("airflow") else 2])
            waits.pop(command, lambda: None)()
            printed[command] = run("\n".join([*exports, step]), user_env)
            everything += printed[command]
            exports += re.findall(r"^export .*", step, re.MULTILINE)
        assert not waits

        assert "amount" in airflow.get("/drift/monitors/loans").text

    mail, *later = mails
    assert all("New:" not in one.get_body(["plain"]).get_content() for one in later)
    assert "'west'" in mail.get_body(["plain"]).get_content()
    assert re.search(r"SQL: .*region.* = 'west'$", printed["drift explain"], re.MULTILINE)
    incident = re.search(r"drift ack loans (\w+)", mail.get_body(["plain"]).get_content())[1]
    assert re.search(f"^{incident} +accepted .* 2026-02-10 .* larger loans", printed["drift accept"], re.MULTILINE)
    assert "Passed" in everything
    assert mail["To"] == "you@example.com"
    assert "amount" in mail["Subject"]
    assert airflow.url in mail.get_body().get_content()
    assert min(re.findall(r"\d{4}-\d\d-\d\d", printed["drift history"])) == "2026-02-10"
    days = re.findall(r"^ (\d{4}-\d\d-\d\d).*\| (ok|alert)$", printed['psql "$DATABASE"'], re.MULTILINE)
    assert [status for _, status in days] == ["ok"] * 9 + ["alert"] * 20 + ["ok"]
