"""Peak memory and time of one large day, and of a large reference, beside only reading those rows.

    python benchmarks/memory.py [--rows 10000000] [--sources parquet postgres] [--dag] [--folder DIR]

The rows have 40 continuous and 10 text features, and the monitors use the default metrics. Each figure is of a new
process, start-up included. The plain read streams every column into Arrow and keeps nothing: Parquet through
pyarrow, Postgres through ADBC. Ten million rows need about 13 GB of disk. Linux only.
"""

import argparse
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

LARGE_DAY, SMALL_DAY = ("2026-02-01", "2026-02-02"), ("2026-01-31", "2026-02-01")
SMALL_DAYS = 31

# The large day is scored against the small days, and then serves as the reference of a small day.
MONITORS = {
    "day": "reference: {start: 2026-01-01, end: 2026-01-31}",
    "reference": "reference: {start: 2026-02-01, end: 2026-02-02}\nchunk: {period: hour}",
}
PLAIN_READS = {
    "parquet": """\
import sys, pyarrow.parquet
for batch in pyarrow.parquet.ParquetFile(sys.argv[1], pre_buffer=False).iter_batches(): pass
""",
    "postgres": """\
import sys, adbc_driver_manager as adbc, adbc_driver_postgresql, pyarrow
with adbc_driver_postgresql.connect(sys.argv[1]) as database, adbc.AdbcConnection(database) as connection:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_sql_query("select * from scored where at >= '2026-02-01Z'")
        for batch in pyarrow.RecordBatchReader.from_stream(statement.execute_query()[0]): pass
""",
}


