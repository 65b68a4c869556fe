"""Reads the cells of a CSV file as text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from drift_tasks.config.source import Source
from drift_tasks.errors import DataError

_HEAD_BYTES = 2**20
_HEAD_ROWS = 100


class CsvFile:
    def __init__(self, path: str, name: str, source: Source, expected: Sequence[str]) -> None:
        """`expected` are names that the header probably holds."""
        self._path, self._name, self._encoding = path, name, source.encoding
        lines = self._head()
        layouts = {mark: _split(lines, mark) for mark in source.delimiter or "\t;|,"}
        # Decimal commas split every row evenly too, but not the header.
        headers = {mark: _find_header(rows, expected) for mark, rows in layouts.items()}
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
                raise DataError(
                    f"row {row.number} of {self._name} has {row.actual_columns} cells, and the header has "
                    f"{row.expected_columns}: {row.text[:80]!r}. Mend the row, or set the source's delimiter if "
                    f"it is not {self.delimiter!r}."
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
            raise self._wrong_encoding()
        return list(islice(io.StringIO(head, newline=""), _HEAD_ROWS))

    def _wrong_encoding(self) -> DataError:
        return DataError(
            f"{self._name} is not text in {self._encoding}. Save it as CSV in UTF-8, or set the source's encoding, "
            "for instance to cp1252 or utf-16."
        )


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


def _find_header(rows: Rows, expected: Sequence[str]) -> tuple[int, list[str]]:
    """The row that names the most expected columns, or else the first that is as wide as the table and half full."""
    _, width = _usual_width(rows)

    def merit(row: tuple[int, list[str]]) -> tuple[int, bool]:
        _, cells = row
        return _known(cells, expected), len(cells) >= width and 2 * sum(bool(cell.strip()) for cell in cells) > width

    return max(rows, key=merit, default=(0, []))
