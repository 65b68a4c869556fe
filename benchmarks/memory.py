"""Peak memory and time of one large day, and of a large reference, beside only reading those rows.

    python benchmarks/memory.py [--rows 10000000] [--sources parquet postgres] [--untidy] [--dag] [--folder DIR]

The monitors use the default metrics on 50 features. Each figure is of a new process, start-up included. The plain
read streams every column into Arrow and keeps nothing: Parquet through pyarrow, Postgres through ADBC. From Parquet,
the time of a read or a day is the median of five tries, and a peak the highest. Ten million rows need about 13 GB of
disk. Linux only.
"""

import argparse
import multiprocessing
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

LARGE_DAY, SMALL_DAY = ("2026-02-01", "2026-02-02"), ("2026-01-31", "2026-02-01")
TRIES = {"parquet": 5, "postgres": 1}

# The large day is scored against the small days, and then serves as the reference of a small day.
SMALL_REFERENCE = "reference: {start: 2026-01-01, end: 2026-01-31}"
LARGE_REFERENCE = "reference: {start: 2026-02-01, end: 2026-02-02}\nchunk: {period: hour}"
NO_MODEL, MODEL = "ignore: [score, predicted, target]", "score: score\nprediction: predicted\ntarget: target"
TIDY_MONITORS = {"day": SMALL_REFERENCE, "reference": LARGE_REFERENCE}
UNTIDY_MONITORS = {
    "day": f"{SMALL_REFERENCE}\n{NO_MODEL}",
    "model": f"{SMALL_REFERENCE}\n{MODEL}",
    "segments": f"{SMALL_REFERENCE}\n{NO_MODEL}\nsegments: [c4]",
    "reference": f"{LARGE_REFERENCE}\n{MODEL}",
}
PLAIN_READS = {
    "parquet": """\
import glob, sys, pyarrow.parquet
for file in glob.glob(sys.argv[1]):
    for batch in pyarrow.parquet.ParquetFile(file, pre_buffer=False).iter_batches(): pass
""",
    "postgres": """\
import sys, adbc_driver_manager as adbc, adbc_driver_postgresql, pyarrow
with adbc_driver_postgresql.connect(sys.argv[1]) as database, adbc.AdbcConnection(database) as connection:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_sql_query("select * from scored where at >= '2026-02-01Z'")
        for batch in pyarrow.RecordBatchReader.from_stream(statement.execute_query()[0]): pass
""",
}
DAGS = """\
from airflow.sdk import DAG, chain, task
from drift_airflow import drift_dags

drift_dags({folder!r}, schedule=None)
with DAG("empty", schedule=None):
    chain(*(task(task_id=f"nothing_{{number}}")(lambda: None)() for number in range(6)))
"""


def generate(*arguments: object) -> None:
    """In a process of its own, like the imports."""
    from benchmarks import large_days

    large_days.generate(*arguments)


def typical(measurement: Callable[[], tuple[float, ...]], tries: int) -> tuple[float, ...]:
    seconds, peaks, *others = zip(*(measurement() for _ in range(tries)), strict=True)
    return statistics.median(seconds), max(peaks), *map(statistics.median, others)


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


def dag_run(airflow, dag_id: str, span: tuple[str, str]) -> tuple[float, float, float]:
    """Seconds of the run, the peak MiB of any process under the scheduler, and seconds in the tasks."""
    import psutil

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
    start, end = (datetime.fromisoformat(run[key]) for key in ("start_date", "end_date"))
    return (end - start).total_seconds(), peak / 1024, sum(task["duration"] or 0 for task in tasks)


def report(source: str, what: str, seconds: float, peak: float, read: float, remark: str = "") -> None:
    print(f"{source:9} {what:22} {seconds:7.1f} s {seconds / read:6.1f} × read {peak:6.0f} MiB  {remark}", flush=True)


def through_the_command_line(folder: Path, source: str, names: list[str], read: float) -> None:
    for name in names:
        monitor = folder / f"{source}_{name}.yaml"
        figures = drift_run(monitor, SMALL_DAY)  # fits the baseline
        if name != "reference":
            figures = typical(partial(drift_run, monitor, LARGE_DAY), TRIES[source] if name == "day" else 1)
        report(source, f"drift run, {name}", *figures, read, f"baseline {baseline_megabytes(monitor):.1f} MB")


def through_the_dag(folder: Path, names: list[str], reads: dict[str, float]) -> None:
    from drift_airflow.local import LocalAirflow

    airflow = LocalAirflow(folder / "airflow", settings={"core.parallelism": 1})
    (airflow.dags_folder / "monitors.py").write_text(DAGS.format(folder=str(folder)))

    def show(source: str, what: str, dag_id: str, span: tuple[str, str], tries: int) -> None:
        seconds, peak, in_tasks = typical(partial(dag_run, airflow, dag_id, span), tries)
        report(source, f"DAG, {what}", seconds, peak, reads[source], f"{in_tasks:.1f} s in tasks")

    with airflow:
        dag_run(airflow, "empty", SMALL_DAY)  # the servers are still warming up
        for source in reads:
            show(source, "six empty tasks", "empty", SMALL_DAY, TRIES[source])
            for name in names:
                dag_id = f"drift_{source}_{name}"
                if name == "reference":
                    show(source, name, dag_id, SMALL_DAY, 1)
                    continue
                dag_run(airflow, dag_id, SMALL_DAY)
                if name == "day":
                    show(source, "a small day", dag_id, SMALL_DAY, TRIES[source])
                show(source, name, dag_id, LARGE_DAY, TRIES[source] if name == "day" else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--sources", nargs="+", choices=list(PLAIN_READS), default=list(PLAIN_READS))
    parser.add_argument("--untidy", action="store_true", help="with nulls, integers, many levels, zstd and no order")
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
            pool.apply(generate, (folder / "rows", arguments.rows, arguments.untidy, database))
        os.sync()  # writing the data back to disk is no part of any figure
        print(f"{arguments.rows:,} rows, 50 features, {len(os.sched_getaffinity(0))} cores")

        monitors, reads = UNTIDY_MONITORS if arguments.untidy else TIDY_MONITORS, {}
        for source in arguments.sources:
            place = f"{{url: '{database}', table: scored}}" if source == "postgres" else "{path: rows}"
            for name, settings in monitors.items():
                text = f"name: {source}_{name}\nsource: {place}\ntimestamp: at\n{settings}\n"
                (folder / f"{source}_{name}.yaml").write_text(text)
            address = database if source == "postgres" else folder / "rows" / "large*"
            measure("-c", PLAIN_READS[source], address)  # brings the data into the page cache
            reads[source], peak = typical(partial(measure, "-c", PLAIN_READS[source], address), TRIES[source])
            report(source, "plain read", reads[source], peak, reads[source])
            through_the_command_line(folder, source, list(monitors), reads[source])
        if arguments.dag:
            through_the_dag(folder, list(monitors), reads)


if __name__ == "__main__":
    main()
