"""With `sample`, the database counts, and only some rows leave it."""

import duckdb
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa

from drift_tasks import ConfigError, Monitor
from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.sources.sources import read
from drift_tasks.sources.sql import postgres
from drift_tasks.sources.strata import Sampling
from tests.support.pipeline import MODEL, Pipeline, assert_same_results, day, loans, on_days
from tests.support.reading import execute

ROWS = 6000


@pytest.fixture(scope="module")
def frame():
    rows = loans(-7, 3, ROWS)
    rows.loc[rows.index % 50 == 0, "region"] = "island"
    rows.loc[on_days(rows, 1) & (rows.index % 7 == 0), "age"] = None
    rows.loc[on_days(rows, 2) & (rows.region == "island"), "amount"] += 15
    return rows


def in_duckdb(folder, frame, name="a"):
    with duckdb.connect(folder / f"{name}.duckdb") as database:
        database.execute("create or replace table loans as from frame")
    return {"url": f"duckdb:///{folder}/{name}.duckdb", "table": "loans"}


def sampled(folder, source, history="history", **settings):
    reference = {"start": "2026-02-23", "end": "2026-03-02"}
    settings = {"source": source | {"sample": 1000}, "reference": reference, **settings}
    return Pipeline(folder, f"sqlite:///{folder}/{history}.db", **settings)


@pytest.mark.parametrize(
    "kind", ["postgres", "duckdb", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("sqlite", "mariadb"))]
)
def test_counts_are_exact_and_small_segments_are_whole(tmp_path, request, frame, fetched, kind):
    if kind == "duckdb":
        source = in_duckdb(tmp_path, frame)
    else:
        url = f"sqlite:///{tmp_path}/a.db" if kind == "sqlite" else request.getfixturevalue(f"{kind}_url")
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        frame.assign(at=frame["at"].dt.tz_localize(None)).to_sql("sampled", engine, index=False)
        source = {"url": url, "table": "sampled"}
    pipeline = sampled(tmp_path, source, segments=["region"])
    pipeline.run(0, 2)
    assert sum(fetched) < (0.25 if kind != "sqlite" else 0.9) * len(frame)  # text times are cut roughly
    scored = frame[on_days(frame, 0, 2)].assign(day=lambda rows: rows["at"].dt.day)
    with History(pipeline.db_url) as history:
        assert [chunk.n_rows for chunk in queries.chunks(history, "loans")] == list(scored.groupby("day").size())
    stored = pipeline.frame()
    for segment, rows in [("", scored), *((f"region={name}", part) for name, part in scored.groupby("region"))]:
        own = stored[stored.segment == segment]
        assert list(own[own.metric == "row_count"].value) == list(rows.groupby("day").size())
        nulls = own[(own.metric == "missing_rate") & (own.feature == "age")]
        assert list(nulls.value) == pytest.approx(list(rows.age.isna().groupby(rows.day).mean()))
        drawn = own[own.feature == "amount"].groupby("chunk_start").n_rows.max()
        if "island" in segment:
            assert list(drawn) == list(rows.groupby("day").size())
        else:
            assert list(drawn) == pytest.approx([500 if segment else 1000] * 3, rel=0.2)
    alerts = stored[(stored.status == "alert") & (stored.feature != "")]
    found = set(zip(alerts.chunk_start.dt.day, alerts.feature, alerts.segment, strict=True))
    assert {one for one in found if one[1] != "age"} == {(4, "amount", "region=island")}
    assert (3, "age", "") in found


