"""Finds the current metadata of an Iceberg table.

A writer first stores a metadata file, and then asks the catalog to point to it, which may fail. So a folder does not
show which file counts, except for a table without a catalog, which commits by renaming the file to v7.metadata.json.
See "Metastore Tables" and "File System Tables" in Iceberg's specification.
"""

import re
from typing import Any

import fsspec
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ValidationError
from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable, Table

from drift_tasks.config import Source
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.sources.faults import explained, secrets_among
from drift_tasks.sources.files.finding import CATALOG
from drift_tasks.sources.stores import secrets_in, shown

_NEWEST = "/metadata/*.metadata.json"
_METADATA = re.compile(r"v?(?P<version>\d+)(?P<uuid>-\w{8,}[-\w]*)?(\.gz)?\.metadata\.json")


def table_in_catalog(source: Source, settings: dict[str, Any]) -> Table:
    """`settings` are the catalog's properties, beside those in PyIceberg's own configuration."""
    catalog, _, name = source.location.removeprefix(CATALOG).strip("/").partition("/")
    if not (catalog and "." in name):
        raise ConfigError(f"write {shown(source.location)} as {CATALOG}CATALOG/NAMESPACE.TABLE")
    if source.conn_id and not settings.keys() & {"uri", "type"}:  # the catalog would look for other credentials
        raise ConfigError(
            f"the connection {source.conn_id!r} describes no Iceberg catalog. Give one of the type generic, "
            "with the catalog's uri or type and its credentials as extras."
        )
    try:
        return load_catalog(catalog, **{"init_catalog_tables": "false", **settings}).load_table(name)
    except Exception as error:
        secrets = [*secrets_among(settings), *secrets_in(settings.get("uri", ""))]
        raise explained(error, shown(source.location), secrets) from None


def table_in_folder(store: fsspec.AbstractFileSystem, path: str) -> Table:
    """Of a table's folder, or of its metadata file."""

    class ThroughStore(FsspecFileIO):
        """With the source's own credentials."""

        def new_input(self, location: str) -> FsspecInputFile:
            return FsspecInputFile(location, store)

    io, location = ThroughStore({}), _current_metadata(store, path)
    try:
        metadata = FromInputFile.table_metadata(io.new_input(location))
    except ValidationError, ValueError:
        raise ConfigError(f"{shown(location)} is not the metadata of an Iceberg table") from None
    return StaticTable(("source",), metadata, location, io, NoopCatalog("none"))


def _current_metadata(store: fsspec.AbstractFileSystem, path: str) -> str:
    root = path.removesuffix(_NEWEST)
    if root.endswith(".metadata.json"):
        return root
    versions: dict[int, list[str]] = {}
    has_catalog = False
    for file in store.ls(f"{root}/metadata", detail=False) if store.exists(f"{root}/metadata") else ():
        if match := _METADATA.fullmatch(file.rpartition("/")[2]):
            versions.setdefault(int(match["version"]), []).append(file)
            has_catalog |= bool(match["uuid"])
    if not versions:
        raise DataError(f"{shown(root)} is no Iceberg table: it has no metadata")
    if has_catalog and path == root:
        raise ConfigError(
            f"{shown(root)} is an Iceberg table, and only its catalog knows whether its last commit succeeded. "
            f"Give {CATALOG}CATALOG/NAMESPACE.TABLE as the path, or add {_NEWEST} to it to trust the newest metadata."
        )
    if len(latest := versions[max(versions)]) > 1:
        raise OSError(
            f"two writers have left version {max(versions)} of {shown(root)}, and only its catalog knows which counts. "
            f"Wait for the next commit, or give {CATALOG}CATALOG/NAMESPACE.TABLE as the path."
        )
    return latest[0]
