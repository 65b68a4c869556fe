"""Times each page in Chromium, served by a real Airflow from a long history in Postgres.

    python -m benchmarks.pages [--features 200] [--days 730] [--monitors 100]

One monitor has the default metrics on every feature, scored by the engine; a tenth of its features drift.
The others are copies of its chunks and incidents, which are all that the overview reads.
"""

import argparse
import logging
import math
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from drift_airflow.local import LocalAirflow
from drift_tasks.alerts.outbox import announce
from drift_tasks.config import Monitor, Window
from drift_tasks.history import queries, tables
from drift_tasks.history.store import History
from tests.support.browser import Tab, chromium, wait_for_charts
from tests.support.postgres import PostgresServer

DAY = timedelta(days=1)
ROWS_A_DAY = 500
ROWS_A_SEGMENT = 100
REFERENCE_DAYS = 60
BATCHES = 10
PAGES = {
    "overview": "",
    "monitor, last 120 days": "monitors/wide",
    "monitor, all days": "monitors/wide?latest=2000",
    "number, last 120 days": "monitors/wide?feature=x1",
    "number, all days": "monitors/wide?feature=x1&latest=2000",
    "category, all days": "monitors/wide?feature=x0&latest=2000",
}
DAGS = """
from airflow.sdk import DAG

for name in {names}:
    globals()[name] = DAG(f"drift_{{name}}")
"""


def make_rows(
    first: datetime, days: int, features: int, segments: int, drift: float, random: np.random.Generator
) -> pa.Table:
    rows_a_day = max(ROWS_A_DAY, segments * ROWS_A_SEGMENT)
    count = days * rows_a_day
    seconds = first.timestamp() + np.arange(count) * DAY.total_seconds() / rows_a_day
    columns = {"at": pa.array(seconds.astype("int64"), pa.timestamp("s", "UTC"))}
    for place in range(features):
        values = random.normal(drift * (place <= features // 10), 1, count)
        is_category = place % 5 == 0
        columns[f"x{place}"] = np.array(list("abcde"))[np.digitize(values, [-1, 0, 0.5, 1])] if is_category else values
    if segments:
        columns["shop"] = np.char.add("s", random.integers(segments, size=count).astype(str))
    return pa.table(columns)


def fill(history: History, features: int, days: int, others: list[str], segments: int = 0) -> None:
    random = np.random.default_rng(0)
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - days * DAY
    monitor = Monitor(name="wide", timestamp="at", segments=["shop"] if segments else [])
    baseline = monitor.fit(make_rows(first - REFERENCE_DAYS * DAY, REFERENCE_DAYS, features, segments, 0, random))
    history.save_baseline(monitor, baseline)
    batch = math.ceil(days / BATCHES)
    for done in range(0, days, batch):
        count, start = min(batch, days - done), first + done * DAY
        results = baseline.score(make_rows(start, count, features, segments, done / days, random))
        summaries = defaultdict(list)
        for summary in results.summaries:
            summaries[summary.chunk_index].append(replace(summary, chunk_index=0))
        for index in range(count):
            rows = results.table.filter(pc.field("chunk_index") == index)
            rows = rows.set_column(rows.column_names.index("chunk_index"), "chunk_index", pa.repeat(0, len(rows)))
            window = Window(start + index * DAY, start + (index + 1) * DAY)
            history.replace_window(
                monitor, window, rows, summaries[index], baseline_id=baseline.id, run_id="fill", notify=False
            )
    announce(history, monitor, "fill", [], notify=False)
    for name in others:
        with history.writing(Monitor(name=name)) as connection:
            for table in (tables.chunks, tables.incidents):
                kept = [column for column in table.c if column.name not in ("id", "monitor")]
                copies = sa.select(sa.literal(name), *kept).where(table.c.monitor == "wide")
                connection.execute(table.insert().from_select([table.c.monitor, *kept], copies))
    with history.engine.begin() as connection:
        connection.exec_driver_sql("analyze")
        print(f"{connection.scalar(sa.select(sa.func.count()).select_from(tables.results)):,} measurements")


def visit(tab: Tab, url: str) -> tuple[float, float, float]:
    """Seconds until the server has answered, until the first chart or the table is there, and until all charts are."""
    began = time.perf_counter()
    assert tab.page.goto(url, wait_until="commit").ok
    answered = time.perf_counter() - began
    tab.page.wait_for_function("() => document.querySelector('.chart.drawn, .key')")
    usable = time.perf_counter() - began
    if tab.page.locator(".chart").count():
        wait_for_charts(tab.page)
    return answered, usable, time.perf_counter() - began


def measure(airflow: LocalAirflow, incident: str, repeats: int) -> None:
    with chromium() as browser:
        tab = Tab(browser)
        token = airflow.token(airflow.user, airflow.password)
        tab.page.context.add_cookies([{"name": "_token", "value": token, "url": airflow.url}])
        print(f"{'median seconds':<26}{'server':>8}{'usable':>8}{'complete':>10}")
        runs = {"first visit after a start": [visit(tab, f"{airflow.url}/drift/monitors/wide")]}
        for name, path in {**PAGES, "the longest incident": f"monitors/wide?incident={incident}"}.items():
            runs[name] = [visit(tab, f"{airflow.url}/drift/{path}") for _ in range(repeats)]
        for name, times in runs.items():
            answered, usable, complete = map(statistics.median, zip(*times, strict=True))
            print(f"{name:<26}{answered:>8.2f}{usable:>8.2f}{complete:>10.2f}")
        assert not tab.errors, tab.errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in {"features": 200, "days": 730, "monitors": 100, "repeats": 5}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the chunks are small on purpose
    others = [f"copy_{number}" for number in range(1, options.monitors)]
    with PostgresServer() as postgres, tempfile.TemporaryDirectory() as folder:
        with History(postgres.url()) as history:
            fill(history, options.features, options.days, others)
            longest = max(queries.incidents(history, "wide"), key=lambda incident: incident.n_chunks)
        connections = {"drift_history": postgres.url().replace("postgresql+psycopg", "postgres")}
        airflow = LocalAirflow(Path(folder) / "home", connections=connections, settings={"core.parallelism": 1})
        (airflow.dags_folder / "dags.py").write_text(DAGS.format(names=["wide", *others]))
        with airflow:
            airflow.wait_for_dag("drift_wide")
            measure(airflow, longest.id, options.repeats)


if __name__ == "__main__":
    main()
