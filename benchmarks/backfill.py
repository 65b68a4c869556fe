"""A year's backfill as one DAG run over a range, beside one run for each day, under the real scheduler.

    python -m benchmarks.backfill [--days 365] [--rows 2000] [--features 20] [--sample 12]

The source, history and Airflow's metadata are in a throwaway Postgres. The separate runs are an
`airflow backfill create` of a sample of the days, four tasks at a time, scaled up to all days.
"""

import argparse
import tempfile
import time
from datetime import date, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import psutil
import sqlalchemy

from drift_airflow.local import LocalAirflow
from tests.support.loans import measurements, query, write_monitor
from tests.support.postgres import PostgresServer

FIRST_DAY = date(2024, 2, 1)
REFERENCE_DAYS = 31
DAG_FILE = """\
from datetime import datetime
from drift_airflow import drift_dags

drift_dags(".", start_date=datetime(2024, 2, 1), end_date=datetime(2025, 12, 31), default_args={"retry_delay": 0})
"""


def day(number: int) -> str:
    return str(FIRST_DAY + timedelta(days=number))


def create_databases(server: PostgresServer, options: argparse.Namespace) -> int:
    """Returns the number of rows in the source."""
    n_rows = (REFERENCE_DAYS + options.days) * options.rows
    features = ", ".join(f"random() + random() as x{number}" for number in range(options.features))
    statements = [
        "create database airflow",
        "create database history",
        f"create table loans as select timestamptz '{day(-REFERENCE_DAYS)} 00:00Z'"
        f" + make_interval(secs => i * 86400.0 / {options.rows}) as created_at, {features}"
        f" from generate_series(0, {n_rows - 1}) i",
        "create index on loans (created_at)",
        "analyze loans",
    ]
    engine = sqlalchemy.create_engine(server.url(), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    return n_rows


def rows_read(server: PostgresServer) -> int:
    time.sleep(2)  # Postgres publishes its counters up to a second late
    return query(server.url(), "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables")[0][0]


def seconds(airflow: LocalAirflow, dag_id: str, run_ids: list[str]) -> float:
    """From the start of the first of the runs to the end of the last."""
    assert all(airflow.wait_for_run(dag_id, run_id, timeout=3600) == "success" for run_id in run_ids)
    runs = [airflow.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}") for run_id in run_ids]
    moments = [datetime.fromisoformat(run[key]) for run in runs for key in ("start_date", "end_date")]
    return (max(moments) - min(moments)).total_seconds()


def run_each_day(airflow: LocalAirflow, sample: int) -> float:
    """The seconds that a day adds. The baseline is fitted beforehand, since a year pays for that only once."""
    airflow.wait_for_run("drift_daily", airflow.trigger("drift_daily", {"end": day(1)}))
    airflow.cli("backfill", "create", "--dag-id", "drift_daily", "--from-date", day(1), "--to-date", day(sample))
    runs = airflow.api("GET", "dags/drift_daily/dagRuns", params={"run_type": "backfill", "limit": 100})["dag_runs"]
    assert len(runs) == sample
    return seconds(airflow, "drift_daily", [run["dag_run_id"] for run in runs]) / sample


def run_interrupted(airflow: LocalAirflow, history: str, span: dict[str, str], days: int) -> tuple[int, int]:
    """Kill the scoring task halfway. Returns the windows stored by then, and how many of them were stored again."""
    stored = "select chunk_start, stored_at from drift_chunks where monitor = 'interrupted'"
    run_id = airflow.trigger("drift_interrupted", span)
    path = f"dags/drift_interrupted/dagRuns/{quote(run_id)}/taskInstances/compute_drift"
    pid = airflow.wait_until(lambda: airflow.api("GET", path)["pid"], "the scoring task")
    [task] = [one for one in psutil.Process(airflow.processes["scheduler"].pid).children(True) if one.pid == pid]
    while len(query(history, stored)) < days // 2 and task.is_running():
        time.sleep(0.05)
    task.kill()
    before = set(query(history, stored))
    seconds(airflow, "drift_interrupted", [run_id])
    assert airflow.api("GET", path)["try_number"] == 2
    return len(before), len(before - set(query(history, stored)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--rows", type=int, default=2000, help="rows a day")
    parser.add_argument("--features", type=int, default=20)
    parser.add_argument("--sample", type=int, default=12, help="days that are run one by one")
    options = parser.parse_args()
    span = {"start": day(0), "end": day(options.days)}

    with PostgresServer() as server, tempfile.TemporaryDirectory() as home:
        n_rows, history = create_databases(server, options), server.url("history")
        connections = {"drift_history": history.replace("postgresql+psycopg", "postgres")}
        airflow = LocalAirflow(Path(home), database_url=server.url("airflow"), connections=connections)
        (airflow.dags_folder / "monitors.py").write_text(DAG_FILE)
        for name in ("range", "daily", "interrupted"):
            write_monitor(airflow.dags_folder / f"{name}.yaml", source={"url": server.url(), "table": "loans"})
        with airflow:
            read_before = rows_read(server)
            as_range = seconds(airflow, "drift_range", [airflow.trigger("drift_range", span)])
            read = rows_read(server) - read_before
            a_day = run_each_day(airflow, options.sample)
            kept, redone = run_interrupted(airflow, history, span, options.days)
        whole, daily, interrupted = (measurements(history, name) for name in ("range", "daily", "interrupted"))

    sampled = {row.chunk_start for row in daily}
    same = daily == [row for row in whole if row.chunk_start in sampled]
    print(f"{options.days} days of {options.rows:,} rows and {options.features} features; {len(whole):,} measurements")
    print(f"One run over the range: {as_range:.1f} s, in which Postgres read each row {read / n_rows:.2f} times")
    print(f"One run a day:          {a_day:.1f} s a day over {options.sample} days, so {a_day * options.days:.0f} s")
    print(f"Ratio:                  {a_day * options.days / as_range:.1f}")
    print(f"Identical rows:         {same} on the {len(sampled)} days that both scored")
    print(f"Killed with {kept} windows stored: {redone} of them stored again; identical rows: {interrupted == whole}")


if __name__ == "__main__":
    main()
