"""Reads the values of a JSON Lines file as text, and its arrays of numbers as lists."""

import glob
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from drift_tasks.errors import DataError, UnfinishedFileError
from drift_tasks.scratch import scratch_folder
from drift_tasks.sources.columns import rows_at_a_time
from drift_tasks.sources.duck import Database, open_duckdb
from drift_tasks.sources.files.csv_files import ends_with
from drift_tasks.sources.nesting import MOST_KEYS, offered

_OPTIONS = "hive_partitioning = false"
_EVERY_LINE = "sample_size = -1, maximum_depth = 10, map_inference_threshold = -1, field_appearance_threshold = 0"
_NUMBERS = ("bigint", "ubigint", "hugeint", "double")
_HEAD_BYTES = 2**20
# A backslash and a whole pair are matched so that they are passed over.
_HALF_A_PAIR = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class _SurrogateError(DataError):
    """A text holds half a surrogate pair, as when an emoji was cut off. JSON allows that, and DuckDB does not."""


@contextmanager
def open_json(path: str, name: str, expected: Sequence[str]) -> Iterator[JsonFile]:
    with ExitStack() as stack:
        try:
            file = JsonFile(path, name, expected)
        except _SurrogateError:
            copy = Path(stack.enter_context(scratch_folder()), "copy.jsonl")
            with io.BufferedReader(pa.input_stream(path)) as lines, copy.open("wb") as mended:
                for line in lines:
                    mended.write(_HALF_A_PAIR.sub(lambda found: rb"\ufffd" if found[1] else found[0], line))
            file = JsonFile(str(copy), name, expected)
        yield file


class JsonFile:
    delimiter = None

    def __init__(self, path: str, name: str, expected: Sequence[str]) -> None:
        self._file, self._path, self._name = path, glob.escape(path), name
        with self._database() as database:
            found = database.execute(f"from read_json(?, {_OPTIONS}, {_EVERY_LINE}) limit 0", [self._path])
            fields = dict(_fields((name, kind) for name, kind, *_ in found.description or ()))
            if not database.execute("from read_json_objects(?, format = 'auto') limit 1", [self._path]).fetchall():
                fields = {}  # DuckDB makes up a column for a file of blank lines
        self.names = offered(fields, expected)
        self._fields = {".".join(path): (path, kind) for path, kind in fields.items()}

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        keys = list(dict.fromkeys(self._fields[name][0][0] for name in names))
        pointers: dict[int, list[str]] = {}
        values = []
        for path, kind in (self._fields[name] for name in names):
            key = keys.index(path[0])
            value = f"key{key}"
            if path[1:]:  # all of an object's fields come from one parse
                pointers.setdefault(key, []).append("".join(f"/{_escaped(part)}" for part in path[1:]))
                value = f"fields{key}[{len(pointers[key])}]"
            if kind.id == "list" and kind.child.id in _NUMBERS:
                value = f"try_cast(try_cast({value} as json) as double[])"
            values.append(value)
        parsed = "".join(f", json_extract_string(key{key}, ?) as fields{key}" for key in pointers)
        lines = f"read_json(?, {_OPTIONS}, format = 'auto', columns = ?)"
        aliases = ", ".join(f"key{key}" for key in range(len(keys)))
        with pa.input_stream(self._file) as file:
            head = file.read(_HEAD_BYTES)
        row_bytes = len(head) / (1 + (head.count(b"\n") or head.count(b"{")))  # a JSON array may be one line
        with self._database() as database:
            rows = database.sql(
                f"select {', '.join(values)} from (select *{parsed} from {lines} lines({aliases}))",
                params=[*pointers.values(), self._path, dict.fromkeys(keys, "VARCHAR")],
            )
            for batch in rows.to_arrow_reader(rows_at_a_time(len(names), row_bytes)):
                yield batch.rename_columns(list(names))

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
            raise (_SurrogateError if "surrogate" in str(error) else DataError)(
                f"{self._name} cannot be read as JSON Lines{f', near line {line[2]}' if line else ''}: {what}"
            ) from None


def _fields(children: Iterable[tuple[str, Any]], parent: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, kind in children:
        yield (path := (*parent, name)), kind
        if kind.id == "struct" and len(kind.children) <= MOST_KEYS:
            yield from _fields(kind.children, path)


def _escaped(key: str) -> str:
    """In a JSON Pointer, RFC 6901."""
    return key.replace("~", "~0").replace("/", "~1")
