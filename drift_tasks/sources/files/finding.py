"""Finds the files of a source, without looking into folders whose partition is out of reach."""

import glob
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

import fsspec

from drift_tasks.config.source import Source
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.sources.stores import shown

CATALOG = "iceberg://"
"""Leads the path of a table in an Iceberg catalog."""
_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
}
# Their folders keep the files of deleted and rewritten rows, which only their logs tell from the others.
_TABLE_SIGNS = {"delta": "_delta_log", "hudi": ".hoodie", "iceberg": "metadata/*.metadata.json"}

Listing = dict[str, dict[str, Any]]
"""Each file's details, by its path."""


class FoundFiles(NamedTuple):
    root: str
    """The folder that the files are under, or the table."""
    files: Listing
    table_format: str | None = None


def find(
    store: fsspec.AbstractFileSystem, pattern: str, source: Source, is_far: Callable[[str], bool] | None
) -> FoundFiles:
    """The files in order. `is_far` tells by its name below the root that a folder or file is not needed."""
    if source.format in ("delta", "iceberg") or pattern.endswith(".metadata.json"):
        return FoundFiles(pattern.rstrip("/"), {}, source.format or "iceberg")
    is_signed = "://" in pattern and "=" in pattern.partition("?")[2]  # its ? is no wildcard
    if store.isfile(pattern):
        return FoundFiles(shown(pattern).rpartition("/")[0], {pattern: store.info(pattern)})
    if is_signed:
        raise ConnectionError(f"{shown(source.location)} cannot be fetched. Has its signature expired?")
    is_folder = not glob.has_magic(source.path or "") or store.isdir(pattern)
    root = pattern.rstrip("/") if is_folder else _fixed_part(store, pattern)
    if (kind := _table_format(store, root)) and is_folder and kind != "hudi":
        return FoundFiles(root, {}, kind)
    is_pruned = False

    def is_near(path: str) -> bool:
        nonlocal is_pruned
        far = bool(is_far and is_far(path.removeprefix(root)))
        is_pruned |= far
        return not far

    matches = {root: {"type": "directory"}}
    if not is_folder:
        matches = store.glob(glob.escape(root) + pattern.removeprefix(root), detail=True)
    files: Listing = {}
    for path, details in matches.items():
        if details["type"] != "directory":
            inside = {path: details} if is_near(path) else {}
        elif is_far:
            inside = _walk(store, path, is_near) if is_near(f"{path}/") else {}
        else:
            inside = store.find(path, detail=True)
        found = {name: entry for name, entry in inside.items() if not _is_hidden(name.removeprefix(root))}
        files |= {name: entry for name, entry in found.items() if format_of(name)} or found
    paths = [path for path, details in files.items() if details["size"]]
    if not (paths or is_pruned):
        raise DataError(f"no file with data matches {shown(source.location)}")
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))
    _refuse_parts_of_tables(store, root, kind, [path for path in paths if format_of(path) == "parquet"])
    return FoundFiles(root, {path: files[path] for path in paths})


def folder_keys(name: str) -> dict[str, str]:
    """Hive's key=value folders in a file's path."""
    return dict(unquote(part).split("=", 1) for part in name.split("/")[:-1] if "=" in part)


def format_of(path: str) -> str | None:
    return _FORMATS.get(PurePosixPath(re.sub(r"(\.(gz|bz2|zst))?(\?.*=.*)?$", "", path.lower(), count=1)).suffix)


def _walk(store: fsspec.AbstractFileSystem, top: str, is_near: Callable[[str], bool]) -> Listing:
    files: Listing = {}
    for _, folders, found in store.walk(top, detail=True, on_error="raise") if store.exists(top) else ():
        files |= {details["name"]: details for details in found.values()}
        for name, details in list(folders.items()):
            if _is_hidden(name) or not is_near(details["name"].rstrip("/") + "/"):
                del folders[name]
    return files


def _table_format(store: fsspec.AbstractFileSystem, folder: str) -> str | None:
    for kind, sign in _TABLE_SIGNS.items():
        if store.exists(f"{folder}/{sign.partition('/')[0]}") and (
            "*" not in sign or store.glob(f"{glob.escape(folder)}/{sign}")
        ):
            return kind
    return None


def _refuse_parts_of_tables(
    store: fsspec.AbstractFileSystem, root: str, root_format: str | None, paths: list[str]
) -> None:
    """A table's folder is above its partitions, Iceberg's data/ and Delta's random prefixes. A few files tell."""
    some = paths[:: len(paths) // 4 + 1]
    below_table = r"(/data)?(/[^/]*=[^/]*)*/?$"
    folders = {re.sub(below_table, "", folder, count=1) for path in some for folder in (root, path.rpartition("/")[0])}
    for folder in sorted(folders):
        if kind := root_format if folder == root else _table_format(store, folder):
            advice = "Read it through SQL" if kind == "hudi" else "Give that folder as the path, and pick with where"
            raise ConfigError(
                f"{shown(folder)} is {'an' if kind == 'iceberg' else 'a'} {kind.title()} table. Its Parquet files also "
                f"hold rows that were deleted or rewritten, so they cannot be read as plain files. {advice}."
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
