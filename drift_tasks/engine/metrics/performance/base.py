"""What realized and estimated performance have in common."""

from typing import Literal

import numpy as np

from drift_tasks.config.parts import LOSSES
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.metrics.base import RowMetric
from drift_tasks.engine.wording import counted

FEWEST_ROWS = 300
_WANTED_SD = 0.02


class Performance(RowMetric):
    """An estimate's thresholds and sampling error are those of the realized metric on the reference."""

    @property
    def needs_target(self) -> bool:
        return self.name.startswith("realized_")

    def reads_target(self, roles: Roles) -> bool:
        return self.needs_target

    @property
    def measure(self) -> str:
        return self.name.split("_", 1)[1]

    def better(self, usual: float = np.nan) -> Literal["higher", "lower"] | None:
        is_reversed = self.measure == "roc_auc" and usual < 0.5  # the scores fall with the chance
        return (
            None
            if self.measure == "confusion_matrix" or is_reversed
            else "lower"
            if self.measure in LOSSES
            else "higher"
        )

    def left_out(self, sizes: np.ndarray, used: np.ndarray) -> dict[int, str]:
        if self.needs_target:
            return {
                chunk: f"{used[chunk]:,} of {counted(sizes[chunk], 'row')} count" if used[chunk] else "no labels yet"
                for chunk in np.flatnonzero(used < sizes).tolist()
            }
        return {
            chunk: f"{counted(sizes[chunk] - used[chunk], 'row')} without the model's output left out"
            for chunk in np.flatnonzero(used < sizes).tolist()
        }


def rows_needed(variance: float) -> int:
    """The chunk size at which a share with this variance for one row has a sampling sd under 0.02."""
    return max(FEWEST_ROWS, int(round(np.nan_to_num(variance) / _WANTED_SD**2, -2)))


def joined(*notes: dict[int, str]) -> dict[int, str]:
    chunks = {chunk for note in notes for chunk in note}
    return {chunk: "; ".join(note[chunk] for note in notes if chunk in note) for chunk in chunks}
