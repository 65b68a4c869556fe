"""DuckDB, kept within bounds."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

Database = duckdb.DuckDBPyConnection


@contextmanager
def open_duckdb() -> Iterator[Database]:
    """A database in memory that spills to a temporary folder, and never fetches an extension."""
    with tempfile.TemporaryDirectory(prefix="drift-") as folder:
        config: dict = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "400MB",
            "threads": 2,
            "temp_directory": folder,
        }
        with duckdb.connect(config=config) as database:
            database.execute("set enable_progress_bar = false")
            yield database
