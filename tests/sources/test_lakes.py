"""Delta and Iceberg tables give the rows that their logs say they have."""

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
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
        self.path = str(folder / "table")
        table = iceberg_table(folder, self.path, rows)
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
