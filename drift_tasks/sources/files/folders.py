"""Reads the files of a source, in the order of their names."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from drift_tasks.buffers import as_text
from drift_tasks.config.monitor import short_hash
from drift_tasks.config.periods import Window, hull, microseconds
from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DataError, DriftError, UnfinishedFileError
from drift_tasks.scratch import scratch_folder
from drift_tasks.sources.columns import respell
from drift_tasks.sources.files.finding import CATALOG, FoundFiles, find, folder_keys, format_of
from drift_tasks.sources.files.parquet import read_parquet
from drift_tasks.sources.files.row_groups import InPlace, version_of
from drift_tasks.sources.files.text_files import read_text
from drift_tasks.sources.files.text_types import partition_value
from drift_tasks.sources.partitions import DATE_KEYS, span_of_folder
from drift_tasks.sources.selection import RowFilter, Trace
from drift_tasks.sources.stores import open_store, secrets_in, shown

# What the stores call the details that change when a file is written again.
_VERSION_DETAILS = ("size", "mtime", "created", "ETag", "etag", "LastModified", "last_modified", "updated")


def read_files(
    source: Source, options: dict[str, Any] | None, selection: RowFilter
) -> Generator[pa.RecordBatch | InPlace]:
    try:
        yield from _read(source, options, selection)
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


def _read(source: Source, options: dict[str, Any] | None, selection: RowFilter) -> Iterator[pa.RecordBatch | InPlace]:
    if source.location.startswith(CATALOG):
        from drift_tasks.sources.files.lakes import read_through_catalog

        return read_through_catalog(source, options or {}, selection)
    store, pattern = open_store(source.location, options)
    is_prunable = selection.reach and (source.partition or (selection.timestamp or "").lower() in DATE_KEYS)
    found = find(store, pattern, source, partial(_is_far, source, selection) if is_prunable else None)
    if found.table_format:
        from drift_tasks.sources.files.lakes import read_table

        return read_table(store, found, source, selection)
    return _read_found(store, found, source, selection)


def _read_found(
    store: fsspec.AbstractFileSystem, found: FoundFiles, source: Source, selection: RowFilter
) -> Iterator[pa.RecordBatch | InPlace]:
    keys: set[str] = set()
    for path, details in found.files.items():
        name = shown(path).removeprefix(found.root).lstrip("/")
        mark = short_hash([name, *map(details.get, _VERSION_DETAILS)])
        span = _span(source, selection, name)
        keys.update(folder_keys(name))
        selection.holds_instants = False
        if not (span and selection.reach) or span.overlaps(selection.reach):
            yield from _read_file(store, path, name, source, selection)
        if span:  # by its folder, so that a watched file need not be opened
            trace = Trace(microseconds(span.start), microseconds(span.end) - 1, mark)
            _notice_strays(source, selection, name, trace)
            selection.traces.append(trace)
        else:
            selection.trace(mark)
    if found.files:
        selection.partition_in({*keys, *selection.found, *selection.others})


def _span(source: Source, selection: RowFilter, name: str) -> Window | None:
    """A folder key that is the timestamp is a partition by nature."""
    key = source.partition or (None if selection.format or not selection.window else selection.timestamp)
    keys = {key.lower(): value for key, value in folder_keys(name).items()}
    return span_of_folder(keys, key, selection.timezone) if key and keys else None


def _is_far(source: Source, selection: RowFilter, name: str) -> bool:
    span, needed = _span(source, selection, name), hull([selection.reach, selection.watched])
    return bool(span and needed and not span.overlaps(needed))


def _notice_strays(source: Source, selection: RowFilter, name: str, folder: Trace) -> None:
    times, selection.parsed = selection.parsed, []
    if selection.window and times and (min(times) < folder.first or max(times) > folder.last):
        selection.remarks.setdefault(
            str(source.partition),
            f"{name} holds rows from outside its folder's period, which their own window does not read. "
            "Set the source's timezone to that of the folders, or remove partition.",
        )


def _read_file(
    store: fsspec.AbstractFileSystem, path: str, name: str, source: Source, selection: RowFilter
) -> Iterator[pa.RecordBatch | InPlace]:
    format = source.format or format_of(path) or ("parquet" if store.cat_file(path, 0, 4) == b"PAR1" else "csv")
    partitions = _partitions(name, selection)
    name = shown(path) if "://" in path else name
    try:
        if format == "parquet":
            version = version_of(path) if isinstance(store, LocalFileSystem) else None
            with pa.OSFile(path) if version else store.open(path, cache_type="none") as file:
                yield from read_parquet(file, path, version, name, partitions, selection)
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


def _partitions(name: str, selection: RowFilter) -> dict[str, pa.Array]:
    """The columns in Hive's key=value folder names, each as an array of one value."""
    pairs = folder_keys(name)
    exact = respell(pairs, [*selection.keys, *filter(None, [selection.timestamp])])
    categories = respell(pairs, selection.categories)
    left_out = selection.unnamed_dates(pairs)
    columns = {}
    for key, value in pairs.items():
        if key not in left_out:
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
