"""Embeddings from a real pgvector give the history that the same vectors give from Parquet."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
import yaml

from tests.cli.conftest import drift  # noqa: F401
from tests.engine.samples import by_day, vectors
from tests.support.postgres import PostgresServer

pytestmark = pytest.mark.warehouses

ROWS, DAYS = 300, 7


@pytest.fixture(scope="module")
def url():
    with PostgresServer(extension="vector") as server:
        with sa.create_engine(server.url(), poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql("create extension vector")
        yield server.url()


def calls(is_ragged):
    """The last day has a new cluster, nulls and zeros. Every item is exact in 16 bits."""
    found = np.stack(vectors(ROWS * DAYS).vector)
    found[-30:] = vectors(1, encoder=5).vector[0] + found[-30:] / 3
    lists = found.astype(np.float16).tolist()
    lists[-80:-30] = [None] * 30 + [[0.0] * 16] * 15 + ([[1.0, 2.0]] if is_ragged else [None]) * 5
    return by_day(pd.DataFrame({"vector": lists}), ROWS)


@pytest.mark.parametrize("kind", ["vector(16)", "halfvec(16)", "vector"])
def test_the_history_is_that_of_parquet(drift, url, kind):  # noqa: F811
    rows = calls(is_ragged=kind == "vector")
    rows.to_parquet("calls.parquet")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("drop table if exists calls")
        rows.to_sql("calls", connection, index=False, dtype={"vector": sa.ARRAY(sa.REAL)})
        connection.exec_driver_sql(f"alter table calls alter vector type {kind} using vector::vector::{kind}")

    def history(name, source):
        settings = {"name": name, "source": source, "timestamp": "time", "embeddings": ["vector"]}
        Path("a.yaml").write_text(
            yaml.safe_dump(settings | {"reference": {"start": "2026-01-05", "end": "2026-01-10"}})
        )
        drift("run a.yaml --start 2026-01-10 --end 2026-01-12")
        stored = pd.DataFrame(json.loads(drift(f"history {name} --format json").stdout))
        return stored[["chunk_start", "metric", "value", "status", "note"]]

    found = history("database", {"url": url, "table": "calls"})
    pd.testing.assert_frame_equal(found, history("file", {"path": "calls.parquet"}))
    broken = {"new_cluster", "missing_rate", "zero_vector_rate", *["malformed_rate"] * (kind == "vector")}
    assert broken <= set(found.metric[found.status == "alert"])
