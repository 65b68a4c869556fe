"""Reads CSV and JSON Lines: first as text, then in the types that the whole file shows."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config.source import Source
from drift_tasks.errors import DataError
from drift_tasks.io.columns import assemble
from drift_tasks.io.csv_files import CsvFile
from drift_tasks.io.selection import Selection
from drift_tasks.io.text_types import Evidence, convert, tidy


class TextFile(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def delimiter(self) -> str | None: ...

    def batches(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


def read_text(
    path: str, name: str, format: str, source: Source, partitions: dict[str, pa.Array], selection: Selection
) -> Iterator[pa.RecordBatch]:
    file: TextFile
    if format == "csv":
        file = CsvFile(path, name, source, [*selection.named, *(selection.columns or [])])
    else:
        from drift_tasks.io.json_files import JsonFile

        file = JsonFile(path, name)
    if not file.names:
        return
    chosen = selection.choose([*file.names, *(key for key in partitions if key not in file.names)], name)
    stored = [column for column in chosen if column in file.names]
    typed = [column for column in stored if chosen[column] not in (selection.timestamp, *selection.keys)]
    kinds = None
    for text in _rows(file, stored or file.names[:1]):
        batch = selection.keep(assemble(text, partitions, chosen))
        if not batch.num_rows:
            continue
        if kinds is None:  # a file outside the window never gets here
            kinds = {chosen[column]: kind for column, kind in _find_kinds(file, name, typed, source).items()}
        pairs = zip(batch.column_names, batch.columns, strict=True)
        columns = [convert(values, kinds[column]) if column in kinds else values for column, values in pairs]
        yield pa.RecordBatch.from_arrays(columns, batch.column_names)


def _rows(file: TextFile, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Trimmed cells, null if empty, without the rows that are empty."""
    for batch in file.batches(names):
        columns = [tidy(column) for column in batch.columns]
        filled = reduce(pc.or_, (column.is_valid() for column in columns))
        yield pa.RecordBatch.from_arrays(columns, list(names)).filter(filled)


def _survey(file: TextFile, names: Sequence[str]) -> dict[str, Evidence]:
    evidence = {name: Evidence() for name in names}
    for batch in _rows(file, names) if names else []:
        for name, column in zip(names, batch.columns, strict=True):
            evidence[name].add(column)
    return evidence


def _find_kinds(file: TextFile, name: str, names: Sequence[str], source: Source) -> dict[str, str]:
    evidence = _survey(file, names)
    mark = source.decimal or (None if file.delimiter else ".")
    if mark is None and (doubtful := [column for column in names if evidence[column].is_ambiguous]):
        # Every column has a say, so that the answer does not depend on which of them are read.
        marks = {column.decimal_mark for column in _survey(file, list(dict.fromkeys(file.names))).values()} - {None}
        if len(marks) == 1:
            mark = marks.pop()
        elif file.delimiter != ";" and not any("," in evidence[column].example for column in doubtful):
            mark = "."
        else:
            raise DataError(
                f"the column {doubtful[0]!r} of {name} holds {evidence[doubtful[0]].example!r}, whose mark may start "
                "the decimals or part the thousands. Set the source's decimal to '.' or ','."
            )
    return {column: evidence[column].kind(mark) for column in names}
