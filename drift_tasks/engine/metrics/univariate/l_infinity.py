"""The largest change in any one category's share."""

import numpy as np

from drift_tasks.engine.categorical import CategoricalChunks
from drift_tasks.engine.metrics.base import DriftMetric, Scores
from drift_tasks.engine.noise import Distance, held_out


class LInfinity(DriftMetric):
    names = ("l_infinity",)
    kinds = ("categorical",)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def score(self, column: CategoricalChunks) -> Scores:
        reference = column.reference
        shares = reference.cells / reference.n
        changes = np.abs(column.cells / column.n[:, None] - shares)
        if not reference.is_pooled:  # each unseen level counts on its own
            changes[:, -1] = column.unseen.commonest_rows / column.n
        largest = changes.max(axis=1)

        # The largest of k squared normal errors has a mean of about 1 + ln k, and far out is one of them plus 2·ln k.
        unit, growth = held_out(column.n, reference.n, column.is_reference)
        variances = shares * (1 - shares)
        rivals = ((variances / variances.max()) ** 2).sum() if variances.max() else 1
        crowd = np.log(rivals) if np.count_nonzero(shares) > 2 else 0
        variance = (np.sqrt(variances.max() * unit) + 0.7 * unit) ** 2  # counts are skewed
        noise = Distance(
            evidence=(largest * growth) ** 2,
            mean=variance * (1 + crowd),
            sd=variance * (np.sqrt(2) + crowd / 9),
            shape=0.5,
            effect=0.2**2,
            at_most_one=True,
        )
        return Scores(largest, column.n, noise)
