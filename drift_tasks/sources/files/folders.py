"""Finds the files of a source, and reads them in the order of their names."""

import glob
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_text
from drift_tasks.config.monitor import short_hash
from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DataError, DriftError, UnfinishedFileError
from drift_tasks.scratch import scratch_folder
from drift_tasks.sources.columns import respell
from drift_tasks.sources.files.parquet import read_parquet
from drift_tasks.sources.files.row_groups import InPlace
from drift_tasks.sources.files.text_files import read_text
from drift_tasks.sources.files.text_types import partition_value
from drift_tasks.sources.selection import Selection
from drift_tasks.sources.stores import open_store, secrets_in, shown

_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
_CALENDAR_KEYS = {"year", "month", "week", "day", "hour", "date", "dt", "ds"}


# What the stores call the details that change when a file is written again.
_VERSION_DETAILS = ("size", "mtime", "created", "ETag", "etag", "LastModified", "last_modified", "updated")
# Their folders keep the files of deleted and rewritten rows, which only their logs tell from the others.
_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}

Listing = dict[str, dict[str, Any]]
"""Each file's details, by its path."""


def read_files(
    source: Source, options: dict[str, Any] | None, selection: Selection
) -> Generator[pa.RecordBatch | InPlace, None, None]:
    store, pattern = open_store(source.location, options)
    try:
        root, files = _find(store, pattern, source)
        for path, details in files.items():
            name = shown(path).removeprefix(root).lstrip("/")
            selection.holds_instants = False
            yield from _read_file(store, path, name, source, selection)
            selection.trace(short_hash([name, *map(details.get, _VERSION_DETAILS)]))
    except PermissionError as error:
        raise ConfigError(f"{shown(source.location)} may not be read: {shown(str(error))}") from None
    except Exception as error:
        if not (secrets := secrets_in(source.location)):
            raise
        # Any error in the chain may quote the URL.
        words = reduce(lambda text, secret: text.replace(secret, "***"), secrets, str(error))
        raise (
            type(error)(words) if isinstance(error, DriftError) else OSError(f"{type(error).__name__}: {words}")
        ) from None


def _find(store: fsspec.AbstractFileSystem, pattern: str, source: Source) -> tuple[str, Listing]:
    """The folder that the files are under, and the files in order."""
    is_signed = "://" in pattern and "=" in pattern.partition("?")[2]  # its ? is no wildcard
    if store.isfile(pattern):
        return shown(pattern).rpartition("/")[0], {pattern: store.info(pattern)}
    if is_signed:
        raise ConnectionError(f"{shown(source.location)} cannot be fetched. Has its signature expired?")
    is_folder = not glob.has_magic(source.path or "") or store.isdir(pattern)
    root = pattern if is_folder else _fixed_part(store, pattern)
    matches = {root: {"type": "directory"}}
    if not is_folder:
        matches = store.glob(glob.escape(root) + pattern.removeprefix(root), detail=True)
    files: Listing = {}
    for path, details in matches.items():
        inside = store.find(path, detail=True) if details["type"] == "directory" else {path: details}
        found = {name: entry for name, entry in inside.items() if not _is_hidden(name.removeprefix(root))}
        files |= {name: entry for name, entry in found.items() if _format_of(name)} or found
    paths = [path for path, details in files.items() if details["size"]]
    if not paths:
        raise DataError(f"no file with data matches {shown(source.location)}")
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))
    _refuse_table_formats(store, root, [path for path in paths if _format_of(path) == "parquet"])
    return root, {path: files[path] for path in paths}


def _refuse_table_formats(store: fsspec.AbstractFileSystem, root: str, paths: list[str]) -> None:
    """A table's folder is above its partitions, Iceberg's data/ and Delta's random prefixes. A few files tell."""
    some = paths[:: len(paths) // 4 + 1]
    below_table = r"(/data)?(/[^/]*=[^/]*)*/?$"
    folders = {re.sub(below_table, "", folder, count=1) for path in some for folder in (root, path.rpartition("/")[0])}
    for folder in sorted(folders):
        for sign, kind in _TABLE_FORMATS.items():
            if store.exists(f"{folder}/{sign.partition('/')[0]}") and store.glob(f"{glob.escape(folder)}/{sign}"):
                raise ConfigError(
                    f"{shown(folder)} is {kind} table. Its Parquet files also hold rows that were deleted or "
                    "rewritten, so they cannot be read as plain files. Export the table, or read it through SQL."
                )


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
    return _FORMATS.get(PurePosixPath(re.sub(r"(\.(gz|bz2|zst))?(\?.*=.*)?$", "", path.lower(), count=1)).suffix)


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
        if format == "parquet" and store.cat_file(path, 0, 4) == b"PAR1" != store.cat_file(path, -4):
            raise UnfinishedFileError(name) from None
        raise DataError(f"{name} cannot be read as {format}: {str(error)[:300]!r}") from None


def _partitions(name: str, selection: Selection) -> dict[str, pa.Array]:
    """The columns in Hive's key=value folder names, each as an array of one value."""
    pairs = dict(unquote(part).split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    named = respell(pairs, selection.expected)
    exact = respell(pairs, [*selection.keys, *filter(None, [selection.timestamp])])
    categories = respell(pairs, selection.categories)
    columns = {}
    for key, value in pairs.items():
        if key in named or key.lower() not in _CALENDAR_KEYS:  # the date as a feature would drift every day
            text = as_text([value]) if value not in ("", "__HIVE_DEFAULT_PARTITION__") else pa.nulls(1, pa.string())
            columns[key] = text if key in exact else partition_value(text, key in categories)
    return columns


@contextmanager
def _on_disk(store: fsspec.AbstractFileSystem, path: str) -> Iterator[str]:
    """Text is read more than once, so a remote file is fetched first."""
    if isinstance(store, LocalFileSystem):
        yield path
        return
    with scratch_folder() as folder:
        copy = str(Path(folder, "copy" + PurePosixPath(path.partition("?")[0]).suffix))
        store.get_file(path, copy)
        yield copy
