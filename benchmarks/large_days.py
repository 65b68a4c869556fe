"""The data of benchmarks/memory.py: 31 small days, and then a large one. Each has 50 features."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_SMALL_DAYS = 31
_DAY = 86_400_000_000


def tidy(random: np.random.Generator, n: int) -> dict:
    columns = {}
    for number in range(40):
        values = random.normal(size=n)
        columns[f"x{number}"] = np.exp(values) if number % 4 == 0 else values
    for number, n_levels in enumerate(range(2, 201, 22)):
        columns[f"c{number}"] = _levels("level", n_levels).take(random.integers(n_levels, size=n))
    return columns


def untidy(random: np.random.Generator, n: int) -> dict:
    common, columns = random.normal(size=n), {}
    for number in range(20):
        values = common * (number % 3) + random.normal(size=n)
        values = np.round(np.exp(values), 2) if number % 2 else values
        columns[f"x{number}"] = pa.array(values, mask=random.random(n) < 0.03 * (number % 4))
    for number, n_levels in enumerate([2, 3, 5, 12, 50, 200, 1_000, 5_000, 20_000, 50_000]):
        codes = pa.array((random.random(n) ** 3 * n_levels).astype(int), mask=random.random(n) < 0.01)
        columns[f"c{number}"] = _levels("value number", n_levels).take(codes)
        columns[f"f{number}"] = random.gamma(1 + number, size=n).astype(np.float32)
        columns[f"n{number}"] = random.poisson(3**number, size=n)
    score = 1 / (1 + np.exp(-common))
    return columns | {"score": score, "predicted": score > 0.5, "target": random.random(n) < score}


def _levels(prefix: str, count: int) -> pa.Array:
    return pa.array([f"{prefix} {level}" for level in range(count)])


def generate(folder: Path, rows: int, is_untidy: bool, database: str | None) -> None:
    """Tidy: one file in order of time, as pyarrow writes it. Untidy: many files in no order, as DuckDB might."""
    random = np.random.default_rng(0)

    def table(times: np.ndarray) -> pa.Table:
        columns = (untidy if is_untidy else tidy)(random, len(times))
        return pa.table({"at": pa.array(times, pa.timestamp("us", "UTC")), **columns})

    folder.mkdir()
    small_rows = _SMALL_DAYS * min(10_000, rows // 10)
    for name, start, days, count in [("early", "2026-01", _SMALL_DAYS, small_rows), ("large", "2026-02", 1, rows)]:
        times = np.datetime64(start, "us").astype(int) + np.arange(count) * (days * _DAY // count)
        if is_untidy:
            for number, some in enumerate(np.array_split(random.permutation(times), -(-count // 500_000))):
                pq.write_table(table(some), folder / f"{name}{number}.parquet", 122_880, compression="zstd")
            continue
        with pq.ParquetWriter(folder / f"{name}.parquet", table(times[:1]).schema) as writer:
            for first in range(0, count, 2**20):
                writer.write_table(table(times[first : first + 2**20]))
    if database:
        _load(folder, database)


def _load(folder: Path, database: str) -> None:
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(database, autocommit=True) as connection, connection.cursor() as cursor:
        for file in sorted(folder.iterdir()):
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches():
                cursor.adbc_ingest("scored", batch, mode="create_append")
        cursor.execute('create index on scored ("at")')
        cursor.execute("vacuum analyze scored")
