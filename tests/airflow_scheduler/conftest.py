"""One running Airflow for all tests here, with its metadata, the source and history in Postgres."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy

from drift_airflow import examples
from drift_airflow.local import LocalAirflow
from drift_airflow.local.processes import free_port
from tests.support.loans import loans, write_monitor
from tests.support.postgres import PASSWORD
from tests.support.servers import mail_server, web_server

MARKUP = "<b>{{ 7*7 }}</b> <!channel>"
SLACK_TOKEN = "T000/B000/slack-token-for-tests"
WEB_PASSWORD = "web-password-for-tests"
WRONG_PASSWORD = "wrong-password-for-tests"


def write_dags(airflow, warehouse):
    examples.install(airflow.home, ("flights",))
    folder = airflow.dags_folder
    for example in folder.glob("*.py"):
        example.unlink()
    shutil.copy(Path(__file__).with_name("scenarios.py"), folder)
    loans(amount=MARKUP).to_parquet(folder / "loans.parquet")
    channels = {"email": {"to": "team@example.com", "conn_id": "late_mail"}, "slack": {}, "webhook": {"conn_id": "web"}}
    write_monitor(folder / "channels.yaml", alerts=channels)
    write_monitor(folder / "killed.yaml", source={"url": warehouse, "table": "loans"})
    write_monitor(folder / "doomed.yaml")
    write_monitor(folder / "stalled.yaml")
    write_monitor(
        folder / "locked_out.yaml", source={"url": warehouse.replace(PASSWORD, WRONG_PASSWORD), "table": "loans"}
    )
    alerts = {"fail_on_drift": True, "asset": "loans_drift"}
    write_monitor(folder / "warehouse/loans.yaml", source={"conn_id": "warehouse", "table": "loans"}, alerts=alerts)
    write_monitor(folder / "warehouse/typo.yaml", timestamp=None, timestmap="created_at")


def smtp(port):
    extra = {"from_email": "drift@example.com", "disable_ssl": True, "disable_tls": True, "retry_limit": 0}
    return {"conn_type": "smtp", "host": "127.0.0.1", "port": port, "extra": extra}


@pytest.fixture(scope="module")
def stack(postgres_server, tmp_path_factory):
    urls = {name: postgres_server.url(f"scheduler_{name}") for name in ("metadata", "history", "warehouse")}
    server = sqlalchemy.create_engine(
        postgres_server.url(), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with server.connect() as connection:
        for name in urls:
            connection.exec_driver_sql(f"create database scheduler_{name}")
    loans().to_sql("loans", sqlalchemy.create_engine(urls["warehouse"], poolclass=sqlalchemy.NullPool), index=False)

    with ExitStack() as running:
        mail_port, late_mail_port = free_port(), free_port()
        mails = running.enter_context(mail_server(mail_port))
        slack, web = running.enter_context(web_server()), running.enter_context(web_server())
        connections = {
            "drift_history": urls["history"].replace("postgresql+psycopg", "postgres"),
            "warehouse": urls["warehouse"].replace("postgresql+psycopg", "postgres"),
            "mail": smtp(mail_port),
            "late_mail": smtp(late_mail_port),
            "slack_default": {
                "conn_type": "slackwebhook",
                "password": f"http://127.0.0.1:{slack.server_port}/{SLACK_TOKEN}",
            },
            "web": f"http://me:{WEB_PASSWORD}@127.0.0.1:{web.server_port}",
        }
        airflow = LocalAirflow(
            tmp_path_factory.mktemp("scheduler"), database_url=urls["metadata"], connections=connections
        )
        write_dags(airflow, urls["warehouse"])
        running.enter_context(airflow)
        yield SimpleNamespace(
            airflow=airflow,
            mails=mails,
            late_mail_port=late_mail_port,
            slack=slack,
            web=web,
            markup=MARKUP,
            secrets=[PASSWORD, SLACK_TOKEN, WEB_PASSWORD, WRONG_PASSWORD],
            **urls,
        )
