import json
import logging
import subprocess
import sys
import traceback
from datetime import datetime

import duckdb
import numpy as np
import pytest
import sqlalchemy as sa

from drift_airflow.local.processes import free_port
from drift_tasks.config import Monitor, Window
from drift_tasks.errors import ConfigError, DataError, DriftError
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.sources import read
from drift_tasks.sources.sql import databases, postgres
from tests.support.postgres import PASSWORD
from tests.support.reading import days, execute, moment, reading, values


def test_postgres_types(postgres_url):
    execute(
        postgres_url,
        """
        create type mood as enum ('low', 'high');
        create domain share as numeric(3, 2);
        create table t (at timestamptz, n numeric(10, 2), free numeric, s share, m mood, u uuid, b boolean, i smallint,
            r real, c char(4), j jsonb, a int[], price money, d date);
        insert into t values ('2026-01-01 12:00+02', 1.25, 'NaN', 0.5, 'high', '00000000-0000-0000-0000-000000000007',
            true, 3, 0.5, 'ab', '{"a": 1}', '{1,2}', 9.5, 'infinity');
        insert into t (at) values ('2026-01-01 11:00Z'), (null), ('infinity')
        """,
    )
    for source in ({"table": "t"}, {"query": "table t"}):
        result = values({"url": postgres_url, **source}, days(1))
        assert result.pop("at") == [moment(1, 10), moment(1, 11)]
        assert {column[1] for column in result.values()} == {None}
        assert np.isnan(result.pop("free")[0])
        assert {name: column[0] for name, column in result.items()} == {
            **{"n": 1.25, "s": 0.5, "m": "high", "u": "00000000-0000-0000-0000-000000000007", "b": True, "i": 3},
            **{"r": 0.5, "c": "ab", "j.a": 1, "a": [1, 2], "price": 9.5, "d": None},
        }


SPELLINGS = {
    "timestamptz": lambda local: f"'{local}+09:00'",
    "timestamp": lambda local: f"'{local}'",
    "text": lambda local: f"'{local:%Y-%m-%dT%H:%M}'",
    "bigint": lambda local: int(datetime.fromisoformat(f"{local}+09:00").timestamp()) * 1000,
    "double precision": lambda local: datetime.fromisoformat(f"{local}+09:00").timestamp(),
    "date": lambda local: f"'{local.date()}'",
}


def test_only_the_window_is_fetched_whatever_the_type_of_time(db_url, fetched):
    tokyo_day = Window(moment(10, -9), moment(11, -9))
    for number, (kind, spell) in enumerate(SPELLINGS.items()):
        rows = ", ".join(f"({spell(moment(1, hour).replace(tzinfo=None))}, {hour}, 0)" for hour in range(24 * 30))
        execute(db_url, f"create table t{number} (at {kind}, x int, y int); insert into t{number} values {rows}")
        execute(db_url, f"insert into t{number} values (null, 0, 0)")
        fetched.clear()
        rows = reading({"url": db_url, "table": f"t{number}"}, tokyo_day, ["x", "gone"], timezone="Asia/Tokyo")
        table = rows.to_table()
        assert (table.column_names, rows.absent, rows.undated) == (["at", "x"], ["gone"], 0), kind
        assert table["x"].to_pylist() == list(range(24 * 9, 24 * 10)), kind
        assert sum(fetched) <= 24 * 4, kind


def test_local_spellings_are_not_lost_to_the_filter(db_url):
    execute(db_url, "create table t (at text); insert into t values ('02/01/2026'), ('13/01/2026'), ('2026-01-02')")
    execute(db_url, "create table n (at bigint); insert into n values (20260102), (20260102000000), (20260103)")
    for table in "tn":
        assert values({"url": db_url, "table": table}, days(2)) == {"at": [moment(2)] * 2}


