"""Where a sample of vectors lies, against the reference.

The reference is kept as the centres of small clusters along its principal axes, and never as single vectors, which can
be turned back into texts. Around each new vector goes a ball that reaches to the nearest such cluster. Few other new
vectors fall in it, unless they crowd where the reference has none. The evidence is how unlikely the highest counts
are: a count is negative binomial, with a mean and spread that are measured on held-out vectors of the reference.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import betainc

from drift_tasks.engine.kinds.sampling import SHARED_BY, Maximum

_FEWEST_VECTORS, _LONGEST = 40, 5
_AXES, _CHUNK_ROWS = 64, 2_000
_ROWS_OF_A_SEED, _ROUNDS = 6, 4
_FOLDS, _ENOUGH_HELD_OUT = 4, 1_500
_TOP, _RETRIES, _MOST_EVEN = 3, 10, 2
USUALLY_FAR = 0.005
_MAP_CELLS = 24
_ROUNDING = 1e-5
_BLOCK = 512


class VectorComparison(NamedTuple):
    n: int
    unit: float
    """1/n + 1/N."""
    shift: float
    """The squared distance between the means, in variances along the first axis."""
    crowding: Maximum
    in_crowd: np.ndarray
    crowd_place: list[float]
    is_far: np.ndarray
    counts: np.ndarray
    """On the map."""

    @property
    def crowd_share(self) -> float:
        return float(self.in_crowd.mean())

    @property
    def far_share(self) -> float:
        return float(self.is_far.mean())


@dataclass(frozen=True)
class Clusters:
    n: int
    mean: np.ndarray
    scale: float
    """The root mean square distance from the mean, which is the unit of all else."""
    axes: np.ndarray
    variances: np.ndarray
    """Along each axis."""
    norm_variance: float
    """Of the squared distance from the mean."""
    centres: np.ndarray
    spreads: np.ndarray
    """The mean squared distance of each cluster's vectors from its centre."""
    most_repeated: float
    """The share of the rows that are copies of the commonest vector."""
    edges: np.ndarray
    """Of the map's cells, along the first two axes."""
    counts: np.ndarray
    in_a_ball: float = np.nan
    """How many vectors of a chunk as large as the reference a ball holds, on average."""
    evenness: float = np.nan
    """The shape of the gamma distribution of that mean over the balls."""
    far: float = np.nan
    """The squared distance from the nearest centre that hardly any vector exceeds."""

    @classmethod
    def of(cls, sample: pa.Array, whole: Clusters | None = None) -> Clusters | None:
        if not len(sample) or len(_different(vectors := _matrix(sample))[0]) < _FEWEST_VECTORS:
            return None
        if whole:  # on its axes, so that their maps are the same
            part = replace(whole, n=len(vectors), mean=_mean(vectors))
            centres, spreads, most_repeated = _small_clusters(part._placed(vectors)[0])
            return replace(part, centres=centres, spreads=spreads, most_repeated=most_repeated)
        fold, balls = np.random.default_rng(0).permutation(len(vectors)) % _FOLDS, []
        for held_out in range(min(_FOLDS, 1 + _ENOUGH_HELD_OUT * _FOLDS // len(vectors))):
            trial = cls._fitted(vectors[fold != held_out])
            balls.append(trial._balls(*trial._placed(vectors[fold == held_out])))
        _, counts, distances = np.hstack(balls)
        mean = counts.mean() + 1 / len(counts)
        evenness = mean**2 / max(counts.var() - mean, mean**2 / _MOST_EVEN)
        in_a_ball = mean * (_FOLDS - 1)
        return replace(
            cls._fitted(vectors), in_a_ball=in_a_ball, evenness=evenness, far=np.quantile(distances, 1 - USUALLY_FAR)
        )

    @classmethod
    def _fitted(cls, vectors: np.ndarray) -> Clusters:
        from sklearn.utils.extmath import randomized_svd

        n, mean = len(vectors), _mean(vectors)
        centred = vectors - mean
        norms = np.einsum("ij,ij->i", centred, centred, dtype=float)
        scale = float(np.sqrt(norms.mean())) or 1.0
        centred /= scale
        _, singular, axes = randomized_svd(centred, min(_AXES, n // 4, len(mean)), n_iter=2, random_state=0)
        points = centred @ axes.T
        plane = _plane(points)
        low, high = np.quantile(plane, [0.005, 0.995], axis=0)
        room = np.maximum(0.2 * (high - low), 0.01)
        edges = np.linspace(low - room, high + room, _MAP_CELLS + 1).T.round(5)
        variances = np.maximum(singular.astype(float) ** 2 / n, _ROUNDING**2)
        spread = float((norms / scale**2).var())
        return cls(n, mean, scale, axes, variances, spread, *_small_clusters(points), edges, _on_map(plane, edges))

    @property
    def chunk_rows(self) -> int:
        return min(_CHUNK_ROWS, self.n)

    def read(self, sample: pa.Array) -> VectorComparison | None:
        if not (n := len(sample)):
            return None
        vectors = _matrix(sample)
        points, off_axes = self._placed(vectors)
        radii, counts, distances = self._balls(points, off_axes)
        fullest = np.argsort(-counts, kind="stable")[:_TOP]
        expected = self.in_a_ball * n / self.n
        chance = betainc(max(counts[fullest].mean(), 1e-9), self.evenness, expected / (expected + self.evenness))
        crowd = (_distances(points[fullest], points) - radii[fullest, None]).min(axis=0) <= 0
        shift = (vectors.mean(axis=0, dtype=float) - self.mean) / self.scale
        unit = 1 / n + 1 / self.n
        # Minus the logarithm of the least of n chances is about log(n), with an exponential tail. The rest was fitted
        # to unchanged chunks: balls overlap, and what is not known about them matters more as a chunk grows.
        usual = max(np.log(n * (1 + n / self.n)) - 1.25, 1), np.hypot(1, n / self.n)
        crowding = Maximum(*2 * unit * np.array([-np.log(max(chance, 1e-300)), *usual]))
        return VectorComparison(
            n=n,
            unit=unit,
            shift=shift @ shift / self.variances[0],
            crowding=crowding,
            in_crowd=crowd,
            crowd_place=_plane(points)[fullest[0]].clip(*self.edges[:, [0, -1]].T).round(2).tolist(),
            is_far=distances > self.far + _ROUNDING,
            counts=_on_map(_plane(points), self.edges),
        )

    def _placed(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along the axes, and the squared distance from them."""
        centred = ((vectors - self.mean) / np.float32(self.scale)).clip(-1e6, 1e6)
        points = centred @ self.axes.T
        return points, np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", points, points)

    def _balls(self, points: np.ndarray, off_axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each ball's squared radius and the other points in it, and each point's squared distance from a cluster."""
        # Half the spread: the nearest of a cluster's vectors lies between its centre and its average one.
        _, radii = _nearest(points, self.centres, self.spreads / 2)
        # Copies count once, as they did in the reference, unless there are far more than it or a retry has.
        firsts, copies = _different(points)
        counts = np.zeros(len(points))
        counts[firsts] = np.maximum(copies - _RETRIES - 3 * self.most_repeated * len(points), 0)
        for block in (firsts[block] for block in _blocks(len(firsts))):
            in_ball = _distances(points[block], points[firsts]) < radii[block, None] - _ROUNDING
            counts[block] += np.maximum(np.count_nonzero(in_ball, axis=1) - 1, 0)
        return radii, counts, radii + off_axes


def _matrix(sample: pa.Array) -> np.ndarray:
    """Vectors far longer than most are shortened, or one of them would set the mean and the axes."""
    vectors = sample.flatten().to_numpy().reshape(len(sample), -1)
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors * np.minimum(_LONGEST * np.median(norms) / norms, 1)[:, None]


def _mean(vectors: np.ndarray) -> np.ndarray:
    return vectors.mean(axis=0, dtype=float).astype(np.float32)


def _different(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each different point comes first, and its copies. An encoder's copies may differ in their last digits."""
    along = points @ np.random.default_rng(0).standard_normal((points.shape[1], 4), np.float32)
    return np.unique((along / (along.std() or 1)).round(3), axis=0, return_index=True, return_counts=True)[1:]


def _small_clusters(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Lloyd's k-means. Before the last round, clusters that would give their vectors away are dissolved."""
    from scipy.sparse import csr_array

    firsts, copies = _different(points)
    points, n = points[np.sort(firsts)], len(firsts)
    centres = points[np.random.default_rng(0).choice(n, max(n // _ROWS_OF_A_SEED, 1), replace=False)]
    for turn in range(_ROUNDS):
        _, nearest, sizes = np.unique(_nearest(points, centres)[0], return_inverse=True, return_counts=True)
        means = csr_array((1 / sizes[nearest], (nearest, np.arange(n)))) @ points
        spreads = np.bincount(nearest, ((points - means[nearest]) ** 2).sum(axis=1)) / sizes
        kept = sizes >= (SHARED_BY if turn >= _ROUNDS - 2 else 2)
        centres = means[kept].astype(np.float32)
    return centres, spreads[kept].astype(np.float32), (copies.max() - 1) / copies.sum()


def _nearest(points: np.ndarray, centres: np.ndarray, added: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    nearest, least = np.zeros(len(points), int), np.zeros(len(points), np.float32)
    for block in _blocks(len(points)):
        distances = _distances(points[block], centres, added)
        nearest[block] = distances.argmin(axis=1)
        least[block] = np.take_along_axis(distances, nearest[block, None], axis=1)[:, 0]
    return nearest, least


def _distances(points: np.ndarray, others: np.ndarray, added: np.ndarray | float = 0) -> np.ndarray:
    """Squared: |p|² − 2·p·o + |o|², as one product of matrices."""
    ones = np.ones(max(len(points), len(others)), np.float32)
    left = np.column_stack([-2 * points, np.einsum("ij,ij->i", points, points), ones[: len(points)]])
    return left @ np.column_stack([others, ones[: len(others)], np.einsum("ij,ij->i", others, others) + added]).T


def _blocks(n: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, n, _BLOCK)]


def _plane(points: np.ndarray) -> np.ndarray:
    return points[:, [0, min(1, points.shape[1] - 1)]].astype(float)


def _on_map(plane: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Counts, indexed [y, x]. What lies outside goes to the rim."""
    x, y = (along[1:-1].searchsorted(values) for along, values in zip(edges, plane.T, strict=True))
    return np.bincount(y * _MAP_CELLS + x, minlength=_MAP_CELLS**2).reshape(_MAP_CELLS, -1).astype(np.int32)
