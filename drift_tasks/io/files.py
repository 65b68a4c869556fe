"""Finds the files of a source, and reads them in the order of their names."""

import glob
import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_text
from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.io.columns import respell
from drift_tasks.io.connections import Connections
from drift_tasks.io.parquet import read_parquet
from drift_tasks.io.row_groups import InPlace
from drift_tasks.io.selection import Selection
from drift_tasks.io.stores import open_store, shown
from drift_tasks.io.text_files import read_text
from drift_tasks.io.text_types import partition_value

_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
_CALENDAR_KEYS = {"year", "month", "week", "day", "hour", "date", "dt", "ds"}


def read_files(
    source: Source, connections: Connections, selection: Selection
) -> Generator[pa.RecordBatch | InPlace, None, None]:
    options = connections.storage_options(source.conn_id) if source.conn_id else None
    store, pattern = open_store(source.location, options)
    try:
        root, paths = _find(store, pattern, source)
        for path in paths:
            yield from _read_file(store, path, path.removeprefix(root).lstrip("/"), source, selection)
    except PermissionError as error:
        raise ConfigError(f"{shown(source.location)} may not be read: {shown(str(error))}") from None


def _find(store: fsspec.AbstractFileSystem, pattern: str, source: Source) -> tuple[str, list[str]]:
    """The folder that the files are under, and the files."""
    if store.isfile(pattern):
        return pattern.rpartition("/")[0], [pattern]
    is_folder = not glob.has_magic(source.path or "") or store.isdir(pattern)
    root = pattern if is_folder else _fixed_part(store, pattern)
    matches = {root: {"type": "directory"}}
    if not is_folder:
        matches = store.glob(glob.escape(root) + pattern.removeprefix(root), detail=True)
    sizes = {}
    for path, details in matches.items():
        inside = store.find(path, detail=True) if details["type"] == "directory" else {path: details}
        found = {name: entry["size"] for name, entry in inside.items() if not _is_hidden(name.removeprefix(root))}
        sizes.update({name: size for name, size in found.items() if _format_of(name)} or found)
    paths = [path for path, size in sizes.items() if size]
    if not paths:
        raise DataError(f"no file with data matches {shown(source.location)}")
    return root, sorted(paths, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))


def _fixed_part(store: fsspec.AbstractFileSystem, pattern: str) -> str:
    """The folder before the first wildcard. One that exists may have brackets in its name."""
    parts = pattern.split("/")
    for depth in range(1, len(parts)):
        if glob.has_magic(parts[depth - 1]) and not store.isdir("/".join(parts[:depth])):
            return "/".join(parts[: depth - 1])
    return "/".join(parts[:-1])


def _is_hidden(path: str) -> bool:
    """Such as _SUCCESS, .part-0.crc and Spark's _temporary/."""
    return any(part.startswith(("_", ".")) and "=" not in part for part in path.split("/"))


def _format_of(path: str) -> str | None:
    return _FORMATS.get(PurePosixPath(re.sub(r"\.(gz|bz2|zst)$", "", path.lower())).suffix)


def _read_file(
    store: fsspec.AbstractFileSystem, path: str, name: str, source: Source, selection: Selection
) -> Iterator[pa.RecordBatch | InPlace]:
    format = source.format or _format_of(path) or ("parquet" if store.cat_file(path, 0, 4) == b"PAR1" else "csv")
    partitions = _partitions(name, selection)
    name = shown(path) if "://" in path else name
    try:
        if format == "parquet":
            local = isinstance(store, LocalFileSystem)
            with pa.OSFile(path) if local else store.open(path, cache_type="none") as file:
                yield from read_parquet(file, path, name, partitions, selection)
        else:
            with _on_disk(store, path) as local_path:
                yield from read_text(local_path, name, format, source, partitions, selection)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        # Arrow reports damaged content as a bare OSError. Those of the system or of a store are worth a retry.
        if isinstance(error, OSError) and (type(error) is not OSError or error.errno or error.__cause__):
            raise
        raise DataError(f"{name} cannot be read as {format}: {str(error)[:300]!r}") from None


def _partitions(name: str, selection: Selection) -> dict[str, pa.Array]:
    """The columns in Hive's key=value folder names, each as an array of one value."""
    pairs = dict(unquote(part).split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    named = respell(pairs, selection.expected)
    exact = respell(pairs, [*selection.keys, *filter(None, [selection.timestamp])])
    columns = {}
    for key, value in pairs.items():
        if key in named or key.lower() not in _CALENDAR_KEYS:  # the date as a feature would drift every day
            text = as_text([value]) if value not in ("", "__HIVE_DEFAULT_PARTITION__") else pa.nulls(1, pa.string())
            columns[key] = text if key in exact else partition_value(text)
    return columns


@contextmanager
def _on_disk(store: fsspec.AbstractFileSystem, path: str) -> Iterator[str]:
    """Text is read more than once, so a remote file is fetched first."""
    if isinstance(store, LocalFileSystem):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="drift-") as folder:
        copy = str(Path(folder, "copy" + PurePosixPath(path.partition("?")[0]).suffix))
        store.get_file(path, copy)
        yield copy
