"""A run pays for its own window."""

import re
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from drift_tasks import ConfigError
from drift_tasks.config import Window
from drift_tasks.sources.files import folders
from drift_tasks.sources.sql import postgres
from tests.support.pipeline import MODEL, Pipeline, day, loans, on_days
from tests.support.reading import days, execute, moment, reading, values


@pytest.fixture
def opened(monkeypatch):
    names, read = [], folders._read_file
    monkeypatch.setattr(folders, "_read_file", lambda *given: names.append(given[2]) or read(*given))
    return names


def save(folder, name, table):
    (folder / name).mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), folder / name / "part.parquet")


def test_one_day_of_a_thousand_partitions_opens_only_its_own_files(tmp_path, opened):
    for number in range(-900, 100):
        (folder := tmp_path / f"dt={moment(number):%Y-%m-%d}").mkdir()
        (folder / "part.parquet").write_text("archived")
    save(tmp_path, "dt=2026-01-05", {"at": [moment(5, 3)], "x": [1]})
    for path in (tmp_path, tmp_path / "*", tmp_path / "dt=*/*.parquet"):
        assert values({"path": str(path), "partition": "DT"}, days(5)) == {"at": [moment(5, 3)], "x": [1]}
    assert values(tmp_path, days(5), ["x"], timestamp="dt") == {"dt": [moment(5)], "x": [1]}
    assert opened == ["dt=2026-01-05/part.parquet"] * 4
    later = reading({"path": str(tmp_path), "partition": "dt"}, days(500), ["x"])
    assert (later.to_table().num_rows, later.notes) == (0, [])


@pytest.mark.parametrize(
    ("layout", "partition", "n_files"),
    [
        ("shop=a/p={0:%Y%m%d}", "p", 1),
        ("p={0:%Y-%m-%d}/shop=a", "p", 1),
        ("p={0:%Y-%m-%d-%H}", "p", 2),
        ("p={0:%Y-%m-%d 00%%3A00%%3A00}", "p", 1),
        ("p={0:%Y-%m}", "p", 1),
        ("year={0.year}/month={0.month}/day={0.day}", "day", 1),
        ("year={0.year}/month={0.month:02}/day={0.day:02}/hour={0.hour}", "hour", 2),
    ],
)
def test_folders_as_they_are_named(tmp_path, opened, layout, partition, n_files):
    files = {}
    for time in (moment(-3, 12 * step) for step in range(14)):
        files.setdefault(layout.format(time), []).append(time)
    for name, times in files.items():
        save(tmp_path, name, {"at": times})
    result = values({"path": str(tmp_path), "partition": partition}, days(1))
    assert result["at"] == [moment(1), moment(1, 12)] and set(result) <= {"at", "shop"}
    assert len(opened) == n_files


@pytest.mark.parametrize("hours_ahead", [0, 9])
def test_folders_may_follow_utc_or_the_local_day(tmp_path, hours_ahead):
    times = [moment(1, hour) for hour in range(96)]
    for date in {(time + timedelta(hours=hours_ahead)).date() for time in times}:
        own = [time for time in times if (time + timedelta(hours=hours_ahead)).date() == date]
        save(tmp_path, f"dt={date}", {"at": own})
    source, tokyo_day = {"path": str(tmp_path), "partition": "dt"}, Window(moment(3, -9), moment(4, -9))
    rows = reading(source, tokyo_day, timezone="Asia/Tokyo")
    assert (rows.to_table().num_rows, rows.notes) == (24, [])
    in_utc = reading(source, days(3))
    in_utc.to_table()
    assert ("outside its folder's period" in str(in_utc.notes)) == bool(hours_ahead)


def test_a_misspelt_partition_is_refused(tmp_path):
    save(tmp_path, "dt=2026-01-01", {"at": [moment(1)]})
    execute(url := f"sqlite:///{tmp_path}/_a.db", "create table t (at, dt)")
    for source in ({"path": str(tmp_path)}, {"url": url, "table": "t"}):
        with pytest.raises(ConfigError, match=r"partition: .* 'dtt'\. Did you mean 'dt'"):
            values(source | {"partition": "dtt"}, days(1))