def test_postgres_can_count_with_parallel_workers(tmp_path, postgres_url, monkeypatch):
    times = "generate_series(timestamptz '2026-03-01Z', '2026-03-03Z', '4 s')"
    execute(postgres_url, f"create table t as select at, random() as amount from {times} at; analyze t")
    sent, run = [], postgres._run
    monkeypatch.setattr(postgres, "_run", lambda connection, query: sent.append(query) or run(connection, query))
    monitor = sampled(tmp_path, {"url": postgres_url, "table": "t"}).monitor
    assert list(read(monitor, monitor.source, None, Window(day(0), day(1)), sampling=Sampling(monitor, 1000)))
    settings, count = sent[:2]
    with psycopg.connect(postgres_url.replace("+psycopg", "")) as connection:
        connection.execute(f"{settings}; set min_parallel_table_scan_size = 0; set parallel_setup_cost = 0")
        assert "Partial HashAggregate" in str(connection.execute(f"explain {count}").fetchall())


def test_the_same_rows_come_in_any_run_and_for_late_labels(tmp_path, frame):
    late = frame.assign(repaid=frame.repaid.astype("Int64").mask(on_days(frame, 0, 2)))
    daily = sampled(tmp_path, in_duckdb(tmp_path, late), "daily", **MODEL)
    daily.run(1)
    in_duckdb(tmp_path, frame.sample(frac=1, random_state=0))
    daily.run(0, 1)
    daily.run(2)
    at_once = sampled(tmp_path, in_duckdb(tmp_path, frame), "at_once", **MODEL)
    at_once.run(0, 2)
    assert_same_results(daily, at_once)


@pytest.mark.slow
def test_a_quiet_hour_keeps_its_rows_and_doubled_rows_show(tmp_path, frame):
    quiet = on_days(frame, 0) & (frame["at"].dt.hour == 3)
    rows = pd.concat([frame[~quiet], frame[quiet][:2]])
    hourly = sampled(tmp_path, in_duckdb(tmp_path, pd.concat([rows] * 3)), chunk={"period": "hour"})
    hourly.run(0)
    assert hourly.frame(metric="row_count").value[3] == 6
    daily = sampled(tmp_path, in_duckdb(tmp_path, pd.concat([frame, frame[on_days(frame, 0)][:1500]]), "b"), "daily")
    daily.run(0)
    assert daily.frame(metric="duplicate_rate").value[0] == pytest.approx(0.2, abs=0.05)


def test_rows_that_are_all_alike_are_read_whole(tmp_path, frame, caplog):
    rows = frame[["region"]].assign(at=frame["at"].dt.floor("D"))
    pipeline = sampled(tmp_path, in_duckdb(tmp_path, rows), features=["region"])
    pipeline.run(0)
    assert set(pipeline.frame(feature="region").n_rows) == {ROWS}
    assert "alike" in caplog.text


def test_nan_counts_as_missing_beside_the_exact_nulls(tmp_path, frame):
    source = in_duckdb(tmp_path, frame)
    with duckdb.connect(tmp_path / "a.duckdb") as database:
        database.execute("""update loans set age = 'nan' where id % 7 = 1 and "at" >= '2026-03-03 00:00:00+00'""")
    pipeline = sampled(tmp_path, source)
    pipeline.run(1)
    assert pipeline.frame(metric="missing_rate", feature="age").value[0] == pytest.approx(2 / 7, abs=0.04)


def test_a_purge_shows_though_the_sample_keeps_its_size(tmp_path, frame):
    pipeline = sampled(tmp_path, in_duckdb(tmp_path, frame))
    pipeline.run(0)
    in_duckdb(tmp_path, frame[frame["at"] >= "2026-03-02 12:00Z"])
    pipeline.run(0)
    assert list(pipeline.frame(metric="row_count").value) == [ROWS]


def test_what_cannot_be_sampled_is_refused(tmp_path):
    execute(url := f"sqlite:///{tmp_path}/a.db", "create table loans (at, amount)")
    source = {"url": url, "table": "loans", "sample": 1000}
    with pytest.raises(ConfigError, match="only a table or a query takes sample"):
        Monitor(source={"path": "a.csv", "sample": 1000})
    with pytest.raises(ConfigError, match="labels cannot be sampled"):
        Monitor(target="y", labels={"source": source, "key": "id"})
    with pytest.raises(ConfigError, match="chunks by size or count"):
        sampled(tmp_path, source, chunk={"size": 100}).run(0)
