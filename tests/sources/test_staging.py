import errno
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drift_tasks.engine.chunks.dataset import Dataset
from drift_tasks.errors import DriftError, UnfinishedFileError
from drift_tasks.sources import columns, writer
from drift_tasks.sources.piece import StagingError
from tests.support.reading import days, moment, reading


@pytest.fixture
def rows():
    """Five days in no order, of which the fourth is empty."""
    random = np.random.default_rng(0)
    hours = random.choice([*range(72), *range(96, 120)], 9000)
    return pa.table(
        {
            "at": [moment(1, int(hour)) for hour in hours],
            "amount": pa.array(random.normal(size=9000), mask=random.random(9000) < 0.1),
            "region": random.choice(["north", "south", "east"], 9000),
        }
    )


@pytest.fixture
def source(tmp_path, rows):
    pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=700)
    return tmp_path / "rows.parquet"


def content(piece):
    return {name: piece.column(name).to_pylist() for name in piece.schema.names}


def test_a_range_stages_what_each_day_would(staging, source, rows, monkeypatch):
    monkeypatch.setattr(writer, "_BUFFER_BYTES", 50_000)
    monkeypatch.setattr(columns, "_BATCH_CELLS", 1)
    windows = {f"day/{day}": days(day) for day in range(1, 6)} | {"overlap": days(2, 3)}
    counts = staging.write(reading(source, days(1, 5), rows.column_names), windows)
    for name, window in windows.items():
        staging.write(reading(source, window, rows.column_names), {"alone": window})
        piece, alone = staging.open(name), staging.open("alone")
        expected = rows.filter([window.start <= at < window.end for at in rows["at"].to_pylist()])
        assert isinstance(piece, Dataset)
        assert counts[name] == piece.num_rows == expected.num_rows
        assert content(piece) == expected.to_pydict()
        assert piece.schema == alone.schema
        parts = [part["amount"].to_pylist() for part in piece.parts(["amount"])]
        assert parts == [part["amount"].to_pylist() for part in alone.parts(["amount"])]
        assert [value for part in parts for value in part] == expected["amount"].to_pylist()
    assert counts["day/4"] == 0


def test_coded_text_keeps_its_values_in_pieces_of_any_size(staging, tmp_path):
    cities = [f"city {number % 50}" if number % 7 else None for number in range(30_000)]
    times = [moment(1)] * 29_990 + [moment(2)] * 10
    pq.write_table(pa.table({"at": times, "city": cities}), tmp_path / "1.parquet", row_group_size=11_000)
    pq.write_table(pa.table({"at": [moment(3)], "city": ["plain"]}), tmp_path / "2.parquet")
    staging.write(reading(tmp_path / "*.parquet"), {"most": days(1), "few": days(2), "all": None})
    assert content(staging.open("most", "few"))["city"] == cities
    assert len(staging.open("few").column("city").chunk(0).dictionary) <= 10
    assert content(staging.open("all"))["city"] == [*cities, "plain"]


def test_pieces_open_as_one_and_on_threads(staging, source):
    staging.write(reading(source), {"a": days(1), "none": days(4), "b": days(2)})
    both = staging.open("a", "none", "b", spelled=["Amount"])
    expected = content(staging.open("a"))["amount"] + content(staging.open("b"))["amount"]
    with ThreadPoolExecutor(4) as pool:
        assert all(column.to_pylist() == expected for column in pool.map(both.column, ["Amount"] * 8))


def test_a_change_of_schema_stays_in_its_window(staging, tmp_path):
    versions = [{"x": [1], "gone": [1]}, {"x": [1.5]}, {"x": ["high"], "new": [True]}]
    for day, version in enumerate(versions, 1):
        pq.write_table(pa.table({"at": [moment(day)], **version}), tmp_path / f"{day}.parquet")
    staging.write(reading(tmp_path / "*.parquet"), {"1": days(1), "2": days(2), "1-2": days(1, 2), "all": None})
    assert staging.open("1").schema.field("x").type == pa.int64()
    assert staging.open("2").schema.names == ["at", "x"]
    assert content(staging.open("1-2")) == {"at": [moment(1), moment(2)], "x": [1.0, 1.5], "gone": [1, None]}
    assert content(staging.open("all"))["x"] == ["1", "1.5", "high"]


@pytest.mark.parametrize(("zone", "metadata"), [(None, None), ("Asia/Tokyo", {b"stored": b"instants"})])
def test_the_schema_tells_whether_the_source_has_instants(staging, tmp_path, zone, metadata):
    pq.write_table(pa.table({"at": pa.array([moment(1)], pa.timestamp("ms", zone))}), tmp_path / "a.parquet")
    staging.write(reading(tmp_path / "a.parquet"), {"day": days(1)})
    assert staging.open("day").schema.field("at").metadata == metadata


DAMAGE = {
    "flipped bit": lambda file: file.write_bytes(bytes(b ^ (i == 300) for i, b in enumerate(file.read_bytes()))),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
}


@pytest.mark.parametrize("pattern", ["*.data", "day"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_noticed_and_the_piece_discarded(staging, source, tmp_path, pattern, damage):
    staging.write(reading(source), {"day": days(1)})
    [file] = (tmp_path / "staging").glob(pattern)
    DAMAGE[damage](file)
    with pytest.raises(StagingError) as caught:
        content(staging.open("day"))
    assert not isinstance(caught.value, DriftError)
    assert not staging.has("day")


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(("size", "window"), [(10_000, days(1, 5)), (100, days(4))], ids=["in data", "in index"])
def test_a_write_that_runs_out_of_room_leaves_nothing(staging, source, tmp_path, size, window):
    with pytest.raises(OSError) as caught, files_of_at_most(size):
        staging.write(reading(source), {"day": window})
    assert caught.value.errno == errno.EFBIG
    assert list((tmp_path / "staging").iterdir()) == []


def test_a_source_that_fails_midway_leaves_nothing(staging, source, tmp_path):
    (tmp_path / "torn.parquet").write_bytes(source.read_bytes()[:-20])
    with pytest.raises(UnfinishedFileError, match=r"torn\.parquet ends too early"):
        staging.write(reading(tmp_path / "*.parquet"), {"day": days(1)})
    assert list((tmp_path / "staging").iterdir()) == []


def test_bytes_and_removal(staging, tmp_path):
    staging.put("../share", b"results")
    assert staging.get("../share") == b"results"
    staging.remove()
    staging.remove()
    assert list(tmp_path.iterdir()) == []


def test_pandas_is_not_imported(source, tmp_path):
    (tmp_path / "rows.csv").write_text("at;x;y\n2026-01-01;1,5;a\n2026-01-02;;b\n")
    script = f"""
import sys
from drift_tasks.sources.staging import Staging
from tests.support.reading import days, reading
staging = Staging({str(tmp_path / "staging")!r})
staging.write(reading({str(tmp_path / "rows.*")!r}, days(1, 2)), {{"a": days(1), "b": days(2)}})
assert list(staging.open("a").parts(["x", "amount", "region"]))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
