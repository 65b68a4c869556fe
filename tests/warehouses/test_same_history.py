"""One table in every kind of source, read by real DAG runs through Airflow's connections."""

import json
import re
import socket
import subprocess
from contextlib import closing

import duckdb
import pandas as pd
import pytest
import sqlalchemy as sa
import yaml

from drift_airflow.local import LocalAirflow
from drift_airflow.local.processes import free_port
from drift_tasks import ConfigError, Monitor
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.sources import read
from tests.support.lakes import iceberg_table, with_days
from tests.support.loans import loans, read_lines
from tests.support.pipeline import Pipeline
from tests.support.reading import days, moment, values
from tests.support.trino import trino_server

pytestmark = pytest.mark.warehouses

SPAN = {"start": "2024-02-08", "end": "2024-02-12"}
KINDS = ["postgres", "mariadb", "duckdb", "trino", "delta", "iceberg", "iceberg_metadata", "parquet"]


@pytest.fixture(scope="module")
def frame():
    rows = loans()
    rows.loc[rows.index % 11 == 0, "age"] = None
    return rows


@pytest.fixture(scope="module")
def postgres(postgres_server, frame):
    engine = sa.create_engine(url := sa.make_url(postgres_server.url()), poolclass=sa.NullPool)
    frame.to_sql("loans", engine, index=False)
    login = {"host": url.host, "port": url.port, "login": url.username, "password": url.password}
    extra = {"cursor": "dictcursor", "sslmode": "disable"}
    return {"conn_type": "postgres", **login, "schema": url.database, "extra": extra}, {"table": "public.loans"}


@pytest.fixture(scope="module")
def mariadb(mariadb_url, frame):
    url = sa.make_url(mariadb_url)
    naive = frame.assign(created_at=frame.created_at.dt.tz_localize(None))
    naive.to_sql(
        "loans",
        sa.create_engine(url, poolclass=sa.NullPool),
        index=False,
        dtype={"amount": sa.Double, "age": sa.Double},
    )
    with closing(sa.create_engine(url, poolclass=sa.NullPool).raw_connection()) as root, root.cursor() as cursor:
        cursor.execute("flush privileges")  # from here on, passwords count
        cursor.execute("create user reader@'127.0.0.1' identified by 'two words'")
        cursor.execute("grant select on test.* to reader@'127.0.0.1'")
    login = {"host": url.host, "port": url.port, "login": "reader", "password": "two words", "schema": "test"}
    return {"conn_type": "mysql", **login, "extra": {"cursor": "dictcursor"}}, {"table": "test.loans"}


@pytest.fixture(scope="module", name="duckdb")
def duckdb_file(tmp_path_factory, frame):
    file = tmp_path_factory.mktemp("duckdb") / "dwh.duckdb"
    with duckdb.connect(file) as database:
        database.from_arrow(with_days(frame, "created_at")).create("loans")
    return {"conn_type": "duckdb", "host": str(file)}, {"table": "loans", "partition": "dt"}


@pytest.fixture(scope="module")
def trino(tmp_path_factory, frame):
    from trino.dbapi import connect

    with trino_server(tmp_path_factory.mktemp("trino")) as port:
        cursor = connect("127.0.0.1", port, "drift", catalog="memory", schema="default").cursor()
        columns = "created_at timestamp(6) with time zone, amount double, age double, region varchar"
        cursor.execute(f"create table loans ({columns})").fetchall()
        for first in range(0, len(frame), 4000):
            rows = frame[first : first + 4000].astype({"created_at": str}).astype(object)
            text = json.dumps(rows.where(rows.notna(), None).values.tolist())
            parsed = f"cast(json_parse('{text}') as array(row(a varchar, b double, c double, d varchar)))"
            cursor.execute(
                f"insert into loans select cast(a as timestamp(6) with time zone), b, c, d from unnest({parsed})"
            ).fetchall()
        cursor.execute("""create table logs as select timestamp '2026-01-01 10:00:00' "at", date '2026-01-01' dt,
            cast(row(31, 'x') as row(age int, id varchar)) request, array[1.5e0, 2e0] vector, 2.5 price""").fetchall()
        login = {"host": "127.0.0.1", "port": port, "login": "drift", "extra": {"timezone": "Asia/Kathmandu"}}
        yield {"conn_type": "trino", **login}, {"table": "memory.default.loans"}