def test_names_and_queries_stay_as_they_are_written(db_url):
    execute(
        db_url,
        """create table "My.Loans" ("At" timestamp, "50% :off" int, "say ""hi" text, "order" int);
        insert into "My.Loans" values ('2026-01-01 10:00', 1, 'a:b 100%', 2), ('2026-01-01 11:00', 3, 'c', 4)""",
    )
    expected = {"at": [moment(1, 10), moment(1, 11)], "50% :off": [1, 3], 'say "hi': ["a:b 100%", "c"], "order": [2, 4]}
    schema = "Public" if "postgres" in db_url else "main"
    for table in ('"My.Loans"', f'{schema}."my.loans"'):
        assert values({"url": db_url, "table": table}, days(1)) == expected
    cast = "::int" if "postgres" in db_url else ""
    query = f"""select "At", "order"{cast} % 3 as x, ' :start %s %(a)s $1 \\:' as y from "My.Loans"
        where "say ""hi" like 'a:b%' -- the first one"""
    for ending in ("", "\n;\n", "\n; -- done"):
        result = values({"url": db_url, "query": query + ending}, days(1))
        assert result == {"at": [moment(1, 10)], "x": [2], "y": [" :start %s %(a)s $1 \\:"]}


def test_rows_of_one_time_keep_one_order_that_is_not_by_value(db_url):
    rows = ", ".join(f"('2026-01-0{1 + x % 2}', {x})" for x in range(400))
    execute(db_url, f"create table t (at date, x int primary key); insert into t values {rows}")
    execute(db_url, "create table heap as select * from t order by -x; create index by_time on heap (at)")
    assert values({"url": db_url, "table": "heap"}, days(1))["x"] == list(range(398, -1, -2))
    one, other = (values({"url": db_url, "query": f"select * from t order by {by}"}, days(1, 2)) for by in ("x", "-x"))
    assert one == other
    assert one["x"][:200] == values({"url": db_url, "query": "select * from t"}, days(1))["x"]
    assert abs(np.corrcoef(one["x"][:200], range(200))[0, 1]) < 0.3
    execute(db_url, "update t set x = x where x < 100")
    assert values({"url": db_url, "table": "t"}, days(1))["x"] == list(range(0, 400, 2))


def test_a_repeated_name_matters_only_if_it_is_read(postgres_url):
    source = {"url": postgres_url, "query": "select date '2026-01-01' as at, 1 as id, 2 as id, 3 as x"}
    assert values(source, days(1), ["x"]) == {"at": [moment(1)], "x": [3]}
    with pytest.raises(DataError, match="more than one column named 'id'"):
        values(source, days(1))


def test_text_among_sqlite_numbers_spoils_only_its_own_window(tmp_path, staging):
    url = f"sqlite:///{tmp_path}/a.db"
    execute(
        url, "create table t (at, x); insert into t values ('2026-01-01', 1), ('2026-01-01', ''), ('2026-01-02', 'x')"
    )
    staging.write(reading({"url": url, "table": "t"}, days(1, 2)), {"1": days(1), "2": days(2)})
    assert [staging.open(name).column("x").to_pylist() for name in "12"] == [[1, None], ["x"]]


def test_mistakes_are_final(db_url):
    execute(db_url, "create table loans (created text); insert into loans values ('2026-01-01')")
    for source, error, words in [
        ({"table": "laons"}, ConfigError, "no table 'laons'. Did you mean 'loans'"),
        ({"table": "loans; drop table loans"}, ConfigError, "no table"),
        ({"table": "loans"}, DataError, "no column 'at', the timestamp. Its columns are 'created'"),
        ({"query": "selec 1"}, ConfigError, "syntax"),
        ({"query": "select nothing_here from loans"}, ConfigError, "nothing_here|syntax"),
    ]:
        with pytest.raises(error, match=words):
            values({"url": db_url, **source}, days(1))


def test_postgres_faults_while_rows_stream(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres, "_BATCH_BYTES", 10_000)
    execute(postgres_url, "create table t as select now() as at, generate_series(0, 1000000) as x; create sequence s")
    with pytest.raises(ConfigError, match="division by zero"):
        values({"url": postgres_url, "query": "select at, 1 / x as y from t"})
    with pytest.raises(ConfigError, match="read-only"):
        values({"url": postgres_url, "query": "select now() as at, nextval('s')"})
    batches = iter(reading({"url": postgres_url, "table": "t"}))
    next(batches)
    others = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    execute(postgres_url, f"select pg_terminate_backend(pid) {others}")
    with pytest.raises(ConnectionError):
        list(batches)


