"""Which columns are features, and of which kind, by what the reference holds in them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.config import Monitor
from drift_tasks.config.parts import Kind
from drift_tasks.engine.chunks import privacy
from drift_tasks.engine.chunks.clocks import Clock
from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.decoding import commonest_first, family, is_number, numbers_of
from drift_tasks.engine.chunks.unstructured import guess_kind, holds_lists_of_numbers
from drift_tasks.engine.parallel import thread_map
from drift_tasks.errors import DataError
from drift_tasks.personal import quoted
from drift_tasks.timestamps import parse_timestamps

_TABULAR = ("continuous", "categorical")
MAX_CODES = 39
"""An integer column with more distinct values than this is continuous."""
_INSPECTED_ROWS, _SPACED_ROWS = 500_000, 2_000

IDENTIFIER, DATES = "looks like an identifier", "holds dates or times"
_ROWS_TO_TELL_AN_IDENTIFIER = 50
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[_ .])(id|key|index))$|[a-z]I[dD]$")
_FRACTION = r"^[-+]?\d*\.\d"
_STRAY_WORDS, _MOST_WORDED = 10, 0.5  # more different words are codes, as V57 is among diagnoses
_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([T ]\d.*)?$"


def find_features(monitor: Monitor, columns: Columns) -> tuple[dict[str, Kind], dict[str, str]]:
    """With the reason why each other column is none."""
    taken = {*monitor.ignore, *monitor.unstructured, *(monitor.role_columns if monitor.features is None else [])}
    names = [name for name in (columns.types if monitor.features is None else monitor.features) if name not in taken]
    numbers = filter(None, [*monitor.continuous, monitor.weight])
    declared = dict.fromkeys(numbers, "continuous") | dict.fromkeys(monitor.categorical, "categorical")
    declared |= {name: "categorical" for name, is_set in monitor.personal.items() if is_set}
    listed = monitor.features is not None

    clock = None
    if monitor.timestamp and monitor.timestamp in columns.types and not listed and columns.n_rows:
        few = columns.only(np.linspace(0, columns.n_rows - 1, min(columns.n_rows, _SPACED_ROWS)).astype(int))
        stored = few.raw(monitor.timestamp)
        times = parse_timestamps(stored, monitor.timestamp, monitor.timezone, monitor.timestamp_format)
        clock = Clock(few, times, monitor.timezone)

    def kind_of(name: str) -> str:
        kind = declared.get(name) or _kind(columns, name, listed)
        if clock and name not in declared and family(columns.types[name]) == "number" and kind in _TABULAR:
            kind = clock.told_by(name) or kind

        # A continuous column's values are stored, and a categorical one's need not be.
        is_guessed = kind == "continuous" and name not in monitor.personal
        return "categorical" if is_guessed and _holds_personal_numbers(columns, name) else kind

    verdicts = thread_map(kind_of, names, columns.n_rows)
    features: dict[str, Any] = {name: kind for name, kind in zip(names, verdicts, strict=True) if kind in _TABULAR}
    left_out = {name: why for name, why in zip(names, verdicts, strict=True) if name not in features}
    if listed and left_out:
        raise DataError(
            *(f"features: Column {name!r} cannot be monitored: it {why}." for name, why in left_out.items())
        )
    return features, left_out


def about_features(columns: Columns, features: dict[str, Kind], left_out: dict[str, str]) -> list[str]:
    """A sentence for each column that is left out, or has words among its numbers."""
    notes = [f"Column {name!r} is left out: it {why}." for name, why in left_out.items()]
    for name in (name for name, kind in features.items() if kind == "continuous"):
        if family(columns.types[name]) == "text" and (words := _words_in(columns, name)):
            told = f"text such as {quoted(words.example)}" if words.example else "text"
            if words.share > _MOST_WORDED:
                raise DataError(f"column {name!r} should hold numbers, but holds mostly {told}")
            notes.append(f"Column {name!r} holds numbers, but also {told}, which counts as missing.")
    return notes


def is_personal(monitor: Monitor, columns: Columns, name: str) -> bool:
    if name in monitor.personal:
        return monitor.personal[name]
    column = _inspected(columns, name).categories(name)
    order, counts = commonest_first(column)
    return privacy.has_personal_levels(name, column.levels.take(order), counts)


def _kind(columns: Columns, name: str, listed: bool) -> str:
    """The column's type, or why it is no feature. A column that `features` lists is never taken for an identifier."""
    kind = columns.types[name]
    if family(kind) == "time":
        return DATES
    if holds_lists_of_numbers(kind):
        return "holds lists of numbers; list it under embeddings to use them"
    if family(kind) == "other":
        return f"has the type {kind}"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "continuous"
    if pa.types.is_integer(kind):
        return _integer_kind(_inspected(columns, name), name, listed)
    return _text_kind(_inspected(columns, name), name, listed) if family(kind) == "text" else "categorical"


