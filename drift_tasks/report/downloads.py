"""The measurements on screen as CSV, with times in the monitor's zone."""

from collections.abc import Collection, Iterator
from itertools import groupby
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.history import page_queries, queries
from drift_tasks.history.spreadsheet import to_csv
from drift_tasks.report.selection import Selection

HEADER = "\ufeff" + to_csv(queries.STORED_MEASUREMENT.empty_table())
"""The byte order mark tells Excel that the text is UTF-8."""


def csv_pieces(selection: Selection, segment: str, feature: str | None = None) -> Iterator[str]:
    yield HEADER
    for table in _slices(selection, segment, feature):
        yield _lines(table)


def csv_by_feature(selection: Selection, segment: str, features: Collection[str]) -> dict[str, str]:
    """The lines of each of these features that has any, without the header."""
    table = pa.concat_tables(_slices(selection, segment, features)).sort_by("feature")
    pieces, start = {}, 0
    for feature, rows in groupby(table["feature"].to_pylist()):
        count = len(list(rows))
        pieces[feature], start = _lines(table.slice(start, count)), start + count
    return pieces


def _slices(selection: Selection, segment: str, feature: str | Collection[str] | None) -> Iterator[pa.Table]:
    history, name = selection.history, selection.monitor.name
    for table in page_queries.measurement_slices(history, name, selection.chunks, segment=segment, feature=feature):
        columns = [_local(one, selection.zone) if pa.types.is_timestamp(one.type) else one for one in table.columns]
        yield pa.table(columns, names=table.column_names)


def _local(moments: pa.ChunkedArray, zone: ZoneInfo) -> pa.Array:
    """As 2026-03-01 00:00:00+01:00. Few of the times differ, so each is written once."""
    unique = moments.unique()
    texts = pa.array([str(moment.astimezone(zone)) for moment in unique.to_pylist()], pa.string())
    return texts.take(pc.index_in(moments, unique))


def _lines(table: pa.Table) -> str:
    return to_csv(table).partition("\n")[2]