@pytest.fixture(scope="module")
def lake():
    """The connection of an S3 stand-in, and its file system."""
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    extra = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}
    store = fsspec.filesystem("s3", key="key", secret="secret", endpoint_url=extra["endpoint_url"])
    store.call_s3("create_bucket", Bucket="lake")
    yield {"conn_type": "aws", "login": "key", "password": "secret", "extra": extra}, store
    server.stop()


@pytest.fixture(scope="module")
def delta(lake, frame):
    from deltalake import write_deltalake

    options = {"access_key_id": "key", "secret_access_key": "secret", "allow_http": "true", "region": "us-east-1"}
    options["endpoint_url"] = lake[0]["extra"]["endpoint_url"]
    for _ in range(2):
        rows = with_days(frame, "created_at")
        write_deltalake("s3://lake/delta", rows, partition_by=["dt"], mode="overwrite", storage_options=options)
    return lake[0], {"path": "s3://lake/delta"}


@pytest.fixture(scope="module")
def iceberg(lake, frame, tmp_path_factory):
    properties = {"s3.access-key-id": "key", "s3.secret-access-key": "secret", "s3.region": "us-east-1"}
    properties |= {"s3.endpoint": lake[0]["extra"]["endpoint_url"], "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    rows = with_days(frame, "created_at")
    table = iceberg_table(tmp_path_factory.mktemp("catalog"), "s3://lake/iceberg", rows, **properties)
    table.overwrite(rows)
    return {"conn_type": "generic", "extra": table.catalog.properties}, {"path": "iceberg://test/lake.rows"}


@pytest.fixture(scope="module")
def iceberg_metadata(lake, iceberg):
    return lake[0], {"path": "s3://lake/iceberg/metadata/*.metadata.json"}


@pytest.fixture(scope="module")
def parquet(lake, frame):
    for date, rows in frame.groupby(frame.created_at.dt.date):
        lake[1].pipe(f"lake/parquet/dt={date}/part.parquet", rows.to_parquet(index=False))
    lake[1].pipe("lake/parquet/dt=2020-01-01/part.parquet", b"archived")
    return lake[0], {"path": "s3://lake/parquet/", "partition": "dt"}


def history_of(project, name, source, **settings):
    project.monitor(f"{name}.yaml", source=source, segments=["region"], **settings)
    project.dag(f'drift_dag("{name}.yaml", default_args={{"retries": 0}})')
    assert project.run(SPAN | {"notify": True}, f"drift_{name}").state == "success"
    return pd.DataFrame(project.rows(name))


@pytest.fixture
def expected(project, frame, cache={}):  # noqa: B006
    if not cache:
        frame.to_parquet(project.folder / "loans.parquet")
        cache["rows"] = history_of(project, "plain", {"path": "loans.parquet"})
        assert {"ok", "alert"} <= set(cache["rows"].status)
    return cache["rows"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_table_gives_the_same_history(request, project, expected, kind):
    connection, source = request.getfixturevalue(kind)
    project.env |= {"AIRFLOW_CONN_DWH": json.dumps(connection), "AWS_EC2_METADATA_DISABLED": "true"}
    pd.testing.assert_frame_equal(history_of(project, kind, source | {"conn_id": "dwh"}), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_live_runs_on_a_sample_count_exactly_and_mistakes_are_final(request, tmp_path, connect, fetched, kind):
    connection, source = request.getfixturevalue(kind)
    connect(**connection)
    source = source | {"conn_id": "dwh"}
    reference = {"start": "2024-01-01", "end": "2024-01-29"}
    settings = {"timestamp": "created_at", "schedule": "weekly", "reference": reference}
    pipeline = Pipeline(tmp_path, source=source | {"sample": 1000}, segments=["region"], **settings)
    monday = (pd.Timestamp("2024-01-29") - pd.Timestamp("2026-03-02")).days
    for first in (monday, monday + 7):
        fetched.clear()
        pipeline.run(first, first + 6, catch_up=True)
    assert list(pipeline.frame(metric="row_count", segment="").value) == [5040, 5040]
    assert sum(fetched) == pytest.approx(1000, rel=0.2)

    for wrong, word in (
        ({"table": source["table"].replace("loans", "laons")}, "laons"),
        ({"where": "nothing_here > 1"}, "nothing_here"),
    ):
        with pytest.raises(ConfigError, match=word):
            values(source | wrong, days(1), timestamp="created_at")
    if "password" in connection:
        connect(**connection | {"password": "hunter 2"})
        with pytest.raises(ConfigError, match=r"authentication failed|Access denied") as caught:
            values(source)
        assert "hunter" not in str(caught.value)
    if "port" in connection:
        connect(**connection | {"port": free_port()})
        with pytest.raises(ConnectionError):
            values(source)


def test_trinos_own_types_and_its_protocol(trino, connect):
    connect(**trino[0])
    source = {"conn_id": "dwh", "table": "memory.default.logs", "partition": "dt"}
    expected = {"at": [moment(1, 10)], "request.age": [31], "request.id": ["x"], "vector": [[1.5, 2]], "price": [2.5]}
    assert values(source, days(1)) == expected
    monitor = Monitor(source=source, timestamp="at")
    rows = read(monitor, monitor.source, EnvironmentConnections(), days(3), watched=days(1, 2))
    assert not list(rows) and rows.version_of(days(1)) != rows.version_of(days(2))
    connect(**trino[0] | {"extra": {"protocol": "https"}})
    with pytest.raises(ConnectionError, match="SSL"):
        values(source)


def test_the_command_line_prints_only_its_own_output(duckdb, connect, tmp_path):
    connect(**duckdb[0])
    command = ["drift", "init", "loans", "--conn-id", "dwh", "--output", "-"]
    written = yaml.safe_load(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=tmp_path).stdout)
    assert written["source"] == {"conn_id": "dwh", "table": "loans", "partition": "dt"}


def test_lineage_and_metrics_are_emitted(postgres, frame, project, tmp_path):
    """Under a real scheduler, since listeners and metrics are set up when a task process starts."""
    project.monitor(source={"conn_id": "dwh", "table": "loans"})
    project.dag('drift_dag("loans.yaml", schedule=None, default_args={"retries": 0})')
    with socket.socket(type=socket.SOCK_DGRAM) as statsd:
        statsd.bind(("127.0.0.1", 0))
        transport = {"type": "file", "log_file_path": str(tmp_path / "events"), "append": True}
        env = {
            "AIRFLOW_CONN_DWH": json.dumps(postgres[0]),
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "60",
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^drift",
        }
        own = LocalAirflow(tmp_path / "home")
        own.env.update(env | project.env)
        own.dags_folder.mkdir(parents=True, exist_ok=True)
        for file in (project.file, project.folder / "loans.yaml"):
            (own.dags_folder / file.name).write_text(file.read_text())
        with own:
            run_id = own.trigger("drift_loans", {"start": "2024-02-10", "end": "2024-02-11"})
            assert own.wait_until(lambda: own.final_state("drift_loans", run_id), "the run", timeout=600) == "success"
        statsd.settimeout(1)
        stats = ""
        with pytest.raises(TimeoutError):
            while True:
                stats += statsd.recv(4096).decode() + "\n"
    assert re.search(r"drift.loans.drifting:[12]\|g", stats) and "airflow.drift.loans.compute_drift.duration:" in stats
    events = {(one["job"]["name"], one["eventType"]): one for one in read_lines(tmp_path / "events")}
    dataset = (f"postgres://127.0.0.1:{postgres[0]['port']}", "postgres.public.loans")
    [read], [checked] = (events[f"drift_loans.{task}", "COMPLETE"]["inputs"] for task in ("extract", "alert"))
    assert (read["namespace"], read["name"]) == (checked["namespace"], checked["name"]) == dataset
    counts, day = (
        checked["inputFacets"]["dataQualityMetrics"],
        frame[frame.created_at.dt.strftime("%F") == "2024-02-10"],
    )
    assert (counts["rowCount"], counts["columnMetrics"]["age"]["nullCount"]) == (720, day.age.isna().sum())
    failed = [one for one in checked["inputFacets"]["dataQualityAssertions"]["assertions"] if not one["success"]]
    assert {one.get("column") for one in failed} - {None} == {"amount"}
