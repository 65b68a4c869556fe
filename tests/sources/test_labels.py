import tempfile
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.errors import DataError
from drift_tasks.sources.connections import EnvironmentConnections
from drift_tasks.sources.labels import stage_labels, with_labels
from drift_tasks.sources.sources import read
from drift_tasks.sources.staging import Staging
from tests.support.reading import days, execute, moment

WINDOWS = {"1": days(1), "2": days(2), "empty": days(3)}


class Joined:
    def __init__(self, folder, rows, labels, **options):
        pq.write_table(pa.table({"at": [moment(1)] * len(next(iter(rows.values()))), **rows}), folder / "rows.parquet")
        if isinstance(labels, str):
            (folder / "labels").write_text(labels)
        elif labels:
            pq.write_table(pa.table(labels), folder / "labels", row_group_size=10)
        self.monitor = Monitor(
            source={"path": str(folder / "rows.parquet")},
            timestamp="at",
            target="y",
            labels={"source": {"path": str(folder / "labels")}, "key": "id", **options},
        )
        self.staging = Staging(str(folder / "staging"))
        self.staging.write(read(self.monitor, self.monitor.source, EnvironmentConnections()), WINDOWS)
        self.notes = stage_labels(self.monitor, EnvironmentConnections(), self.staging, list(WINDOWS))

    def dataset(self, as_of=None):
        return with_labels(self.monitor, self.staging, *WINDOWS, as_of=as_of)

    def targets(self, as_of=None):
        return [value for array in self.dataset(as_of).arrays("y") for value in array.to_pylist()]


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(1, 2), st.none() | st.integers(0, 5)), min_size=1, max_size=8),
    st.lists(st.tuples(st.none() | st.integers(0, 5), st.none() | st.integers(1, 4)), min_size=1, max_size=12),
)
def test_each_row_gets_its_latest_known_label(rows, labels):
    rows.sort(key=lambda row: row[0])
    with tempfile.TemporaryDirectory() as folder:
        joined = Joined(
            Path(folder),
            {"at": [moment(day) for day, _ in rows], "id": [key for _, key in rows]},
            {
                "id": [key for key, _ in labels],
                "seen": [day and moment(day) for _, day in labels],
                "y": list(range(len(labels))),
            },
            timestamp="seen",
        )
        for limit in (None, 1, 3):
            latest = {}
            for target, (key, day) in sorted(enumerate(labels), key=lambda label: label[1][1] or 0):
                if key is not None and (day or 0) < (limit or 9):
                    latest[key] = target
            assert joined.targets(limit and moment(limit)) == [latest.get(key) for _, key in rows]


def test_without_a_timestamp_the_last_label_wins_and_a_blank_is_none(tmp_path):
    joined = Joined(tmp_path, {"id": [1, 2, 3], "x": [4, 5, 6], "y": [0, 0, 0]}, "ID;Y\n2;no\n1;no\n2;yes\n1;\n")
    dataset = joined.dataset(moment(1))
    assert isinstance(dataset, Dataset)
    assert dataset.schema.names == ["at", "id", "x", "y"]
    assert [part.to_pydict() for part in dataset.parts(["y", "x"])] == [{"y": ["no", "yes", None], "x": [4, 5, 6]}]
    assert [part.to_pydict() for part in dataset.parts(["y"])] == [{"y": ["no", "yes", None]}]


UUID = uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("keys", "spelled"),
    [
        ([7.0, 8.0], "7"),
        ([7, 8], "7.0"),
        ([Decimal("7.00"), Decimal(8)], "7"),
        (["007", "7"], "007"),
        ([2**62 + 1, 2**62], str(2**62 + 1)),
        (pa.array([UUID.bytes, bytes(16)], pa.uuid()), str(UUID)),
    ],
)
def test_keys_match_across_types(tmp_path, keys, spelled):
    assert Joined(tmp_path, {"id": keys}, f"id,y\n{spelled},1\n").targets() == [1, None]


def test_a_key_of_several_columns_may_hold_the_timestamp(tmp_path):
    rows = {"at": [moment(1), moment(1), moment(2)], "shop": ["a", "b", "a"]}
    joined = Joined(tmp_path, rows, "shop,at,y\na,2026-01-02,5\nb,2026-01-01,6\n", key=["shop", "at"])
    assert joined.targets() == [None, 6, 5]


def test_labels_far_from_the_keys_are_not_read(tmp_path, db_url, fetched):
    rows, labels = {"id": [41, 49, 50]}, {"id": range(100), "y": range(100, 200)}
    assert Joined(tmp_path, rows, labels).targets() == [141, 149, 150]
    assert sum(fetched) == 3 + 20
    fetched.clear()
    listed = ", ".join(f"({key}, {key + 100})" for key in range(100))
    execute(db_url, f"create table t (id numeric, y int); insert into t values {listed}")
    assert Joined(tmp_path, rows, None, source={"url": db_url, "table": "t"}).targets() == [141, 149, 150]
    assert sum(fetched) == 3 + 10


def test_labels_that_cannot_be_used_are_reported(tmp_path):
    assert "No label has the id" in Joined(tmp_path, {"id": [1]}, "id,y\n2,1\n").notes[0]
    assert "lack the key id" in Joined(tmp_path, {"other": [1]}, "id,y\n2,1\n").notes[0]
    assert Joined(tmp_path, {"id": [1]}, "id,y\n").targets() == [None]
    with pytest.raises(DataError, match="labels has no column 'y'"):
        Joined(tmp_path, {"id": [1]}, "id,label\n1,1\n")
    assert all(path.is_file() for path in (tmp_path / "staging").iterdir())
