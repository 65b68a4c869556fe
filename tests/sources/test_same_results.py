"""The engine's results do not depend on the kind of source, or on how many windows one read covers."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

from drift_tasks.config import Monitor
from tests.support.reading import days, moment, reading


def test_every_source_and_span_gives_the_results_of_the_table_in_memory(tmp_path, staging, postgres_url):
    random = np.random.default_rng(0)
    day = np.sort(random.integers(1, 13, 12_000))
    shop = np.where((day == 12) & (random.random(len(day)) < 0.1), 99, random.integers(30, size=len(day)))
    table = pa.table(
        {
            "at": [moment(int(number)).date() for number in day],  # so the order within a day decides the chunks
            "x": pa.array(random.normal(size=len(day)), mask=random.random(len(day)) < 0.05),
            "y": random.exponential(size=len(day)),
            "shop": [f"shop {number}" for number in shop],
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    pyarrow.csv.write_csv(table, tmp_path / "a.csv")
    with dbapi.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as database, database.cursor() as cursor:
        cursor.adbc_ingest("t", table)
    monitor = Monitor(timestamp="at", chunk={"size": 500})
    expected = monitor.fit(table.filter(day <= 10)).score(table, days(12)).table
    assert any(row["metric"] == "unseen_rate" and row["value"] > 0.05 for row in expected.to_pylist())

    for source in (tmp_path / "a.parquet", tmp_path / "a.csv", {"url": postgres_url, "table": "t"}):
        staging.write(reading(source, days(1, 12)), {"reference": days(1, 10), "in range": days(12)})
        staging.write(reading(source, days(12)), {"alone": days(12)})
        baseline = monitor.fit(staging.open("reference"))
        for name in ("in range", "alone"):
            assert baseline.score(staging.open(name), days(12)).table.to_pylist() == expected.to_pylist(), source
