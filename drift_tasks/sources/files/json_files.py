"""Reads the values of a JSON Lines file as text."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from drift_tasks.errors import DataError, UnfinishedFileError
from drift_tasks.sources.columns import rows_at_a_time
from drift_tasks.sources.duck import Database, open_duckdb
from drift_tasks.sources.files.csv_files import ends_with

_OPTIONS = "hive_partitioning = false"


class JsonFile:
    delimiter = None

    def __init__(self, path: str, name: str) -> None:
        self._file, self._path, self._name = path, glob.escape(path), name
        with self._database() as database:
            every_line = "sample_size = -1, maximum_depth = 1, map_inference_threshold = -1"
            found = database.execute(f"describe from read_json(?, {_OPTIONS}, {every_line})", [self._path])
            self.names = [row[0] for row in found.fetchall()]
            if not database.execute("from read_json_objects(?, format = 'auto') limit 1", [self._path]).fetchall():
                self.names = []  # DuckDB makes up a column for a file of blank lines

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._database() as database:
            parameters = [self._path, dict.fromkeys(names, "VARCHAR")]
            rows = database.sql(f"from read_json(?, {_OPTIONS}, format = 'auto', columns = ?)", params=parameters)
            yield from rows.to_arrow_reader(rows_at_a_time(len(names)))

    @contextmanager
    def _database(self) -> Iterator[Database]:
        try:
            with open_duckdb() as database:
                yield database
        except (duckdb.InvalidInputException, duckdb.BinderException) as error:
            if "unexpected end of data" in str(error) and not ends_with(self._file, "\n"):
                raise UnfinishedFileError(self._name) from None
            # DuckDB's own words may quote the whole line.
            line = re.search(r"in (line|record/value) (\d+)", str(error))
            what = "a key is repeated" if "uplicate" in str(error) else "each line must be one JSON object"
            raise DataError(
                f"{self._name} cannot be read as JSON Lines{f', near line {line[2]}' if line else ''}: {what}"
            ) from None