def generate(folder: Path, rows: int, database: str | None) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)

    def table(times: np.ndarray) -> pa.Table:
        columns = {"at": pa.array(times).cast(pa.timestamp("us", "UTC"))}
        for number in range(40):
            values = random.normal(size=len(times))
            columns[f"x{number}"] = np.exp(values) if number % 4 == 0 else values
        for number, n_levels in enumerate(range(2, 201, 22)):
            levels = pa.array([f"level {level}" for level in range(n_levels)])
            columns[f"c{number}"] = levels.take(random.integers(n_levels, size=len(times)))
        return pa.table(columns)

    (folder / "rows").mkdir()
    small_rows = SMALL_DAYS * min(10_000, rows // 10)
    for name, start, days, count in [("1", "2026-01-01", SMALL_DAYS, small_rows), ("2", LARGE_DAY[0], 1, rows)]:
        step = np.timedelta64(days * 86_400_000_000 // count, "us")
        times = np.datetime64(start, "us") + np.arange(count) * step
        with pq.ParquetWriter(folder / "rows" / f"{name}.parquet", table(times[:1]).schema) as writer:
            for first in range(0, count, 2**20):
                writer.write_table(table(times[first : first + 2**20]))
    if database:
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
            for file in sorted((folder / "rows").iterdir()):
                for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches():
                    cursor.adbc_ingest("scored", batch, mode="create_append")
            cursor.execute('create index on scored ("at")')
            cursor.execute("vacuum analyze scored")


def measure(*command: object) -> tuple[float, float]:
    """Seconds and peak MiB. A child's peak starts at its parent's, so this process holds no data."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def drift_run(monitor: Path, span: tuple[str, str]) -> tuple[float, float]:
    options = ["--start", span[0], "--end", span[1], "--db", f"sqlite:///{monitor.with_suffix('.db')}"]
    command = ["-c", "from drift_tasks.cli import app; app()", "run", monitor]
    return measure(*command, *options, "--staging", monitor.parent)


def baseline_megabytes(monitor: Path) -> float:
    with closing(sqlite3.connect(monitor.with_suffix(".db"))) as history:
        return history.execute("select max(length(state)) from drift_baselines").fetchone()[0] / 1e6


def dag_run(airflow, name: str, span: tuple[str, str]) -> tuple[float, float, float]:
    """Seconds of the run, seconds in its tasks, and the peak MiB of any process under the scheduler."""
    import psutil

    dag_id = f"drift_{name}"
    run_id = airflow.trigger(dag_id, {"start": span[0], "end": span[1]})
    scheduler, peak = psutil.Process(airflow.processes["scheduler"].pid), 0
    while not (state := airflow.final_state(dag_id, run_id)):
        airflow.check_servers()
        for _ in range(10):
            for process in scheduler.children(recursive=True):
                with suppress(OSError, IndexError):  # it has just ended
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, int(status.split("VmHWM:")[1].split()[0]))
            time.sleep(0.2)
    if state != "success":
        sys.exit(f"{dag_id} failed; see {airflow.home}")
    run = airflow.api("GET", f"dags/{dag_id}/dagRuns/{run_id}")
    tasks = airflow.api("GET", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances")["task_instances"]
    start, end = (datetime.fromisoformat(run[key].replace("Z", "+00:00")) for key in ("start_date", "end_date"))
    return (end - start).total_seconds(), sum(task["duration"] or 0 for task in tasks), peak / 1024


def report(source: str, what: str, seconds: float, peak: float, read: float, remark: str = "") -> None:
    print(f"{source:9} {what:22} {seconds:7.1f} s {seconds / read:6.1f} × read {peak:6.0f} MiB  {remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--sources", nargs="+", choices=list(PLAIN_READS), default=list(PLAIN_READS))
    parser.add_argument("--dag", action="store_true", help="also run through a local Airflow")
    parser.add_argument("--folder", help="where the files and the staged rows go; default: the temporary folder")
    arguments = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder))).absolute()
        database = None
        if "postgres" in arguments.sources:
            from tests.support.postgres import PostgresServer

            database = stack.enter_context(PostgresServer()).url().replace("+psycopg", "")
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(generate, (folder, arguments.rows, database))
        os.sync()  # writing the data back to disk is no part of any figure
        print(f"{arguments.rows:,} rows, 50 features, {len(os.sched_getaffinity(0))} cores")

        reads = {}
        for source in arguments.sources:
            address = database if source == "postgres" else folder / "rows" / "2.parquet"
            reads[source], peak = min(measure("-c", PLAIN_READS[source], address) for _ in range(2))
            report(source, "plain read", reads[source], peak, reads[source])
            place = f"{{url: '{database}', table: scored}}" if source == "postgres" else "{path: rows}"
            day, reference = (folder / f"{source}_{name}.yaml" for name in MONITORS)
            for file, settings in zip((day, reference), MONITORS.values(), strict=True):
                file.write_text(f"name: {file.stem}\nsource: {place}\ntimestamp: at\n{settings}\n")
            drift_run(day, SMALL_DAY)  # fits the baseline
            report(source, "drift run, day", *drift_run(day, LARGE_DAY), reads[source])
            figures = drift_run(reference, SMALL_DAY)
            remark = f"baseline {baseline_megabytes(reference):.1f} MB"
            report(source, "drift run, reference", *figures, reads[source], remark)

        if arguments.dag:
            from drift_airflow.local import LocalAirflow

            airflow = LocalAirflow(folder / "airflow", settings={"core.parallelism": 1})
            dags = f"from drift_airflow import drift_dags\ndrift_dags({str(folder)!r}, schedule=None)\n"
            (airflow.dags_folder / "monitors.py").write_text(dags)
            stack.enter_context(airflow)
            for source, read in reads.items():
                dag_run(airflow, f"{source}_day", SMALL_DAY)
                for name, span in [("day", LARGE_DAY), ("reference", SMALL_DAY)]:
                    seconds, in_tasks, peak = dag_run(airflow, f"{source}_{name}", span)
                    report(source, f"DAG, {name}", seconds, peak, read, f"{in_tasks:.1f} s in tasks")


if __name__ == "__main__":
    main()
