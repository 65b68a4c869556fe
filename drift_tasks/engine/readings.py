"""What a verdict rests on, as plain data: a check's value in one chunk, and the noise that chance gives it.

With a baseline's tolerances, that is enough to judge the chunk again under other thresholds when its rows are gone.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.groups import Group, GroupFit
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.explain.explainer import Explainer
from drift_tasks.engine.judging import judge
from drift_tasks.engine.measuring import Measured
from drift_tasks.engine.metrics.base import Scores
from drift_tasks.engine.noise import Distance, Level, Scale
from drift_tasks.engine.records import CHECKSUMMED, MEASUREMENT, WILD_CHUNK
from drift_tasks.engine.thresholds.lasting import MEASURES, is_rolling

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

_NOISES: dict[str, Any] = {"Distance": Distance, "Level": Level}
_NOT_KEPT = {"noise", "notes", "explain", "basis", "summaries", "evidence", "reading"}


class Reading(NamedTuple):
    segment: str
    weekday: str
    metric: str
    feature: str
    noise: str
    shared: dict[str, Any]
    """The fields of its scores and their noise that are no arrays, unless they have their default."""
    names: list[str]
    values: list[Any]
    """Of the fields with these names, which are arrays."""
    n_rows: int
    note: str


def readings_of(measured: Sequence[Measured]) -> dict[tuple[int, bool], list[Reading]]:
    """By chunk, and by whether late labels can change them."""
    found: dict[tuple[int, bool], list[Reading]] = defaultdict(list)
    for group, check, scores in measured:
        if not isinstance(scores, Scores):
            continue
        can_alert = scores.can_alert(check.is_guard and check.metric.upper_only)
        if not can_alert.any():
            continue
        given = dict([*_given(scores), *_given(scores.noise)])
        arrays = {name: value.tolist() for name, value in given.items() if isinstance(value, np.ndarray) and value.ndim}
        shared = {name: _plain(value) for name, value in given.items() if name not in arrays}
        about = group.segment, group.weekday, *check.key, type(scores.noise).__name__, shared, list(arrays)
        for chunk in np.flatnonzero(can_alert).tolist():
            values = [array[chunk] for array in arrays.values()]
            reading = Reading(*about, values, int(group.rows.total_sizes[chunk]), scores.notes.get(chunk, ""))
            found[int(group.rows.index[chunk]), check.needs_target].append(reading)
    return found


def tolerances_only(baseline: "Baseline") -> "Baseline":
    """Only what judging needs, which is a small part. Of a rolling reference's chunks, what later ones look back at."""
    table = baseline.fit.table.filter(pc.field("segment") == "")
    if len(table) and is_rolling(baseline.monitor):
        is_first = (pc.field("metric") == table["metric"][0]) & (pc.field("feature") == table["feature"][0])
        table = table.filter(is_first | pc.field("metric").isin([*MEASURES, CHECKSUMMED]))
    learned = {group: GroupFit(tolerances=one.tolerances) for group, one in baseline.fit.learned.items()}
    return baseline.amended(
        learned=learned, table=table.combine_chunks(), summaries=[], notes=[], explainer=Explainer()
    )


def tolerances_key(baseline: "Baseline") -> str:
    """Tells apart the copies of a baseline that have learned other normals."""
    tolerances = (tolerance for one in baseline.fit.learned.values() for tolerance in one.tolerances.values())
    numbers = np.array(
        [(tolerance.mean, tolerance.centre, tolerance.margin, tolerance.total_n) for tolerance in tolerances]
    )
    return f"{baseline.id}/{hashlib.sha256(numbers.tobytes()).hexdigest()[:16]}"


def judged_again(baseline: "Baseline", layout: ChunkLayout, readings: Mapping[int, Sequence[Reading]]) -> pa.Table:
    """The measurements that these chunks' readings come to, under the thresholds of the baseline's monitor."""
    alike: dict[Any, list[tuple[int, Reading]]] = defaultdict(list)
    for chunk in sorted(readings):
        for reading in readings[chunk]:
            alike[(*reading[:5], repr(reading.shared), *reading.names)].append((chunk, reading))
    checks, no_columns = {check.key: check for check in baseline.plan.checks}, Columns(pa.table({}))
    measured = []
    for series in alike.values():
        first = series[0][1]
        if check := checks.get((first.metric, first.feature)):
            offsets = np.cumsum([0, *(reading.n_rows for _, reading in series)])
            index = np.array([chunk for chunk, _ in series])
            rows = Rows(no_columns, baseline.fit.roles, slice(0, offsets[-1]), offsets, index, False, layout.periods)
            group = Group(first.segment, first.weekday, rows, baseline.learned_of(first.segment, first.weekday))
            measured.append(Measured(group, check, _scores([reading for _, reading in series])))
    return judge(baseline.monitor, baseline.check_alpha, layout, measured)


def with_stored(judged: pa.Table, readings: Mapping[int, Sequence[Reading]], stored: pa.Table) -> pa.Table:
    """The stored measurements, with those of the readings replaced. What still alerts keeps its words."""
    words = {key: note.partition("; ")[2] if is_led else note for key, _, note, is_led in _changes(stored)}
    own = judged["note"].to_pylist()
    for key, place, _, is_led in _changes(judged):
        if key in words:
            own[place] = f"{WILD_CHUNK}; {words[key]}" if is_led else words[key]
    notes = pa.array(own, pa.string())
    read = {(chunk, one.segment, one.metric, one.feature) for chunk, some in readings.items() for one in some}
    others = stored.filter(pa.array([key not in read for key in _keys(stored)], pa.bool_()))
    return pa.concat_tables([others, judged.set_column(MEASUREMENT.get_field_index("note"), "note", notes)])


def _changes(table: pa.Table) -> Iterator[tuple[tuple[Any, ...], int, str, bool]]:
    """The rows whose notes say what changed: the key, the place, the note, and whether other words lead it."""
    is_wild = pc.field("doubt").isin(["wild_chunk"])
    rows = table.append_column("place", pa.array(np.arange(len(table)))).filter((pc.field("severity") > 1) | is_wild)
    for key, row in zip(_keys(rows), rows.select(["place", "note", "span", "doubt"]).to_pylist(), strict=True):
        yield key, row["place"], row["note"], bool(row["span"]) or row["doubt"] == "wild_chunk"


def _keys(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(table[name].to_pylist() for name in ("chunk_index", "segment", "metric", "feature")), strict=True)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind) if field.name not in _NOT_KEPT}


def _given(part: Scores | Distance | Level) -> Iterator[tuple[str, Any]]:
    kind: type = type(part)
    for name, default in _defaults(kind).items():
        if (value := getattr(part, name)) is not default or default is MISSING:
            yield name, value


def _plain(value: Any) -> Any:
    if isinstance(value, Scale):
        return [value.name, value.offset, None if value.knots is None else value.knots.tolist()]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _scores(series: Sequence[Reading]) -> Scores:
    first = series[0]
    columns = zip(*(reading.values for reading in series), strict=True)
    given: dict[str, Any] = first.shared | dict(zip(first.names, map(np.array, columns), strict=True))
    if "scale" in given:
        name, offset, knots = given["scale"]
        given["scale"] = Scale(name, offset, knots and np.array(knots))
    kind = _NOISES[first.noise]
    unused = {"evidence": np.full(len(series), np.nan)} if kind is Distance else {}  # only fitting reads it
    noise = kind(**unused, **{name: given.pop(name) for name in _defaults(kind) if name in given})
    return Scores(noise=noise, notes={place: one.note for place, one in enumerate(series) if one.note}, **given)
