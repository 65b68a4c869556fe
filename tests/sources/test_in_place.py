"""Large row groups stay in their files, and give what a copy would."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drift_tasks.sources import piece as piece_module
from drift_tasks.sources.files import parquet as parquet_module
from drift_tasks.sources.piece import StagingError
from drift_tasks.sources.staging import Staging
from tests.support.reading import days, moment, reading

N = 50_000


def rows(hours, seed=0):
    random, n = np.random.default_rng(seed), len(hours)
    times = np.datetime64("2026-01-01", "us") + np.asarray(hours).astype("timedelta64[h]")
    return pa.table(
        {
            "at": pa.array(times).cast(pa.timestamp("us", "UTC")),
            **{f"x{number}": pa.array(random.normal(size=n), mask=random.random(n) < 0.1) for number in range(10)},
            "count": random.integers(100, size=n),
            "region": pa.array(random.choice(["north", "south"], n), mask=random.random(n) < 0.1),
        }
    )


def one_day():
    return rows(np.arange(N) % 24)


def with_times(table, times):
    return table.set_column(0, "at", times)


def some_undated():
    table = one_day()
    return with_times(table, pa.array(table["at"].to_numpy(), table["at"].type, mask=np.arange(N) % 9 == 0))


def odd_types():
    table = one_day().append_column("tags", pa.array([[1]] * N)).append_column("nothing", pa.nulls(N))
    return table.append_column("view", pa.array(map(str, range(N)), pa.string_view()))


def other_columns():
    table = rows(np.zeros(N), 1).drop_columns("x1").rename_columns({"x2": "X2"})
    return table.set_column(table.schema.get_field_index("count"), "count", pa.array(np.linspace(0, 1, N)))


FILES = {
    "one day": lambda: {"a": one_day()},
    "days in order": lambda: {"a": rows(np.arange(4 * N) * 48 // (4 * N))},
    "a few rows of another day": lambda: {"a": rows(np.arange(N) % 30 - 6)},
    "some rows without a time": lambda: {"a": some_undated()},
    "times as text": lambda: {"a": with_times(one_day(), pa.array(["2026-01-01 08:00"] * N))},
    "the time in the folder's name": lambda: {"at=2026-01-01/shop=7/a": one_day().drop_columns("at")},
    "lists, views and nulls": lambda: {"a": odd_types()},
    "files that differ": lambda: {"a": one_day(), "b": rows([1, 2]), "c": other_columns()},
}


def write(folder, files):
    for name, table in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=25_000)
    return folder


def size(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def spelled_out(table):
    """Dictionaries may list their values in any order."""
    return pa.table({name: plain(table[name]) for name in table.column_names})


def plain(column):
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


@pytest.mark.parametrize("files", FILES)
def test_it_gives_what_a_copy_does(tmp_path, monkeypatch, files):
    monkeypatch.setattr(piece_module, "_PART_BYTES", 400_000)
    source = write(tmp_path / "source", FILES[files]())
    windows = {"1": days(1), "2": days(2), "both": days(1, 2)}
    stagings, readings, counts = [], [], []
    for folder, in_place in {"copied": False, "left": True}.items():
        stagings.append(Staging(str(tmp_path / folder)))
        readings.append(reading(source, days(1, 2)))
        counts.append(stagings[-1].write(readings[-1], windows, in_place))
    assert size(tmp_path / "left") < size(tmp_path / "copied") / 3
    assert counts[0] == counts[1]
    assert readings[0].notes == readings[1].notes
    for name in windows:
        copied, left = (staging.open(name, spelled=["X0"]) for staging in stagings)
        assert left.schema == copied.schema
        names = copied.schema.names
        assert all(plain(left.column(column)).equals(plain(copied.column(column))) for column in names)
        for some in (names, names[:1], names[::-2]):
            assert list(map(spelled_out, left.parts(some))) == list(map(spelled_out, copied.parts(some)))


@pytest.mark.parametrize(
    ("hours", "windows"),
    [(np.arange(N) % 48, [1, 2]), (np.arange(N) % 72, [1]), (np.zeros(10_000), [1])],
    ids=["two windows share it", "most of it is not wanted", "it is small"],
)
def test_a_row_group_is_copied_if(staging, tmp_path, hours, windows):
    table = rows(hours)
    source = write(tmp_path / "source", {"a": table})
    staging.write(reading(source, days(1, windows[-1])), {str(day): days(day) for day in windows}, in_place=True)
    (source / "a.parquet").unlink()
    assert staging.open("1").column("x0").equals(table.filter(hours < 24)["x0"])


def overwrite_unnoticeably(file):
    status, content = file.stat(), bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [lambda file: pq.write_table(pa.table({"at": [moment(1)]}), file), overwrite_unnoticeably, os.unlink],
    ids=["replaced", "same size and time", "deleted"],
)
@pytest.mark.parametrize("parts_before", [0, 1], ids=["before", "while it is read"])
def test_a_file_that_changes_discards_the_piece(staging, tmp_path, monkeypatch, change, parts_before):
    monkeypatch.setattr(piece_module, "_PART_BYTES", 1)
    source = write(tmp_path / "source", {"a": one_day()})
    staging.write(reading(source, days(1)), {"day": days(1)}, in_place=True)
    parts = staging.open("day").parts(["x0"])
    for _ in range(parts_before):
        next(parts)
    change(source / "a.parquet")
    with pytest.raises(StagingError, match=r"a\.parquet, which cannot be read as before"):
        next(parts)
    assert not staging.has("day")


def test_an_object_store_gets_copies(tmp_path):
    table = one_day()
    source = write(tmp_path / "source", {"a": table})
    staging = Staging(f"memory://{tmp_path.name}")
    staging.write(reading(source, days(1)), {"day": days(1)}, in_place=True)
    (source / "a.parquet").unlink()
    assert staging.open("day").column("x0").equals(table["x0"])
    staging.remove()


def test_a_wide_file_read_in_bands_gives_the_same_rows(tmp_path, monkeypatch):
    source = write(tmp_path / "source", {"wide.parquet": one_day()})
    stagings = [Staging(str(tmp_path / folder)) for folder in ("whole", "bands")]
    stagings[0].write(reading(source, days(1)), {"1": days(1)}, False)
    monkeypatch.setattr(parquet_module, "_COLUMNS_AT_ONCE", 6)
    monkeypatch.setattr(parquet_module, "_LARGE_GROUP_BYTES", 0)
    stagings[1].write(reading(source, days(1)), {"1": days(1)}, True)
    whole, bands = (staging.open("1") for staging in stagings)
    assert bands.num_rows == N
    assert all(plain(bands.column(name)).equals(plain(whole.column(name))) for name in whole.schema.names)
