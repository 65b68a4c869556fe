"""What realized and estimated performance have in common."""

from typing import Literal

import numpy as np

from drift_tasks.config.parts import LOSSES
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.metrics.base import RowMetric, State
from drift_tasks.engine.problems import labelled
from drift_tasks.engine.wording import counted

FEWEST_ROWS = 300
_WANTED_SD, _BEYOND_A_COIN = 0.02, 0.6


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
        if self.measure in ("confusion_matrix", "bias") or is_reversed:
            return None
        return "lower" if self.measure in LOSSES else "higher"

    def gross_loss(self, usual: float) -> float | None:
        """Half of its edge over a coin."""
        return (usual + 0.5) / 2 if self.measure in ("roc_auc", "accuracy") and usual > _BEYOND_A_COIN else None

    def learns_from_realized(self, state: State, rows: Rows) -> bool:
        """An estimate is of all rows, so it is not held against a reference that has labels only for some kinds."""
        usual = state.get(labelled.STATE)
        return rows.is_reference and not (usual and labelled.Usual(*usual).is_selective)

    def left_out(self, rows: Rows, used: np.ndarray) -> dict[int, str]:
        """For each chunk of which not all rows were used, why."""
        sizes, weights = rows.sizes, rows.weights()
        weighed = sizes if weights is None else rows.count(weights > 0)
        weightless = {
            chunk: f"{counted(sizes[chunk] - weighed[chunk], 'row')} without a positive weight left out"
            for chunk in np.flatnonzero(weighed < sizes).tolist()
        }

        def lacking(chunk: int) -> str:
            if not self.needs_target:
                return f"{counted(weighed[chunk] - used[chunk], 'row')} without the model's output left out"
            return f"{used[chunk]:,} of {counted(sizes[chunk], 'row')} count" if used[chunk] else "no labels yet"

        return joined({chunk: lacking(chunk) for chunk in np.flatnonzero(used < weighed).tolist()}, weightless)


def rows_needed(variance: float) -> int:
    """The chunk size at which a share with this variance for one row has a sampling sd under 0.02."""
    return max(FEWEST_ROWS, int(round(np.nan_to_num(variance) / _WANTED_SD**2, -2)))


def joined(*notes: dict[int, str]) -> dict[int, str]:
    chunks = {chunk for note in notes for chunk in note}
    return {chunk: "; ".join(note[chunk] for note in notes if chunk in note) for chunk in chunks}