def test_a_live_run_notices_late_files_without_opening_the_others(tmp_path, opened):
    frame = loans(-14, 4)
    for number in range(-14, 4):
        rows = frame[on_days(frame, number)]
        save(tmp_path / "lake", f"dt={day(number).date()}", rows.drop(columns="repaid"))
        save(tmp_path / "labels", f"filed={day(number + 1).date()}", rows[["id", "repaid"]])
    labels = {"source": {"path": str(tmp_path / "labels"), "partition": "filed"}, "key": "id", "lookback": "0"}
    source = {"path": str(tmp_path / "lake"), "partition": "dt"}
    pipeline = Pipeline(tmp_path, source=source, labels=labels, **MODEL)
    for number in (0, 1, 2):
        opened.clear()
        pipeline.live(number)
    assert {name[:-13] for name in opened} == {"dt=2026-03-04", *(f"filed=2026-03-0{number}" for number in (4, 5, 6))}
    assert set(pipeline.frame(metric="label_coverage").value) == {1}
    frame[on_days(frame, 1)].drop(columns="repaid").to_parquet(tmp_path / "lake/dt=2026-03-03/late.parquet")
    pipeline.live(3)
    assert list(pipeline.frame(metric="row_count").value) == [200, 400, 200, 200]


@pytest.mark.parametrize(
    "value", ["at::date", "date_trunc('day', at)", "to_char(at, 'YYYY-MM-DD')", "to_char(at, 'YYYYMMDD')::int"]
)
def test_a_database_is_asked_for_the_partition_and_for_nothing_outside_the_window(postgres_url, value):
    execute(
        postgres_url,
        f"""create table t as select at, {value} as dt, (at::date = '2026-01-02')::int as x
        from generate_series(timestamp '2025-12-01', '2026-02-01', '1 hour') at;
        update t set dt = (select max(dt) from t) where at = '2026-01-02 12:00'""",
    )
    source = {"url": postgres_url, "table": "t", "partition": "dt", "where": "x = 1"}
    result = values(source, days(2))
    assert (list(result), len(result["at"])) == (["at", "x"], 23)


def test_a_live_run_reads_no_row_outside_its_recent_windows(tmp_path, postgres_url, monkeypatch):
    execute(
        postgres_url,
        """create table t as select at, random() as amount
        from generate_series(timestamptz '2025-01-01Z', '2026-03-04Z', '10 minutes') at;
        create index on t (at); analyze;
        create function seen(at timestamptz) returns float language sql
            as 'select 1 / (at >= ''2026-02-16Z'')::int' immutable""",
    )
    sent, run = [], postgres._run
    monkeypatch.setattr(postgres, "_run", lambda connection, query: sent.append(query) or run(connection, query))
    # Its condition fails on any older row, and the limit keeps the outer filter out of it.
    query = "select * from (select * from t where at >= :start and at < :end limit 9999) s where seen(at) = 1"
    pipeline = Pipeline(tmp_path, source={"url": postgres_url, "query": query}, features=["amount"])
    pipeline.live(0)
    sent.clear()
    pipeline.live(1)
    assert list(pipeline.frame(metric="row_count").value) == [144, 144]
    [fetch] = [query for query in sent if "seen" in query]
    assert set(re.findall(r"2026-\d\d-\d\d", fetch)) == {"2026-03-03", "2026-03-04"}


def test_the_ends_of_a_query_are_local_if_its_times_are(db_url):
    rows = ", ".join(f"('{moment(1, hour):%Y-%m-%d %H:%M:%S}', {hour})" for hour in range(72))
    execute(db_url, f"create table t (at timestamp, x int); insert into t values {rows}")
    query = "select min(at) as at, count(*) as n, ':end' as word from t where at >= :start and at < :end -- :start"
    result = values({"url": db_url, "query": query}, Window(moment(2, -9), moment(3, -9)), timezone="Asia/Tokyo")
    assert result == {"at": [moment(2, -9)], "n": [24], "word": [":end"]}


def test_the_window_reaches_the_server_behind_a_foreign_table(postgres_url):
    url = sa.make_url(postgres_url)
    execute(
        postgres_url,
        f"""create table t as select generate_series(timestamptz '2025-12-01Z', '2026-01-09Z', '1 hour') as at;
        create view fails_on_other_days as
            select at, 1 / (extract(doy from at at time zone 'UTC') = 2)::int as x from t;
        create extension postgres_fdw;
        create server own foreign data wrapper postgres_fdw
            options (host '{url.host}', port '{url.port}', dbname '{url.database}');
        create user mapping for public server own options (user '{url.username}', password '{url.password}');
        create foreign table far (at timestamptz, x int) server own options (table_name 'fails_on_other_days')""",
    )
    assert values({"url": postgres_url, "table": "far"}, days(2))["x"] == [1] * 24
    with pytest.raises(ConfigError, match="division by zero"):
        values({"url": postgres_url, "table": "far"}, days(2, 3))
