"""Drift and signs of breakage in embeddings."""

import numpy as np

from drift_tasks.engine.kinds.embedding import EmbeddingChunks
from drift_tasks.engine.kinds.sampling import field_of, noise_of
from drift_tasks.engine.metrics.base import ColumnSign, DriftMetric, Scores, State
from drift_tasks.engine.noise import LOG, Distance, Level, share_level
from drift_tasks.engine.wording import change, percent


def _read(column: EmbeddingChunks, *names: str) -> list[np.ndarray]:
    return [field_of(column.readings, name, len(column.n)) for name in names]


class EmbeddingShift(DriftMetric):
    """The distance between the mean vectors, in standard deviations along the reference's first principal axis."""

    names = ("embedding_shift",)
    kinds = ("embedding",)

    def score(self, column: EmbeddingChunks) -> Scores:
        square, unit, n = _read(column, "shift", "unit", "n")
        if not (model := column.reference.model):
            return Scores(square, column.n, Distance(square, np.nan, np.nan, 1, effect=1))
        # Σλ·z² over the axes' variances λ, which sum to 1, has the cumulants Σλ, 2Σλ² and 8Σλ³ (Imhof 1961). Those
        # beyond the kept axes count as large as the last. In a small chunk, vectors of uneven size add to the variance.
        variances, first = model.variances, model.variances[0]
        second, third = ((variances**k).sum() + max(1 - variances.sum(), 0) * variances[-1] ** (k - 1) for k in (2, 3))
        sd = unit * np.sqrt(2 * second + model.norm_variance / n) / first
        noise = Distance(square, unit / first, sd, second**3 / third**2 / 2, effect=1)
        return Scores(np.sqrt(square), column.n, noise)


class NewCluster(DriftMetric):
    """The evidence for a crowd of vectors where the reference has few, as the shift in sd that would give as much."""

    names = ("new_cluster",)
    kinds = ("embedding",)
    budget_parts = 8

    def score(self, column: EmbeddingChunks) -> Scores:
        [share] = _read(column, "crowd_share")
        noise = noise_of(column.crowding, len(column.n), column.reference.varies, shape=1)
        return Scores(
            np.sqrt(noise.evidence),
            column.n,
            noise,
            explain=lambda chunk, _: (
                f"about {percent(share[chunk])} of rows form a cluster where the reference has few"
            ),
        )


class VectorSign(ColumnSign):
    kinds = ("embedding",)


class ZeroVectorRate(VectorSign):
    names = ("zero_vector_rate",)

    def read(self, state: State, column: EmbeddingChunks) -> Scores:
        rate = column.zeros / column.n
        return Scores(
            rate,
            column.n,
            share_level(column.n, effect=0.1, beyond_chance=True),
            explain=lambda chunk, before: f"zero vectors {change(before, rate[chunk], as_percent=True)}",
        )


class MalformedRate(VectorSign):
    """Vectors of another length than most of the reference's, or with an item that is no finite number."""

    names = ("malformed_rate",)

    def read(self, state: State, column: EmbeddingChunks) -> Scores:
        rate = column.malformed / column.n
        return Scores(
            rate,
            column.n,
            share_level(column.n, effect=0, beyond_chance=True),
            explain=lambda chunk, before: f"malformed vectors {change(before, rate[chunk], as_percent=True)}",
        )


class VectorNorm(VectorSign):
    """The geometric mean of the norms. It moves when a step that normalizes is added or lost."""

    names = ("vector_norm",)
    upper_only = False

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, np.inf

    def fit(self, column: EmbeddingChunks) -> State:
        logs, n = column.log_norms, max(column.sound.sum(), 1)
        return {"variance": float(max(logs @ logs / n - (logs.sum() / n) ** 2, 0))}

    def read(self, state: State, column: EmbeddingChunks) -> Scores:
        norm = np.exp(np.bincount(column.rows.chunk, column.log_norms, len(column.n)) / column.sound)
        noise = Level((state["variance"] + 1e-6) / column.sound, scale=LOG, least_reach=np.log(1.1))
        return Scores(
            norm,
            column.sound,
            noise,
            explain=lambda chunk, before: f"norm of the vectors {change(before, norm[chunk])}",
        )


class FarVectorRate(VectorSign):
    """Vectors that are further from every cluster of the reference than nearly all of its own."""

    names = ("far_vector_rate",)

    def read(self, state: State, column: EmbeddingChunks) -> Scores:
        rate, n = _read(column, "far_share", "n")
        return Scores(
            rate,
            np.nan_to_num(n),
            share_level(n, effect=2),
            explain=lambda chunk, _: (
                f"{percent(rate[chunk])} of vectors are far from all of the reference's, as if from another encoder"
            ),
        )
