"""Reads CSV and JSON Lines: first as text, then in the types that the whole file shows."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config.source import Source
from drift_tasks.errors import DataError
from drift_tasks.personal import quoted
from drift_tasks.sources.columns import is_list
from drift_tasks.sources.files.csv_files import CsvFile
from drift_tasks.sources.files.stray_words import unsettled
from drift_tasks.sources.files.text_types import FittingTypes, convert, tidy
from drift_tasks.sources.nesting import assemble
from drift_tasks.sources.selection import RowFilter
from drift_tasks.timestamps import parse_timestamps

if TYPE_CHECKING:
    from drift_tasks.sources.files.json_files import JsonFile

type TextFile = CsvFile | JsonFile


def read_text(
    path: str, name: str, format: str, source: Source, partitions: dict[str, pa.Array], selection: RowFilter
) -> Iterator[pa.RecordBatch]:
    if format == "csv":
        yield from _read(CsvFile(path, name, source, selection.expected), name, source, partitions, selection)
        return
    from drift_tasks.sources.files.json_files import open_json

    with open_json(path, name, selection.expected) as file:
        yield from _read(file, name, source, partitions, selection)


def _read(
    file: TextFile, name: str, source: Source, partitions: dict[str, pa.Array], selection: RowFilter
) -> Iterator[pa.RecordBatch]:
    if not file.names:
        return
    chosen = selection.choose([*file.names, *(key for key in partitions if key not in file.names)], name)
    stored = [column for column in chosen if column in file.names]
    typed = [
        column for column in stored if chosen[column] not in (selection.timestamp, *selection.keys, *selection.texts)
    ]
    timestamp = selection.timestamp_in(chosen)
    if timestamp not in stored or selection.keep_undated:
        timestamp = None
    kinds = None
    texts = [column for column in stored if chosen[column] in selection.texts and not isinstance(file, CsvFile)]
    for text in _rows(file, stored or file.names[:1], texts):
        batch = selection.keep(assemble(text, partitions, chosen))
        if not batch.num_rows:
            continue
        if kinds is None:  # a file outside the window never gets here
            evidence = _survey(file, typed, timestamp, [one for one in typed if chosen[one] in selection.categories])
            mark = source.decimal or _decimal_mark(file, name, evidence, timestamp)
            kinds = {chosen[column]: found.kind(mark) for column, found in evidence.items()}
            worded = {chosen[column]: found.stray_word for column, found in evidence.items() if found.stray_word}
            for column, word in worded.items():
                remark = (
                    f"The column {column!r} of {name} holds {quoted(word)}, and is text in windows with such a word."
                )
                selection.remarks.setdefault(column, remark)
            fields = {column: unsettled(column, kinds.pop(column)) for column in worded}
        pairs = zip(batch.column_names, batch.columns, strict=True)
        columns = [_typed(values, column, kinds.get(column, "text"), selection) for column, values in pairs]
        types = zip(batch.column_names, columns, strict=True)
        schema = pa.schema(fields.get(column, (column, values.type)) for column, values in types)
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _typed(text: pa.Array, name: str, kind: str, selection: RowFilter) -> pa.Array:
    if is_list(text.type):
        return text
    if kind == "time" and name.casefold() in map(str.casefold, selection.optional):  # a condition needs the exact time
        return parse_timestamps(text, name, selection.timezone)
    return convert(text, kind)


def _rows(file: TextFile, names: Sequence[str], as_written: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
    """Trimmed cells, null if empty, without the rows that are empty."""
    for batch in file.batches(names):
        pairs = zip(names, batch.columns, strict=True)
        columns = [column if name in as_written or is_list(column.type) else tidy(column) for name, column in pairs]
        filled = reduce(pc.or_, (column.is_valid() for column in columns))
        yield pa.RecordBatch.from_arrays(columns, list(names)).filter(filled)


def _survey(
    file: TextFile, names: Sequence[str], timestamp: str | None, categories: Collection[str] = ()
) -> dict[str, FittingTypes]:
    """Rows with no timestamp, such as one of units below the header, have no say."""
    evidence = {name: FittingTypes(name in categories) for name in names if name != timestamp}
    for batch in _rows(file, [*evidence, *filter(None, [timestamp])]) if evidence else []:
        if timestamp and batch[timestamp].null_count:
            batch = batch.filter(batch[timestamp].is_valid())
        for name, column in evidence.items():
            if not is_list(batch[name].type):
                column.add(batch[name])
    return evidence


def _decimal_mark(file: TextFile, name: str, evidence: dict[str, FittingTypes], timestamp: str | None) -> str:
    """The mark of the columns that do not show theirs."""
    doubtful = {column: found.example for column, found in evidence.items() if found.is_ambiguous}
    if not doubtful or file.delimiter is None:
        return "."
    # Every column has a say, so that the answer does not depend on which of them are read.
    marks = {mark for found in _survey(file, file.names, timestamp).values() if (mark := found.decimal_mark)}
    if len(marks) == 1:
        return marks.pop()
    for column, example in doubtful.items():
        if file.delimiter == ";" or "," in example:
            raise DataError(
                f"the column {column!r} of {name} holds {example!r}, whose mark may start the decimals or part the "
                "thousands. Set the source's decimal to '.' or ','."
            )
    return "."
