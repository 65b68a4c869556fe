"""Finds the labels of staged rows by their keys, in bounded memory."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.buffers import as_arrow, as_numpy
from drift_tasks.config import Monitor
from drift_tasks.errors import DataError
from drift_tasks.sources.columns import rows_at_a_time
from drift_tasks.sources.connections import Connections
from drift_tasks.sources.duck import Database, open_duckdb
from drift_tasks.sources.piece import Piece
from drift_tasks.sources.selection import RowFilter
from drift_tasks.sources.sources import Scan
from drift_tasks.sources.staging import Staging
from drift_tasks.timestamps import parse_timestamps


def match_labels(
    monitor: Monitor, connections: Connections, staging: Staging, pieces: Mapping[str, Piece]
) -> list[str]:
    """For each piece, stage under its given name the row, arrival and target of every label that it has."""
    assert monitor.labels and monitor.target
    keys, arrival = monitor.labels.key, monitor.labels.timestamp
    filled = {name: piece for name, piece in pieces.items() if piece.num_rows}
    # A window whose rows lack the key has no labels, and the other windows are none the worse.
    keyed = {name: piece for name, piece in filled.items() if set(keys) <= set(piece.schema.names)}
    notes = [f"Rows that lack the key {', '.join(keys)} get no labels."] if len(keyed) < len(filled) else []
    selection = RowFilter(
        columns=[*keys, monitor.target],
        keys=keys,
        key_range=_key_range(keyed, keys[0]),
        since=_earliest(monitor, keyed),
        timestamp=arrival,
        keep_undated=True,
    )
    reading = Scan(monitor, monitor.labels.source, connections, selection)
    scratch = staging.below(uuid.uuid4().hex)
    try:
        n_labels = scratch.write(reading, {"labels": None})["labels"] if keyed else 0
        if keyed and reading.absent:
            raise DataError(*(f"the source of labels has no column {name!r}" for name in reading.absent))
        matches = _match(monitor, keyed, scratch.open("labels")) if n_labels else iter(())
        n_matches = sum(staging.write_pieces(matches, pieces, pa.schema([])).values())
    finally:
        scratch.remove()
    if keyed and not n_matches:
        notes.append(f"No label has the {', '.join(keys)} of a row that was read.")
    if reading.undated:
        notes.append(f"{reading.undated:,} of the labels have no time in {arrival!r}, and count as the oldest.")
    return notes


def _earliest(monitor: Monitor, pieces: Mapping[str, Piece]) -> datetime | None:
    """No row's label is filed before the row was scored."""
    assert monitor.labels
    name, source = monitor.timestamp, monitor.labels.source
    if not (source.partition or source.query) or any(name not in piece.schema.names for piece in pieces.values()):
        return None
    firsts = (pc.min(times).as_py() for piece in pieces.values() for times in piece.arrays(str(name)))
    return min(filter(None, firsts), default=None)


def _key_range(pieces: Mapping[str, Piece], key: str) -> tuple[int, int] | None:
    """Serial numbers of recent rows lie close together, so most labels need not be read."""
    ends = []
    for piece in pieces.values():
        for part in piece.parts([key]):
            try:
                ends += [end for end in pc.min_max(part[key].cast(pa.int64())).as_py().values() if end is not None]
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                return None
            if pa.types.is_temporal(part[key].type) or pa.types.is_boolean(part[key].type):
                return None
    return (min(ends), max(ends) + 1) if ends and max(ends) < 2**63 - 1 else None


def _match(monitor: Monitor, pieces: Mapping[str, Piece], labels: Piece) -> Iterator[tuple[str, pa.RecordBatch]]:
    assert monitor.labels and monitor.target
    keys, arrival = monitor.labels.key, monitor.labels.timestamp
    names = list(pieces)
    key_names = [f"key{position}" for position in range(len(keys))]
    key_list = ", ".join(key_names)
    # One key, whether it is written 7, 7.0 or "7".
    as_text = ", ".join(rf"regexp_replace({key}::varchar, '^(-?\d+)\.0*$', '\1') as {key}" for key in key_names)
    columns = dict(zip(key_names, keys, strict=True))
    alike: dict[tuple[pa.DataType, ...], list[Iterator[pa.Table]]] = {}
    for number, piece in enumerate(pieces.values()):
        kinds = tuple(piece.schema.field(key).type for key in keys)
        alike.setdefault(kinds, []).append(_numbered(monitor, piece, number, columns))
    with open_duckdb() as database:
        database.execute("set preserve_insertion_order = false")
        key_types = ", ".join(f"{key} varchar" for key in key_names)
        database.execute(f"create table scored (piece bigint, position bigint, {key_types})")
        for streams in alike.values():
            _register(database, "part", chain(*streams))
            database.execute(f"insert into scored select piece, position, {as_text} from part")
        columns |= {"target": monitor.target} | ({"arrived": arrival} if arrival else {})
        _register(database, "labels", _numbered(monitor, labels, 0, columns))
        is_label = "not isnan(target)" if pa.types.is_floating(labels.schema.field(monitor.target).type) else "true"
        # One statement a step, so that each has all the memory, and the join knows which side is the smaller.
        database.execute(f"""
            create table known as
            select position, {"epoch_us(arrived)" if arrival else "null::bigint"} as arrived, target, {as_text}
            from labels where target is not null and {is_label};
            create table matches as
            select piece, scored.position as row, arrived, target, known.position
            from scored join known using ({key_list});
            drop table scored;
            drop table known;
        """)
        matches = database.sql(
            "select piece, row, arrived, target from matches order by piece, row, arrived nulls first, position"
        )
        for batch in matches.to_arrow_reader(rows_at_a_time(4)):
            numbers, starts, counts = np.unique(as_numpy(batch.column(0), np.int64), True, return_counts=True)
            for number, start, count in zip(numbers, starts, counts, strict=True):
                yield names[number], batch.drop_columns("piece").slice(start, count)


def _numbered(monitor: Monitor, piece: Piece, number: int, columns: Mapping[str, str]) -> Iterator[pa.Table]:
    """The columns under their new names, after the piece's number and each row's position."""
    assert monitor.labels
    source, start = monitor.labels.source, 0
    for part in piece.parts(list(dict.fromkeys(columns.values()))):
        table = {
            "piece": as_arrow(np.full(part.num_rows, number, np.int64)),
            "position": as_arrow(np.arange(start, start + part.num_rows, dtype=np.int64)),
        }
        for new, old in columns.items():
            table[new] = part[old]
            if old == monitor.timestamp:  # as a key, it has been parsed on the source's side only
                table[new] = parse_timestamps(
                    part[old], old, source.timezone or monitor.timezone, monitor.time_format(source)
                )
        yield pa.Table.from_arrays(list(table.values()), list(table))
        start += part.num_rows


def _register(database: Database, name: str, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    database.register(name, pa.RecordBatchReader.from_batches(first.schema, batches))
