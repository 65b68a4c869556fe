"""Lets Airflow's processes take turns at one SQLite file.

Python begins a transaction only at a write. So a savepoint, as in `airflow backfill create`, begins one that reads
first, and SQLite refuses its write at once if another process has written meanwhile, whatever the timeout.
"""

import sqlite3
from typing import Any


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> _Cursor:
        if sql.startswith("SAVEPOINT") and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(sql, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS = {"factory": _Connection, "timeout": 60}
