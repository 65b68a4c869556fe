import uuid

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto import server as moto_server

from drift_airflow.local.processes import free_port
from drift_tasks.config import Monitor
from drift_tasks.errors import ConfigError, DataError, DriftError
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.piece import StagingError
from drift_tasks.sources.sources import read
from drift_tasks.sources.staging import Staging
from tests.support.reading import days, moment, reading, values


@pytest.fixture(scope="module")
def endpoint():
    port = free_port()
    server = moto_server.ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture
def options(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", f"aws://key:se%2Fcret@?endpoint_url={endpoint}&region_name=us-east-1")
    found = EnvironmentConnections().storage_options("lake")
    assert (found["key"], found["secret"], found["endpoint_url"]) == ("key", "se/cret", endpoint)
    return found


@pytest.fixture
def store(options):
    return fsspec.filesystem("s3", **options, use_listings_cache=False)


@pytest.fixture
def bucket(store):
    name = uuid.uuid4().hex
    store.call_s3("create_bucket", Bucket=name)
    with store.open(f"{name}/rows/shop=a/1.parquet", "wb") as file:
        pq.write_table(pa.table({"at": [moment(1), moment(2)], "x": [1.0, 2.0]}), file)
    return name


def test_files_of_each_format_and_those_that_came_since(store, bucket):
    source = {"path": f"s3://{bucket}/rows/", "conn_id": "lake"}
    assert values(source, days(2)) == {"at": [moment(2)], "x": [2], "shop": ["a"]}
    store.pipe(f"{bucket}/rows/shop=b/2.csv", b"at;x\n2026-01-02;2,5\n")
    store.pipe(f"{bucket}/rows/shop=c/3.jsonl", b'{"at": "2026-01-02", "x": 3}\n')
    for path in ("rows", "rows/*/*"):
        result = values(source | {"path": f"s3://{bucket}/{path}"}, days(2))
        assert (result["x"], result["shop"]) == ([2, 2.5, 3], ["a", "b", "c"])
    with pytest.raises(DataError, match="no file with data matches s3://"):
        values(source | {"path": f"s3://{bucket}/other/*.csv"})


@pytest.mark.parametrize("kept", [0, 400, None])
def test_staging_notices_damage_and_leaves_nothing(store, bucket, options, kept):
    rows = reading({"path": f"s3://{bucket}/rows", "conn_id": "lake"})
    Staging(f"s3://{bucket}/run", options).write(rows, {"1": days(1), "2": days(2)})
    staging = Staging(f"s3://{bucket}/run", options)
    assert staging.open("1", "2").column("x").to_pylist() == [1, 2]
    [data] = store.glob(f"{bucket}/run/*.data")
    if kept is None:
        store.rm_file(data)
    else:
        store.pipe_file(data, store.cat_file(data)[:kept])
    with pytest.raises(StagingError):
        staging.open("1").column("x")
    assert (staging.has("1"), staging.has("2")) == (False, True)
    staging.remove()
    staging.remove()
    assert store.find(f"{bucket}/run") == []


def test_a_missing_bucket_is_final(bucket, options):
    with pytest.raises(ConfigError, match="nothing can be staged in absent/run"):
        Staging("s3://absent/run", options).write(reading({"path": f"s3://{bucket}", "conn_id": "lake"}), {"1": None})


def test_a_store_that_is_down_is_worth_a_retry(options):
    class Down:
        def storage_options(self, conn_id):
            once = {"retries": {"total_max_attempts": 1}}
            return options | {"endpoint_url": f"http://127.0.0.1:{free_port()}", "config_kwargs": once}

    monitor = Monitor(source={"path": "s3://bucket/rows/*.parquet", "conn_id": "lake"})
    with pytest.raises(Exception, match="Could not connect") as caught:
        read(monitor, monitor.source, Down()).to_table()
    assert not isinstance(caught.value, DriftError)


def test_a_day_takes_a_few_requests_however_many_partitions_there_are(store, bucket, monkeypatch):
    store.pipe({f"{bucket}/days/dt={moment(-number):%Y-%m-%d}/a.parquet": b"archived" for number in range(30)})
    with store.open(f"{bucket}/days/dt=2026-01-02/a.parquet", "wb") as file:
        pq.write_table(pa.table({"at": [moment(2)], "x": [1]}), file)
    requests, call = [], type(store)._call_s3
    monkeypatch.setattr(type(store), "_call_s3", lambda *given, **more: requests.append(more) or call(*given, **more))
    assert values({"path": f"s3://{bucket}/days", "conn_id": "lake", "partition": "dt"}, days(2))["x"] == [1]
    assert 0 < len(requests) < 20 and "dt=2025" not in str(requests)