def test_passwords_stay_out_of_errors_and_logs(postgres_url, postgres_server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    secret = "hunter" + "2"
    for url, is_final in [
        (postgres_url.replace(PASSWORD, secret), True),
        (postgres_url.replace(PASSWORD, f"a@{secret}"), True),
        (f"postgresql://me:{secret}@127.0.0.1:port/db", True),
        (f"nothing://me:{secret}@127.0.0.1/db", True),
        (f"postgres://me:{secret}@127.0.0.1:{free_port()}/db", False),
        (f"postgres://me:{secret}@/db?host={tmp_path}", False),
        (postgres_server.url("absent"), True),
        (f"sqlite:///{tmp_path}/absent.db", True),
    ]:
        with pytest.raises((DriftError, ConnectionError)) as caught:
            values({"url": url, "table": "t"})
        assert isinstance(caught.value, DriftError) == is_final
        shown = "".join(traceback.format_exception(caught.value)) + caplog.text
        assert secret not in shown and PASSWORD not in shown
    assert list(tmp_path.iterdir()) == []


def test_connections_from_the_environment(db_url, monkeypatch):
    execute(db_url, "create table t (at date); insert into t values ('2026-01-01')")
    with pytest.raises(ConfigError, match="AIRFLOW_CONN_DWH"):
        values({"conn_id": "dwh", "table": "t"})
    url = sa.make_url(db_url)
    fields = {"conn_type": "sqlite", "host": url.database}
    if url.host:
        fields = {"conn_type": "postgres", "host": url.host, "port": url.port, "schema": url.database}
        fields |= {"login": url.username, "password": url.password, "extra": {"sslmode": "disable"}}
    for connection in (db_url.replace("postgresql+psycopg", "postgres"), json.dumps(fields)):
        monkeypatch.setenv("AIRFLOW_CONN_DWH", connection)
        assert values({"conn_id": "dwh", "table": "t"}) == {"at": [moment(1)]}


def test_postgres_imports_no_pandas(postgres_url):
    script = f"""
import sys
from tests.support.reading import days, reading
assert list(reading({{"url": {postgres_url!r}, "query": "select date '2026-01-01' as at"}}, days(1)))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252", "SQL_ASCII"])
def test_postgres_in_another_encoding(postgres_server, encoding):
    with sa.create_engine(postgres_server.url(), isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"create database in_{encoding} encoding '{encoding}' template template0")
    url = postgres_server.url(f"in_{encoding.lower()}")
    execute(f"{url}?client_encoding=utf8", "create table t as select date '2026-01-01' as at, 'Köln' as größe")
    assert values({"url": url, "table": "t", "where": "größe = 'Köln'"}, days(1))["größe"] == ["Köln"]


def test_a_database_that_only_sqlalchemy_knows_is_read_with_its_spelling(postgres_url, monkeypatch, fetched):
    monkeypatch.delitem(databases._DIALECTS, "postgresql")
    execute(postgres_url, "create table t as select generate_series(timestamp '2026-01-01', '2026-01-09', '1h') as at")
    monitor = Monitor(source={"url": postgres_url, "table": "t"}, timestamp="at")
    rows, again = (read(monitor, monitor.source, EnvironmentConnections(), days(2), watched=days(1, 2)) for _ in "12")
    assert (rows.to_table().num_rows, sum(fetched)) == (24, 24)
    assert list(again) and rows.version_of(days(1)) != again.version_of(days(1))  # it has no checksum


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_any_value_that_is_changed_in_place_shows_in_its_windows_version(tmp_path, request, kind):
    url = request.getfixturevalue("postgres_url") if kind == "postgres" else f"{kind}:///{tmp_path}/a.db"

    def run(script):
        if kind != "duckdb":
            return execute(url, script)
        with duckdb.connect(tmp_path / "a.db") as database:
            return database.execute(script)

    def versions():
        monitor = Monitor(source={"url": url, "query": "select * from t"}, timestamp="at")
        rows = read(monitor, monitor.source, EnvironmentConnections(), days(3), watched=days(1, 2))
        assert not list(rows)
        return rows.version_of(days(1)), rows.version_of(days(2))

    wide = ", ".join(f"0 as c{number}" for number in range(250))
    rows = "select '2026-01-01' as \"at\", 1 as n union all select '2026-01-02', 1 union all select '2026-01-02', 2"
    run(f"create table t as select few.*, n as swapped, 'cat' as word, {wide} from ({rows}) few")
    for change in ("word = 'cot'", "swapped = 3 - swapped", "c249 = 1"):
        before = versions()
        run(f"update t set {change} where \"at\" = '2026-01-02'")
        assert [old != new for old, new in zip(before, versions(), strict=True)] == [False, True], change
