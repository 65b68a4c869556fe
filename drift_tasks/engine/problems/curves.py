"""The areas under the ROC and precision-recall curves, for observed and for expected outcomes alike."""

from itertools import pairwise

import numpy as np

from drift_tasks.engine.parallel import thread_stream

_BAND_ROWS, _MOST_BANDS = 400_000, 64


def areas(
    score: np.ndarray, positive: np.ndarray, usable: np.ndarray | bool = True, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """AUROC and average precision. A row counts as `positive` of a positive, and the rest of a negative."""

    def highest_first(band: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        places = np.flatnonzero((score < band[0]) & (score >= band[1]) & usable)
        places = places[np.argsort(score[places])[::-1]]
        return score[places], positive[places], None if weights is None else weights[places]

    positives = rows = roc = precision = np.float64(0)
    bands = _bands(score)
    for ordered, hits, own in thread_stream(highest_first, bands, len(score) // 2 if len(bands) > 1 else 0):
        if not len(ordered):
            continue
        tally = _Tally(ordered, hits, own, positives, rows)
        roc += (tally.sizes - tally.hits) @ (tally.positives - tally.hits / 2)
        precision += tally.hits @ (tally.positives / tally.rows)
        positives, rows = tally.positives[-1], tally.rows[-1]
    return roc / (positives * (rows - positives)), precision / positives


def _bands(score: np.ndarray) -> list[tuple[float, float]]:
    """Ranges of scores from the top down, small enough to be sorted in the cache. Tied rows enter a curve together."""
    count = min(len(score) // _BAND_ROWS, _MOST_BANDS)
    sample = np.sort(score[:: len(score) // 10_000 + 1]) if count > 1 else score[:0]
    sample = sample[np.isfinite(sample)]
    edges = sample[np.arange(1, count) * len(sample) // count] if len(sample) else []
    return list(pairwise([np.inf, *sorted(set(edges), reverse=True), -np.inf]))


def influences(score: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """How much each observed row pulls on the two areas. An area's sampling variance is the pulls' variance over n."""
    order = np.argsort(score)[::-1]
    is_positive = positive[order]
    tally = _Tally(score[order], is_positive, None if weights is None else weights[order], 0, 0)
    hits, misses, positives, rows = tally.hits, tally.sizes - tally.hits, tally.positives, tally.rows
    share, negatives = positives[-1] / rows[-1], rows - positives
    beaten, beating = 1 - (negatives - misses / 2) / negatives[-1], (positives - hits / 2) / positives[-1]
    roc, precision = hits @ beaten / positives[-1], hits @ (positives / rows) / positives[-1]
    gain, loss = (np.cumsum(part[::-1])[::-1] for part in (hits / rows, hits * positives / rows**2))

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, tally.lengths)

    pulls = np.empty((2, len(order)))
    pulls[0, order] = np.where(is_positive, by_row(beaten - roc) / share, by_row(beating - roc) / (1 - share))
    pulls[1, order] = (is_positive * by_row(positives / rows + gain - precision) - by_row(loss)) / share
    return pulls


class _Tally:
    """For each distinct score, highest first: its rows and positives by weight, and the running totals of both."""

    def __init__(
        self,
        score: np.ndarray,
        positive: np.ndarray,
        weights: np.ndarray | None,
        positives_before: float,
        rows_before: float,
    ) -> None:
        ends = np.append(np.flatnonzero(score[1:] != score[:-1]), len(score) - 1)
        positives = np.cumsum(positive if weights is None else positive * weights, dtype=float)[ends]
        rows = ends + 1.0 if weights is None else np.cumsum(weights)[ends]
        self.lengths = np.diff(ends, prepend=-1)
        self.sizes, self.hits = (
            self.lengths if weights is None else np.diff(rows, prepend=0),
            np.diff(positives, prepend=0),
        )
        self.positives, self.rows = positives + positives_before, rows + rows_before
