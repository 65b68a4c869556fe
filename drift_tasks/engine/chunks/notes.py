"""What a person should know about how the rows were cut."""

from collections.abc import Collection, Iterable

import numpy as np

from drift_tasks.config import Monitor
from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.wording import counted


def about_added(monitor: Monitor, known: Collection[str] | None, names: Iterable[str]) -> list[str]:
    """Of the data's columns, those that might have been features if the reference had had them. See `Roles.known`."""
    added = sorted(set(names) - {*known, *monitor.role_columns, *monitor.ignore}) if known else []
    listed = ", ".join(map(repr, added[:10])) + (", …" if len(added) > 10 else "")
    return [f"Not watched, as the reference lacks them: {listed}. Use features or ignore."] if added else []


def about_chunks(layout: ChunkLayout, min_rows: dict[str, int], noun: str = "chunk") -> list[str]:
    sizes = np.diff(layout.offsets)
    notes = [f"Left out: {counted(layout.untimed, 'row')} with no timestamp."] if layout.untimed else []
    if empty := np.count_nonzero(sizes == 0):
        notes.append(f"No rows in {empty:,} of {counted(len(sizes), noun)}.")
    sizes, total = sizes[sizes > 0], counted(len(sizes), noun)
    for least in sorted({size for size in min_rows.values() if (sizes < size).any()}, reverse=True)[:3]:
        metrics = [name for name, size in min_rows.items() if size == least]
        notes.append(
            f"Small chunks: {np.count_nonzero(sizes < least):,} of {total} (the smallest has "
            f"{counted(sizes.min(), 'row')}); at least {least:,} rows are recommended for {', '.join(metrics)}."
        )
    return notes
