"""Whether a chunk's labelled rows stand for the chunk as the reference's stood for theirs.

Labels may come only for approved rows, or sooner for one outcome than for the other. Performance on such rows differs
from the reference's though the model is as good as ever. The model's own output gives that away, since every row has
it: the labelled rows' mean output is then not that of all rows. Labels that are missing at random leave no such gap,
however hurt the model is.
"""

from typing import NamedTuple

import numpy as np

from drift_tasks.engine.chunks.rows import Rows
from drift_tasks.engine.problems.classes import MISSING
from drift_tasks.engine.problems.outcomes import classes_in, scored_classes
from drift_tasks.engine.records import CANNOT_TELL
from drift_tasks.engine.wording import counted

STATE = "labelled rows"
_ROWS_OF_A_CHUNK, _MOST_CLASSES = 50_000, 10
_SURE, _LIKELY = 3.5, 3.0  # in standard errors
_LEAST_GAP, _OF_THE_RAREST_CLASS = 0.05, 0.2
_NEARLY_AS_MANY = 0.98


class Usual(NamedTuple):
    """Of the reference's best-labelled chunks. Arrays have an entry for each class, or one."""

    coverage: float
    gap: np.ndarray
    """The labelled rows' mean output less that of all rows."""
    gap_variance: np.ndarray
    least_gap: np.ndarray
    """That can matter."""
    output_sd: np.ndarray
    outcome: np.ndarray
    outcome_sd: np.ndarray
    slope: np.ndarray
    """Of the output on the outcome."""

    @property
    def is_selective(self) -> bool:
        return bool((abs(self.gap) > np.maximum(_SURE * np.sqrt(self.gap_variance), self.least_gap)).any())


class _Chunks(NamedTuple):
    n: np.ndarray
    labelled: np.ndarray
    gap: np.ndarray
    """Indexed [class, chunk], like the mean outcome."""
    outcome: np.ndarray

    @property
    def unit(self) -> np.ndarray:
        """The variance of the gap, if labels are missing at random and the output's is 1."""
        return 1 / self.labelled - 1 / self.n


def fit_usual(reference: Rows) -> Usual | None:
    rows = reference.thinned(_ROWS_OF_A_CHUNK)
    outputs, outcomes = _outputs_and_outcomes(rows)
    chunks = _summed(rows, outputs, outcomes)
    if not chunks.labelled.any():
        return None
    coverage = np.nan_to_num(chunks.labelled / chunks.n)
    best = np.quantile(coverage[coverage > 0], 0.9, method="higher")
    is_full = (coverage > 0) & (coverage >= _NEARLY_AS_MANY * best - 2 * np.sqrt(best * (1 - best) / chunks.n))
    shares = chunks.labelled[is_full] / chunks.labelled[is_full].sum()
    has_output = np.isfinite(outputs).all(axis=0)
    output_sd = outputs[:, has_output].std(axis=1)
    used = is_full[rows.chunk] & has_output & np.isfinite(outcomes[0])
    outputs, outcomes = outputs[:, used], outcomes[:, used]
    outcome, outcome_sd = outcomes.mean(axis=1), outcomes.std(axis=1)
    # When a class is rare, few rows are all that there are of it.
    rarest = np.minimum(outcome, 1 - outcome) if rows.roles.classes else 1
    return Usual(
        coverage=coverage[is_full] @ shares,
        gap=chunks.gap[:, is_full] @ shares,
        gap_variance=output_sd**2 * (chunks.unit[is_full] @ shares**2),
        least_gap=output_sd * np.minimum(_LEAST_GAP, _OF_THE_RAREST_CLASS * rarest + 1e-6),
        output_sd=output_sd,
        outcome=outcome,
        outcome_sd=outcome_sd,
        slope=np.nan_to_num(((outcomes - outcome[:, None]) * outputs).mean(axis=1) / outcome_sd**2),
    )


def unlike_chunks(usual: Usual, whole: Rows) -> dict[int, str]:
    """Those whose labels cannot be compared with the reference's, each with a note."""
    rows = whole.thinned(_ROWS_OF_A_CHUNK)
    chunks = _summed(rows, *_outputs_and_outcomes(rows))
    gap, gap_variance, least_gap, output_sd, outcome, outcome_sd, slope = (part[:, None] for part in usual[1:])
    moved, error = chunks.gap - gap, np.sqrt(output_sd**2 * chunks.unit + gap_variance)
    # Where labels are selective by nature, the gap follows the share of rows that are selected.
    by_output = abs(moved) > np.maximum(np.maximum(_SURE * error, least_gap), abs(gap) / 2)

    # A few early labels may all be of one outcome, and still be too few to show a gap. Then the mix of outcomes counts
    # as the model's doing only if the gap is clearly smaller than selection by outcome would have made it.
    mix = chunks.outcome - outcome
    is_early = chunks.labelled / chunks.n < _NEARLY_AS_MANY * usual.coverage
    is_odd = abs(mix) > _LIKELY * outcome_sd / np.sqrt(chunks.labelled)
    is_ruled_out = np.sign(slope * mix) * (slope * mix - moved) > _LIKELY * error
    is_unlike = (by_output | (is_early & is_odd & ~is_ruled_out)).any(axis=0)
    labelled = chunks.labelled / chunks.n * whole.sizes
    return {
        chunk: f"{CANNOT_TELL}: {labelled[chunk]:,.0f} of {counted(whole.sizes[chunk], 'row')} have a label, and they "
        "are another selection than the reference's, as when one outcome is known sooner or only for some predictions"
        for chunk in np.flatnonzero(is_unlike & (chunks.labelled > 0)).tolist()
    }


def _outputs_and_outcomes(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Indexed [class, row]; NaN where missing. A class's output is its score, or else whether it was predicted."""
    roles = rows.roles
    if not roles.classes:
        return rows.numbers(roles.model_outputs[0])[None], rows.targets()[None]

    def indicators(name: str | None) -> np.ndarray:
        found = classes_in(rows, name)
        return np.where(found != MISSING, found == np.array(numbers)[:, None], np.nan)

    numbers = (scored_classes(rows) if roles.scores else range(len(roles.classes.names)))[:_MOST_CLASSES]
    scores = [rows.numbers(name) for name in roles.scores[:_MOST_CLASSES]]
    return np.array(scores) if scores else indicators(roles.prediction), indicators(roles.target)


def _summed(rows: Rows, outputs: np.ndarray, outcomes: np.ndarray) -> _Chunks:
    has_output = np.isfinite(outputs).all(axis=0)
    has_label = has_output & np.isfinite(outcomes[0])

    def means(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        sums = [values[:, span].sum(axis=1, where=chosen[span]) for span in rows.spans]
        return np.transpose(sums) / rows.count(chosen)

    gap = means(outputs, has_label) - means(outputs, has_output)
    return _Chunks(rows.count(has_output), rows.count(has_label), gap, means(outcomes, has_label))
