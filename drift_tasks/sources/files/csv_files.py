"""Reads the cells of a CSV file as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from drift_tasks.config.source import Source
from drift_tasks.errors import DataError, UnfinishedFileError

_HEAD_BYTES = 2**20
_HEAD_ROWS = 100


class CsvFile:
    def __init__(self, path: str, name: str, source: Source, expected: Sequence[str]) -> None:
        """`expected` are names that the header probably holds."""
        self._path, self._name, self._encoding = path, name, source.encoding
        lines = self._head()
        layouts = {mark: _split(lines, mark) for mark in source.delimiter or "\t;|,"}
        if not source.delimiter and lines and re.fullmatch(r'"[^"]+"( "[^"]+")+\s*', lines[0]):  # as R writes it
            layouts = {" ": _split(lines, " ")}
        # Decimal commas split every row evenly too, but not the header.
        headers = {mark: _find_header(_with_row_names(rows), expected) for mark, rows in layouts.items()}
        self.delimiter = max(
            layouts, key=lambda mark: (_known(headers[mark][1], expected), _usual_width(layouts[mark]))
        )
        self._skip, self.names = headers[self.delimiter]

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        positions = {name: str(position) for position, name in enumerate(self.names)}
        wanted = [positions[name] for name in names]
        misfits = []

        def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.delimiter, "").strip():
                misfits.append(row)
                return "error"
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            column_names=[str(position) for position in range(len(self.names))],
            skip_rows=self._skip,
            encoding=self._encoding,
            block_size=4 * _HEAD_BYTES,
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_misfit
        )
        as_text = pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()))
        try:
            with pyarrow.csv.open_csv(self._path, reading, parsing, as_text) as reader:
                yield from (batch.rename_columns(list(names)) for batch in reader)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if misfits:
                row = misfits[0]
                if row.actual_columns < row.expected_columns and ends_with(self._path, row.text, self._encoding):
                    raise UnfinishedFileError(self._name) from None
                cells = "1 cell" if row.actual_columns == 1 else f"{row.actual_columns} cells"
                raise DataError(
                    f"row {row.number} of {self._name} has {cells}, and the header has "
                    f"{row.expected_columns}. Mend the row, or set the source's delimiter if it is not "
                    f"{self.delimiter!r}."
                ) from None
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise self._wrong_encoding() from None
            if "Empty CSV file" not in str(error) and "Could not skip" not in str(error):  # a header and no rows
                raise

    def _head(self) -> list[str]:
        with io.TextIOWrapper(pa.input_stream(self._path), self._encoding, newline="") as file:
            try:
                head = file.read(_HEAD_BYTES).removeprefix("\ufeff")
            except UnicodeError:
                raise self._wrong_encoding() from None
        if "\0" in head:
            raise DataError(f"{self._wrong_encoding()} It has a NUL character: if the encoding is right, remove that.")
        return list(islice(io.StringIO(head, newline=""), _HEAD_ROWS))

    def _wrong_encoding(self) -> DataError:
        return DataError(
            f"{self._name} is not text in {self._encoding}. Save it as CSV in UTF-8, or set the source's encoding, "
            "for instance to cp1252 or utf-16."
        )


def ends_with(path: str, text: str, encoding: str = "utf-8") -> bool:
    with Path(path).open("rb") as file:
        tail = text[-100:].encode(encoding)
        file.seek(max(file.seek(0, io.SEEK_END) - len(tail), 0))
        return file.read() == tail


Rows = list[tuple[int, list[str]]]
"""Rows that hold something, each with the number of its last line."""


def _split(lines: list[str], delimiter: str) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = []
    with suppress(csv.Error):  # a cell of over 128 kB: a wide line split by the wrong mark, or the end of the sample
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((reader.line_num, cells))
    return rows


def _usual_width(rows: Rows) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _known(cells: list[str], expected: Sequence[str]) -> int:
    return len({cell.strip().casefold() for cell in cells}.intersection(map(str.casefold, expected)))


def _with_row_names(rows: Rows) -> Rows:
    """R's write.table starts each row with its name, for which the header has no cell."""
    if len(rows) < 2:
        return rows
    (line, header), *body = rows
    one_short = all(len(cells) == len(header) + 1 for _, cells in body[:-1] or body)  # the last may be cut off
    names = [cells[0] for _, cells in body]
    if one_short and len(header) > 1 and len(set(names)) == len(names) and all(map(str.isdecimal, names)):
        return [(line, ["", *header]), *body]
    return rows


def _find_header(rows: Rows, expected: Sequence[str]) -> tuple[int, list[str]]:
    """The row that names the most expected columns, or else the first that is as wide as the table and half full."""
    _, width = _usual_width(rows)

    def merit(row: tuple[int, list[str]]) -> tuple[int, bool]:
        _, cells = row
        return _known(cells, expected), len(cells) >= width and 2 * sum(bool(cell.strip()) for cell in cells) > width

    best = max(rows, key=merit, default=(0, []))
    if rows and not _known(best[1], expected) and len(rows[0][1]) == width - 1 > 1 and _has_numbers(best[1]):
        return rows[0]  # a header that lacks a cell is still the header, and reading says so
    return best


def _has_numbers(cells: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d[\d.,:T -]*", cell.strip()) for cell in cells)