def _text_kind(columns: Columns, name: str, listed: bool) -> str:
    codes, levels, _ = columns.categories(name)
    sizes = np.bincount(codes, minlength=len(levels) + 1)[:-1]
    if not len(levels):
        return "categorical"
    unique = sizes.sum() >= _ROWS_TO_TELL_AN_IDENTIFIER and np.count_nonzero(sizes) > 0.95 * sizes.sum()
    has_fractions = pc.mean(pc.match_substring_regex(levels[:1000], _FRACTION)).as_py() >= 0.5
    are_codes = unique or _IDENTIFIER_NAME.search(name) or pc.match_substring_regex(levels[:1000], r"^0\d").true_count
    if len(levels) > MAX_CODES and (has_fractions or not are_codes) and _has_stray_words(columns, name):
        return "continuous"
    if listed:
        return "categorical"
    if pc.all(pc.match_substring_regex(levels[:100], _DATE)).as_py():
        return DATES
    if not unique:
        return "categorical"
    if guessed := guess_kind(pa.chunked_array([levels])):
        return f"holds {'free text; list it under text' if guessed == 'text' else 'vectors; list it under embeddings'}"
    return "holds numbers as text; list it under continuous to use them" if has_fractions else IDENTIFIER


def _integer_kind(columns: Columns, name: str, listed: bool) -> str:
    values = columns.raw(name).drop_null().to_numpy()
    ordered = np.sort(values)
    distinct = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if distinct <= MAX_CODES and (distinct <= 2 or distinct <= len(values) / 2):
        return "categorical"
    if listed:
        return "continuous"
    counts_up = distinct == len(values) >= _ROWS_TO_TELL_AN_IDENTIFIER and (
        np.array_equal(values, ordered) or int(ordered[-1]) - int(ordered[0]) < 2 * len(values)
    )
    return IDENTIFIER if counts_up or _IDENTIFIER_NAME.search(name) else "continuous"


class _Words(NamedTuple):
    example: str | None
    """The commonest, unless it may be one person's."""
    share: float
    distinct: int


def _words_in(columns: Columns, name: str) -> _Words | None:
    """The values of a text column that are no numbers."""
    column = _inspected(columns, name).categories(name)
    order, counts = commonest_first(column)
    levels = column.levels.take(order)
    words = np.flatnonzero(pc.invert(is_number(levels)))
    if not len(words):
        return None
    example = levels[words[0]].as_py() if privacy.is_shared(counts[words[0]], len(levels)) else None
    return _Words(example, counts[words].sum() / counts.sum(), len(words))


def _has_stray_words(columns: Columns, name: str) -> bool:
    words = _words_in(columns, name)
    return words is not None and words.distinct <= _STRAY_WORDS and words.share <= _MOST_WORDED


def _holds_personal_numbers(columns: Columns, name: str) -> bool:
    if family(columns.types[name]) not in ("number", "text"):
        return False
    first, is_text = next(columns.parts(name))[:1000], family(columns.types[name]) == "text"
    values = numbers_of([first], len(first), name, is_text)
    if 2 * np.count_nonzero(values < 1e5) > np.count_nonzero(np.isfinite(values)):  # as nearly always
        return False
    inspected = _inspected(columns, name)
    values = numbers_of(inspected.parts(name), inspected.n_rows, name, is_text)
    values = values[np.isfinite(values)]
    return privacy.has_personal_numbers(name, np.unique(values), len(values))


def _inspected(columns: Columns, name: str) -> Columns:
    if columns.n_rows <= _INSPECTED_ROWS:
        return columns
    # Runs of rows from all over the data, since a take would first join the whole column.
    column, run = columns.raw(name), _INSPECTED_ROWS // 100
    runs = [column.slice(columns.n_rows // 100 * part, run) for part in range(100)]
    return Columns(pa.table({name: pa.chunked_array([chunk for part in runs for chunk in part.chunks], column.type)}))
