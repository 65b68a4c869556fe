"""One running Airflow as an operator has it: the examples, a folder of monitors, and history in SQLite."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import sqlalchemy as sa

from drift_airflow import examples
from drift_airflow.local import LocalAirflow
from drift_airflow.local.processes import free_port
from tests.support.loans import loans, write_monitor
from tests.support.servers import mail_server, web_server

TODAY = pd.Timestamp.now("UTC").normalize()
FOLDER_DAG = '"""Airflow DAGs."""\nfrom drift_airflow import drift_dags\ndrift_dags("monitors")\n'


class WatchedAirflow(LocalAirflow):
    def spawn(self, name, *arguments):
        if name == "scheduler":
            self.listened_before_the_scheduler = self._health() is not None
        super().spawn(name, *arguments)


def write_dags(airflow, warehouse):
    examples.install(airflow.home, ("butterfly",))
    folder, own, frame = airflow.dags_folder, airflow.dags_folder / "own", loans()
    shutil.copy(Path(__file__).with_name("scenarios.py"), folder)
    for name in ("late", "unfinished"):
        write_monitor(own / f"{name}.yaml", source={"path": name})
        (own / name).mkdir()
    frame.to_parquet(own / "loans.parquet")
    day = frame.created_at.dt.strftime("%m-%d")

    is_late = (day == "02-05") & (frame.index % 2 == 0)
    frame[~is_late].to_parquet(own / "late/first.parquet")
    frame[is_late].assign(age=None).to_parquet(own / "late.rest")
    frame[day < "02-07"].to_parquet(own / "unfinished/earlier.parquet")
    frame[day == "02-07"].to_parquet(own / "unfinished.whole")
    (own / "unfinished/today.parquet").write_bytes((own / "unfinished.whole").read_bytes()[:5000])

    # Up to tomorrow, with a drift three days ago.
    recent = frame[day < "02-10"].assign(
        created_at=lambda rows: rows.created_at + (TODAY - pd.Timestamp("2024-02-08", tz="UTC"))
    )
    recent.loc[day == "02-05", "amount"] += 30
    recent.to_parquet(own / "recent.parquet")
    reference = {"start": f"{TODAY - pd.Timedelta(days=30):%F}", "end": f"{TODAY - pd.Timedelta(days=10):%F}"}
    write_monitor(own / "paused.yaml", source={"path": "recent.parquet"}, reference=reference)
    write_monitor(own / "delayed.yaml", source={"path": "recent.parquet"}, reference=reference, delay="30h")

    frame.assign(amount=frame.amount - 30 * (day > "02-10")).to_parquet(own / "one_bad_day.parquet")
    write_monitor(own / "backfilled.yaml", source={"path": "one_bad_day.parquet"})
    for name in ("triggered", "abandoned", "gated"):
        write_monitor(own / f"{name}.yaml")
    write_monitor(own / "locked.yaml", source={"url": warehouse, "table": "loans", "timeout": "2s"})
    email = {"to": ["b@example.com", "busy@example.com"], "conn_id": "mail"}
    write_monitor(own / "channels.yaml", alerts={"email": email, "slack": {}, "webhook": {"conn_id": "web"}})
    batch = frame[day == "02-05"].drop(columns="created_at")
    batch.to_parquet(own / "sound.parquet")
    batch.assign(amount=batch.amount * 100).to_parquet(own / "garbage.parquet")

    # As the README has it, beside the examples.
    (folder / "drift.py").write_text(FOLDER_DAG)
    source = {"path": "../own/loans.parquet"}
    write_monitor(folder / "monitors/sales_monitor.yaml", name="sales", timezone="Europe/Berlin", source=source)
    write_monitor(folder / "monitors/old.yaml", source=source)
    write_monitor(folder / "monitors/shared.yaml", source=source)


@pytest.fixture(scope="module")
def stack(postgres_server, tmp_path_factory):
    with sa.create_engine(
        postgres_server.url(), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    ).connect() as server:
        server.exec_driver_sql("create database operation")
    database, mail_port = postgres_server.url("operation"), free_port()
    trouble = SimpleNamespace(refusal=None, wait=0)
    with ExitStack() as running:
        mails = running.enter_context(
            mail_server(mail_port, lambda to: to.startswith("busy") and trouble.refusal, lambda: trouble.wait)
        )
        slack, web = running.enter_context(web_server()), running.enter_context(web_server())
        extra = {
            "from_email": "drift@example.com",
            "disable_ssl": True,
            "disable_tls": True,
            "timeout": 2,
            "retry_limit": 0,
        }
        connections = {
            "mail": {"conn_type": "smtp", "host": "127.0.0.1", "port": mail_port, "extra": extra},
            "slack_default": {"conn_type": "slackwebhook", "password": f"http://127.0.0.1:{slack.server_port}/hook"},
            "web": f"http://127.0.0.1:{web.server_port}",
        }
        settings = {
            "dag_processor.min_file_process_interval": 15,
            "dag_processor.stale_dag_threshold": 10,
            "scheduler.parsing_cleanup_interval": 5,
        }
        home = tmp_path_factory.mktemp("operation")
        airflow = WatchedAirflow(home, database_url=database, connections=connections, settings=settings)
        write_dags(airflow, database)
        running.enter_context(airflow)
        history = f"sqlite:///{home / 'drift/history.db'}"
        yield SimpleNamespace(
            airflow=airflow,
            history=history,
            database=database,
            mails=mails,
            trouble=trouble,
            slack=slack,
            web=web,
            today=TODAY,
        )
