"""DuckDB, kept within bounds."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from drift_tasks.scratch import scratch_folder

Database = duckdb.DuckDBPyConnection


@contextmanager
def open_duckdb() -> Iterator[Database]:
    """A database in memory that spills to a temporary folder, and never fetches an extension."""
    with scratch_folder() as folder:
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
