"""Delta and Iceberg tables give the rows that their logs say they have."""

import json
import shutil
from unittest import mock

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pyiceberg.catalog
import pytest

from drift_tasks import ConfigError
from drift_tasks.config import Window
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.files import lakes
from drift_tasks.sources.sources import read
from tests.support.lakes import iceberg_table, with_days
from tests.support.pipeline import Pipeline, day, loans, on_days
from tests.support.reading import values

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


@pytest.fixture(autouse=True)
def catalog(tmp_path, monkeypatch):
    """In PyIceberg's own configuration, which it reads at its import."""
    known = {"test": {"uri": f"sqlite:///{tmp_path}/catalog.db"}}
    monkeypatch.setattr(pyiceberg.catalog._ENV_CONFIG, "config", {"catalog": known})


class Delta:
    def __init__(self, folder, rows, **options):
        self.path = str(folder / "table")
        deltalake.write_deltalake(self.path, rows, partition_by=["dt"], **options)

    def overwrite(self, rows):
        deltalake.write_deltalake(self.path, rows, mode="overwrite")
        deltalake.DeltaTable(self.path).optimize.compact()

    def delete(self, condition):
        deltalake.DeltaTable(self.path).delete(condition)


class Iceberg:
    def __init__(self, folder, rows):
        self.path = "iceberg://test/lake.rows"
        self.table = table = iceberg_table(folder, folder / "table", rows)
        self.overwrite, self.delete = table.overwrite, table.delete


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_only_the_current_rows_of_the_window_are_read(tmp_path, kind):
    frame = loans(0, 3)
    rows = with_days(frame, "at").append_column("request", pa.array([{"n": int(n)} for n in frame.id]))
    table = kind(tmp_path, rows)
    table.overwrite(rows)
    table.delete("id < 100")
    for file in (tmp_path / "table").rglob("dt=2026-03-02/*.parquet"):
        file.write_text("archived")
    expected = frame[on_days(frame, 1) & (frame.id >= 100) & (frame.region == "north")]
    for options in ({}, {"partition": "dt"}):
        result = values({"path": table.path, "where": "region = 'north'", **options}, Window(day(1), day(2)))
        assert sorted(result["id"]) == sorted(result["request.n"]) == list(expected.id)
        assert "dt" not in result
    times = values(table.path, Window(day(1), day(3)))["at"]
    assert [time.day for time in times] == sorted(frame["at"].dt.day[on_days(frame, 1, 2) & (frame.id >= 100)])


@pytest.mark.parametrize("kind", [Delta, Iceberg])
@pytest.mark.parametrize("timestamp", ["at", "dt", "seconds"])
def test_a_change_shows_in_the_version_of_its_own_window(tmp_path, kind, timestamp):
    frame = loans(0, 3)
    rows = with_days(frame, "at")
    table = kind(tmp_path, rows.append_column("seconds", pc.divide(rows["at"].cast(pa.int64()), 10**6)))
    monitor = Pipeline(tmp_path, source={"path": table.path}, timestamp=timestamp).monitor

    def versions():
        nothing, watched = Window(day(3), day(3)), Window(day(0), day(3))
        reading = read(monitor, monitor.source, EnvironmentConnections(), nothing, ["amount"], watched=watched)
        assert not list(reading)
        return [reading.version_of(Window(day(number), day(number + 1))) for number in range(3)]

    before = versions()
    table.delete(f"id = {frame.id[on_days(frame, 1)].min()}")
    assert [old != new for old, new in zip(before, versions(), strict=True)] == [False, True, False]


def test_a_failed_commit_to_iceberg_is_not_read(tmp_path):
    rows = with_days(loans(0, 1), "at")
    iceberg, folder = Iceberg(tmp_path, rows), tmp_path / "table"
    committed, catalog = iceberg.table.metadata_location, iceberg.table.catalog
    write = catalog._write_metadata

    def write_and_fail(*given, **more):
        write(*given, **more)
        raise ConnectionError

    with mock.patch.object(catalog, "_write_metadata", write_and_fail), pytest.raises(ConnectionError):
        iceberg.table.append(rows)
    assert len(values(iceberg.path)["id"]) == len(values(committed)["id"]) == len(rows)
    with pytest.raises(ConfigError, match=r"only its catalog knows.*Give iceberg://CATALOG/NAMESPACE\.TABLE"):
        values(folder)
    assert len(values(folder / "metadata/*.metadata.json")["id"]) == 2 * len(rows)
    rival = shutil.copy(committed, folder / "metadata/00003-12345678-1234.metadata.json")
    with pytest.raises(OSError, match="two writers have left version 3"):
        values(folder / "metadata/*.metadata.json")
    rival.unlink()

    # As Hadoop's writer names them: the failed one was never renamed.
    *files, failed = sorted(folder.glob("metadata/*.metadata.json"))
    for version, file in enumerate(files, 8):
        shutil.move(file, file.with_name(f"v{version}.metadata.json"))
    shutil.move(failed, failed.with_name("12345678-1234-1234-1234-123456789012.metadata.json"))
    assert len(values(folder)["id"]) == len(rows)


@pytest.mark.parametrize(
    ("path", "connection", "words"),
    [
        ("iceberg://test/lake.rwos", {}, "does not exist: lake.rwos"),
        ("iceberg://lake.rows", {}, "as iceberg://CATALOG/NAMESPACE.TABLE"),
        ("iceberg://prod/lake.rows", {}, "PYICEBERG_CATALOG__PROD__URI"),
        ("iceberg://test/lake.rows", {"conn_type": "aws", "password": "hunter2"}, "describes no Iceberg catalog"),
        (
            "iceberg://prod/lake.rows",
            {"conn_type": "generic", "extra": {"uri": "odd://me:hunter2@localhost"}},
            "odd://",
        ),
    ],
)
def test_a_mistake_about_a_catalog_is_final_and_shows_no_secret(tmp_path, monkeypatch, path, connection, words):
    Iceberg(tmp_path, with_days(loans(0, 0), "at"))
    monkeypatch.setenv("AIRFLOW_CONN_CATALOG", json.dumps(connection))
    with pytest.raises(ConfigError, match=words) as caught:
        values({"path": path, "conn_id": "catalog" if connection else None})
    assert "hunter2" not in str(caught.value)


def test_a_delta_table_may_have_deletion_vectors(tmp_path):
    table = Delta(tmp_path, with_days(loans(-14, 2), "at"), configuration={"delta.enableDeletionVectors": "true"})
    pipeline = Pipeline(tmp_path, source={"path": table.path})
    pipeline.live(0)
    assert list(pipeline.frame(metric="row_count").value) == [200]


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    monkeypatch.setattr(lakes, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="Install the extra 'delta'"):
        values(tmp_path)
