"""Which values of a column are real categories, and may be stored and shown by name. Others are only counted."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from drift_tasks.engine.chunks.decoding import Categories, categories_of
from drift_tasks.personal import identifies, names_people

_FEW_LEVELS = 20
"""A column such as `phone` with so few values holds kinds of phone."""
_CROWD = 1_000
_INSPECTED_LEVELS = 200
_SHARED_BY_ROWS = 5
_LONGEST_NAME = 100


def has_personal_levels(name: str, levels: pa.Array, counts: np.ndarray) -> bool:
    """The levels are commonest first. A crowd of levels in which most rows are rare ones is a list of ids."""
    inspected = levels[:_INSPECTED_LEVELS].to_pylist()
    if 2 * sum(map(identifies, inspected)) > len(inspected):
        return True
    if names_people(name) and len(levels) > _FEW_LEVELS:
        return True
    return len(levels) > _CROWD and 2 * counts[counts >= counts.sum() / 200].sum() < counts.sum()


def has_personal_numbers(name: str, values: np.ndarray, n_rows: int) -> bool:
    """Whether these distinct, rising numbers are phone or account numbers, and not amounts or times."""
    if len(values) <= _FEW_LEVELS:
        return False
    low, high = values[len(values) // 20], values[-1]
    if names_people(name):
        return bool(low >= 1e5)
    are_times = any(unit <= low and high < 2.2 * unit for unit in (1e9, 1e12, 1e15, 1e18))
    are_times |= any(1.9 * unit <= low and high < 2.1 * unit for unit in (1e9, 1e11, 1e13))  # as 2026010914
    recur = len(values) < 0.5 * n_rows
    return bool(low >= 1e8 and recur and not are_times and (values % 1 == 0).all() and (values % 10 > 0).mean() > 0.5)


def name_of(level: str, key: int) -> str | None:
    """None for a value that identifies someone. A long one is cut short, and stays distinct."""
    if identifies(level):
        return None
    return level if len(level) <= _LONGEST_NAME else f"{level[:_LONGEST_NAME]}… {key >> 48:04x}"


def is_shared(rows: int, n_levels: int) -> bool:
    """Among many levels, one that hardly any rows have may be one person's."""
    return rows >= _SHARED_BY_ROWS or n_levels <= _FEW_LEVELS


def pseudonym(key: int) -> str:
    return f"(hidden {key >> 32:08x})"


def shown_levels(column: Categories, is_personal: bool) -> list[str]:
    """Each level as it is, or its pseudonym."""
    pairs = zip(column.levels.to_pylist(), column.keys.tolist(), strict=True)
    return [pseudonym(key) if is_personal or identifies(level) else level for level, key in pairs]


def masked(table: pa.Table, categories: Collection[str], personal: Collection[str]) -> pa.Table:
    """The rows with pseudonyms for the personal values of these columns. A column that has none stays as it is."""
    for place, name in enumerate(table.column_names):
        if name in categories or name in personal:
            column = categories_of([table[name]], len(table), name)
            shown = shown_levels(column, name in personal)
            if shown != column.levels.to_pylist():
                table = table.set_column(place, name, pa.array([*shown, None]).take(column.codes))
    return table
