"""What monitors cost a real Airflow on Postgres: processor time, memory and storage.

    python -m benchmarks.sizing [--monitors 1000] [--files 1] [--sample 6] [--rows 100000]

All monitors are parsed, and a sample of them run. Each has 20 features and a reference of 14 days, in Parquet.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import sqlalchemy

from drift_airflow.local import LocalAirflow
from tests.support.postgres import PostgresServer

MONITOR = """\
name: m{number}
source: {{path: {data}}}
timestamp: created_at
reference: {{start: 2026-01-01, end: 2026-01-15}}
"""
DAG_FILE = 'from drift_airflow import drift_dags\n\ndrift_dags("{folder}", schedule=None)\n'
RUNS = {
    "first run, with the fit": {"start": "2026-01-15", "end": "2026-01-16"},
    "daily run": {"start": "2026-01-16", "end": "2026-01-17"},
    "range of 12 days": {"start": "2026-01-17", "end": "2026-01-29"},
}
IDLE_SECONDS = 120


def write_data(folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    folder.mkdir()
    for day in pd.date_range("2026-01-01", periods=28):
        columns = {f"x{number}": random.normal(size=rows) for number in range(16)}
        columns |= {f"c{number}": random.choice(list("abcdefgh"), rows) for number in range(4)}
        columns["created_at"] = day + pd.to_timedelta(np.sort(random.integers(86_400, size=rows)), unit="s")
        pd.DataFrame(columns).to_parquet(folder / f"{day:%F}.parquet")


def write_monitors(dags: Path, data: Path, monitors: int, files: int) -> None:
    for team in range(files):
        (dags / f"team{team}").mkdir()
        for number in range(team, monitors, files):
            (dags / f"team{team}" / f"m{number}.yaml").write_text(MONITOR.format(number=number, data=data))
        (dags / f"team{team}.py").write_text(DAG_FILE.format(folder=f"team{team}"))


def tree(airflow: LocalAirflow, server: str) -> list[psutil.Process]:
    root = psutil.Process(airflow.processes[server].pid)
    return [root, *root.children(recursive=True)]


def usage(airflow: LocalAirflow, postgres: PostgresServer) -> Counter:
    """Processor seconds so far of each server with its children, and the bytes of each database."""
    used = Counter(seconds=time.monotonic())
    for server in airflow.processes:
        for process in tree(airflow, server):
            with suppress(psutil.NoSuchProcess):
                used[server] += sum(process.cpu_times()[:4])
    for database in ("airflow", "history"):
        used[database] = sql(postgres, f"select pg_database_size('{database}')").scalar()
    return used


def sql(postgres: PostgresServer, statement: str) -> sqlalchemy.CursorResult:
    engine = sqlalchemy.create_engine(postgres.url(), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        return connection.exec_driver_sql(statement)


def largest_process(airflow: LocalAirflow, server: str) -> int:
    """The highest resident memory, in MB, that a living process of the server has reached. Linux only."""
    peaks = [0]
    for process in tree(airflow, server):
        with suppress(OSError, IndexError):
            peaks.append(int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024)
    return max(peaks)


def measure_idle(airflow: LocalAirflow, postgres: PostgresServer) -> None:
    before, peaks = usage(airflow, postgres), Counter()
    while time.monotonic() < before["seconds"] + IDLE_SECONDS:
        peaks |= Counter({server: largest_process(airflow, server) for server in airflow.processes})
        time.sleep(0.5)
    used = usage(airflow, postgres) - before
    for server in airflow.processes:
        print(f"idle {server}: {used[server] / used['seconds']:.2f} cores, largest process {peaks[server]} MB")


def measure_runs(airflow: LocalAirflow, postgres: PostgresServer, name: str, sample: int) -> None:
    before, peak = usage(airflow, postgres), 0
    runs = {f"drift_m{number}": airflow.trigger(f"drift_m{number}", RUNS[name]) for number in range(sample)}
    while airflow.api("GET", "dags/~/dagRuns", params={"state": ["queued", "running"]})["total_entries"]:
        for _ in range(30):
            peak = max(peak, largest_process(airflow, "scheduler"))
            time.sleep(0.1)
    used = usage(airflow, postgres) - before
    assert {airflow.final_state(*run) for run in runs.items()} == {"success"}
    print(
        f"{name}: scheduler and tasks {used['scheduler'] / sample:.1f} CPU s, "
        f"API server {used['api-server'] / sample:.1f} CPU s, largest task {peak} MB, "
        f"history {used['history'] / sample / 1000:.0f} kB, metadata {used['airflow'] / sample / 1000:.0f} kB, "
        f"{sample} runs in {used['seconds']:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--monitors", type=int, default=1000)
    parser.add_argument("--files", type=int, default=1, help="DAG files that share the monitors")
    parser.add_argument("--sample", type=int, default=6, help="monitors that run")
    parser.add_argument("--rows", type=int, default=100_000, help="rows a day")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary, PostgresServer() as postgres:
        folder = Path(temporary)
        write_data(folder / "data", options.rows)
        for database in ("airflow", "history"):
            sql(postgres, f"create database {database}")
        airflow = LocalAirflow(
            folder / "home",
            database_url=postgres.url("airflow").replace("psycopg", "psycopg2"),
            connections={"drift_history": postgres.url("history").replace("+psycopg", "")},
            settings={"core.parallelism": 2, "dag_processor.refresh_interval": 300},
        )
        write_monitors(airflow.dags_folder, folder / "data", options.monitors, options.files)
        with airflow:
            started = time.monotonic()
            airflow.wait_until(lambda: airflow.api("GET", "dags")["total_entries"] == options.monitors, "the DAGs")
            print(f"{options.monitors} DAGs from {options.files} files listed after {time.monotonic() - started:.0f} s")
            measure_idle(airflow, postgres)
            for name in RUNS:
                measure_runs(airflow, postgres, name, options.sample)


if __name__ == "__main__":
    main()
