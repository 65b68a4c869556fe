"""What reaches the drivers of cloud warehouses through their real providers. Each call ends at a mock of connect."""

import json
import socket
from datetime import date
from types import SimpleNamespace
from unittest import mock

import psycopg
import pyarrow as pa
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from drift_tasks import ConfigError
from drift_tasks.config import Monitor
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.sources import read
from drift_tasks.sources.strata import Sampling
from tests.support.reading import days, execute, moment, values

pytestmark = pytest.mark.warehouses

ROWS = pa.table({"at": [moment(2, 10)], "amount": [1.5], "region": ["north"], "dt": [date(2026, 1, 2)]})
SOURCE = {"conn_id": "dwh", "partition": "dt", "where": "amount > 0"}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Any attempt fails the test, also one that a library would pass over."""
    attempts = mock.Mock(side_effect=OSError("no network in this test"))
    monkeypatch.setattr(socket.socket, "connect", attempts)
    monkeypatch.setattr(socket, "getaddrinfo", attempts)
    yield
    attempts.assert_not_called()


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def written(key, encoding=serialization.Encoding.PEM):
    return key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


class Warehouse:
    """Keeps each query, after SQLGlot has parsed it in the dialect, and answers with a row of the right shape."""

    def __init__(self, dialect):
        self.dialect, self.queries = dialect, []

    def execute(self, query):
        import sqlglot

        self.queries.append(query)
        parsed = sqlglot.parse_one(query, self.dialect)
        if parsed.is_star:
            self.answer = ROWS.slice(0, 0)
        elif parsed.args.get("group"):
            counts = [[10**6 if "COUNT" in value.sql() else 7] for value in parsed.selects[2:]]
            self.answer = pa.table([ROWS["at"], ROWS["at"], *counts], parsed.named_selects)
        else:
            self.answer = pa.table([*ROWS.columns[:3], [7], [7]][: len(parsed.selects)], parsed.named_selects)
        return self

    def take(self, *_, **__):
        answer, self.answer = self.answer, self.answer.slice(0, 0)
        return answer

    def rows(self, *_):
        return list(zip(*self.take().to_pydict().values(), strict=True))

    def connection(self, **methods):
        cursor = SimpleNamespace(execute=self.execute, fetchall=self.rows, fetchmany=self.rows, close=list, **methods)
        return SimpleNamespace(cursor=lambda: cursor, close=list)


def read_in_every_way(warehouse, table):
    """Returns the query of a plain read, and that of a sample."""
    result = values(SOURCE | {"table": table}, days(2), ["amount", "region"])
    assert result == ROWS.drop_columns("dt").to_pydict()
    _, plain = warehouse.queries
    monitor = Monitor(source=SOURCE | {"table": table}, timestamp="at", segments=["region"])
    options = {"watched": days(1, 2), "sampling": Sampling(monitor, 1000)}
    reading = read(monitor, monitor.source, EnvironmentConnections(), days(2), ["amount", "region"], **options)
    assert reading.to_table().num_rows == 1 and reading.facts_of(None)["strata"][0]["rows"] == 10**6
    assert all("2026-01-03" in query or "1 = 0" in query or "limit 0" in query for query in warehouse.queries)
    return plain, warehouse.queries[5]


def test_snowflake(connect, key):
    extra = {"account": "acme", "warehouse": "small", "role": "reader", "database": "ml"}
    extra |= {"private_key_content": written(key).decode(), "session_parameters": {"QUERY_TAG": "drift"}}
    connect(conn_type="snowflake", login="drift", schema="scoring", extra=extra)
    warehouse = Warehouse("snowflake")
    description = [("at", 7), ("amount", 1), ("region", 2), ("dt", 3)]
    connection = warehouse.connection(description=description, fetch_arrow_batches=lambda: [warehouse.take()])
    with mock.patch("snowflake.connector.connect", return_value=connection) as driver:
        plain, sample = read_in_every_way(warehouse, "scoring.loans")
    given = driver.call_args.kwargs
    assert given["private_key"] == written(key, serialization.Encoding.DER)
    assert (given["user"], given["role"], given["session_parameters"]["QUERY_TAG"]) == ("drift", "reader", "drift")
    assert (
        """from scoring.loans source where (amount > 0\n) and ("at" >= '2026-01-02 00:00:00 +00:00'::timestamp_tz"""
        in plain
    )
    assert """("dt" >= date '2026-01-02' and "dt" < date '2026-01-03')""" in plain
    assert """bitand(hash("at", "amount", "region", "dt"), 281474976710655) < 281474976711""" in sample


def test_snowflakes_refusal_is_final_and_shows_no_secret(connect):
    from snowflake.connector.errors import DatabaseError, OperationalError

    connect(conn_type="snowflake", login="drift", password="hunter2", extra={"account": "acme"})
    refusal = DatabaseError("Incorrect username or password was specified: hunter2", 250001, "08001")
    for error, kind in ((refusal, ConfigError), (OperationalError("Could not connect", 250001), ConnectionError)):
        with mock.patch("snowflake.connector.connect", side_effect=error), pytest.raises(kind) as caught:
            values({"conn_id": "dwh", "table": "loans"})
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("conn_type", ["gcpbigquery", "google_cloud_platform"])
def test_bigquery(connect, key, conn_type):
    from google.cloud.bigquery import SchemaField

    account = {"type": "service_account", "client_email": "drift@acme.invalid", "token_uri": "https://acme.invalid"}
    account |= {"private_key": written(key).decode(), "project_id": "acme-ml"}
    connect(conn_type=conn_type, extra={"keyfile_dict": json.dumps(account), "location": "EU"})
    warehouse = Warehouse("bigquery")
    result = mock.MagicMock(to_arrow_iterable=lambda: warehouse.take().to_batches())
    result.schema = list(map(SchemaField, ROWS.column_names, ["TIMESTAMP", "FLOAT", "STRING", "DATE"], strict=True))
    result.__iter__ = lambda _: (SimpleNamespace(values=lambda row=row: row) for row in warehouse.rows())
    job = SimpleNamespace(result=lambda **_: result)
    client = SimpleNamespace(query=lambda query: warehouse.execute(query) and job, close=list)
    with (
        mock.patch("airflow.providers.google.cloud.hooks.bigquery.Client", return_value=client) as driver,
        mock.patch("google.auth.default", side_effect=AssertionError("the worker's own credentials")),
    ):
        plain, sample = read_in_every_way(warehouse, "acme-ml.scoring.loans")
        given = driver.call_args.kwargs
        connect(conn_type=conn_type, extra={"keyfile_dict": json.dumps(account | {"private_key": "hunter2"})})
        with pytest.raises(ConfigError) as caught:
            values(SOURCE | {"table": "loans"})
    assert "hunter2" not in str(caught.value) and "own credentials" not in str(caught.value)
    assert given["credentials"].service_account_email == "drift@acme.invalid"
    assert (given["project"], given["location"]) == ("acme-ml", "EU")
    assert "from `acme-ml`.scoring.loans source" in plain and "`at` < timestamp '2026-01-03 00:00:00+00:00'" in plain
    assert "farm_fingerprint(to_json_string(struct(`at`, `amount`, `region`, `dt`)))" in sample
    assert "sum(mod((farm_fingerprint(to_json_string(struct(`at`, `amount`, `region`)))" in warehouse.queries[3]


def test_databricks(connect):
    extra = {"http_path": "/sql/1.0/warehouses/7", "session_configuration": {"ansi_mode": "true"}}
    connect(conn_type="databricks", host="acme.invalid", password="dapi-token", extra=extra)
    warehouse = Warehouse("databricks")
    connection = warehouse.connection(fetchall_arrow=warehouse.take, fetchmany_arrow=warehouse.take)
    with mock.patch("databricks.sql.connect", return_value=connection) as driver:
        plain, sample = read_in_every_way(warehouse, "main.scoring.loans")
    assert driver.call_args.args == ("acme.invalid", "/sql/1.0/warehouses/7", "dapi-token")
    assert driver.call_args.kwargs["session_configuration"]["ansi_mode"] == "true"
    assert "from main.scoring.loans source" in plain and "`at` >= timestamp '2026-01-02 00:00:00+00:00'" in plain
    assert "xxhash64(`at`, `amount`, `region`, `dt`)" in sample


def test_redshift(postgres_url, connect):
    """Postgres answers in its place, once it has the one function that it lacks."""
    execute(
        postgres_url,
        """create table loans as select timestamptz '2026-01-02Z' + n * interval '8 s' as at, n as amount,
            n % 2 = 0 as paid, date '2026-01-02' as dt from generate_series(1, 12000) n;
        create function strtol(digits text, base int) returns bigint language sql
            as 'select (''x'' || lpad(digits, 16, ''0''))::bit(64)::bigint'""",
    )
    login = {"host": "acme.invalid", "port": 5439, "login": "drift", "password": "hunter2", "schema": "ml"}
    connect(conn_type="redshift", **login, extra={"sslmode": "verify-full"})
    monitor = Monitor(source=SOURCE | {"table": "public.loans"}, timestamp="at", segments=["paid"])
    address = postgres_url.replace("+psycopg", "")
    with mock.patch("redshift_connector.connect", side_effect=lambda **_: psycopg.connect(address)) as driver:
        assert values(SOURCE | {"table": "public.loans"}, days(2))["amount"] == list(range(1, 10800))
        options = {"watched": days(1, 2), "sampling": Sampling(monitor, 1000)}
        sample = read(monitor, monitor.source, EnvironmentConnections(), days(2), **options).to_table()
    assert sample.num_rows == pytest.approx(1000, rel=0.15)
    given = driver.call_args.kwargs
    assert (given["password"], given["database"], given["sslmode"]) == ("hunter2", "ml", "verify-full")


def test_a_type_that_is_no_database_is_refused_by_name(connect):
    connect(conn_type="http", host="acme.invalid")
    with pytest.raises(ConfigError, match="the type http, which is no database"):
        values({"conn_id": "dwh", "table": "loans"})
