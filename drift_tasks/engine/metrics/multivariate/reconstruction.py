"""How badly the reference's principal axes reconstruct a row. It rises when the features stop moving together."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from drift_tasks.engine.chunks.decoding import Categories, commonest_first
from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, gathered
from drift_tasks.engine.metrics.base import NothingToLearn, Scores, State, SummedMetric
from drift_tasks.engine.metrics.encoding import EncodedBlock, Sums, map_blocks, sum_blocks
from drift_tasks.engine.noise import Level, Numbers, allowing_for_skew
from drift_tasks.engine.parallel import thread_map
from drift_tasks.engine.wording import change, percent

_FOLDS = 5
# A reference with more rows is fitted on a sample. A chunk's mean error is then good to a hundredth of a row's sd.
_MOST_ROWS, _SAMPLED_ROWS, _SAMPLED_OF_A_CHUNK = 1_000_000, 250_000, 10_000
_SHOWN_FEATURES = 10


class ReconstructionError(SummedMetric):
    names = ("reconstruction_error",)
    has_wild_chunks = True

    variance: float = Field(default=0.65, gt=0, lt=1)
    """Keep the fewest axes that hold more than this share of the variance."""
    components: int | None = Field(default=None, ge=1)
    """Keep this many axes instead."""

    def blind_to(self, lower: np.ndarray, upper: np.ndarray, usual: Numbers) -> tuple[np.ndarray, str]:
        return (upper > 10 * usual) & (usual > 0), "ten times the usual error"

    def unsuited(self, roles: Roles) -> str | None:
        return None if len(self.columns(roles)) >= 2 else "needs two features or more"

    def columns(self, roles: Roles) -> list[str]:
        return self.chosen or list(roles.features)

    def samples(self, rows: Rows) -> list[Rows]:
        if not rows.is_reference or len(rows) <= _MOST_ROWS:
            return []
        return [rows.thinned(max(_SAMPLED_ROWS // np.count_nonzero(rows.sizes), _SAMPLED_OF_A_CHUNK))]

    def fit(self, reference: Rows) -> State:
        if len(reference) < 2 * _FOLDS:
            raise NothingToLearn("the reference has too few rows")
        names = self.columns(reference.roles)
        codings = thread_map(lambda name: _coding(reference, name), names, len(reference))
        encoding = dict(zip(names, codings, strict=True))
        as_new = np.array([[_shift_if_new(how, len(reference))] for how in encoding.values()])
        rows = next(gathered(self.samples(reference)), reference)
        scatter = np.zeros((_FOLDS, len(names), len(names)))
        for fold, product in map_blocks([rows], [encoding], _scatter, _FOLDS):
            scatter[fold] += product
        total = scatter.sum(axis=0)
        sd = np.sqrt(total.diagonal() / len(rows))
        varying = np.count_nonzero(sd)
        sd[sd == 0] = 1

        scatters = [each / np.outer(sd, sd) for each in (total, *(total - scatter))]
        (variances, axes), *without_a_fold = thread_map(np.linalg.eigh, scatters, total.size)
        enough = 1 + np.count_nonzero(np.cumsum(variances[::-1]) <= self.variance * variances.sum())
        # With every axis kept, the error would be rounding noise.
        dropped = len(names) - max(0, min(self.components or enough, varying - 1))
        lost = axes[:, :dropped].T / sd
        residual = lost.T @ lost  # x·residual·x is the squared error of a centred row x

        # Axes fit the rows they were found from better than new rows, so each fold is also scored by the others' axes.
        others = [found[:, :dropped].T / sd for _, found in without_a_fold]
        both = partial(_held_out_and_errors, others=others, shift=as_new, residual=residual)
        [sums] = sum_blocks([rows], [encoding], both, 5 + len(names), _FOLDS)
        held_out = sums[:3]
        mean, square, cube = held_out.sum(axis=1) / len(rows)
        variance = max(square - mean**2, 0)

        state = {"encoding": encoding, "residual": residual, "held_out": held_out[0] / rows.sizes}
        state |= {"variance": variance, "skewness": (cube - 3 * mean * variance - mean**3) / (variance**1.5 or 1)}
        state |= {"squares": (residual * (total / len(rows) + as_new @ as_new.T)).sum(axis=1), "sums": sums[3:]}
        return {self.name: state}

    def summarize(self, states: Sequence[State], groups: Sequence[Rows]) -> list[np.ndarray]:
        if groups[0].is_reference:  # the fit has them from its last pass, and need not store them
            return [state[self.name].pop("sums") for state in states]
        encodings, residuals = ([state[self.name][key] for state in states] for key in ("encoding", "residual"))
        return sum_blocks(
            groups, encodings, lambda block: _errors(block, residuals[block.group]), 2 + len(encodings[0])
        )

    def from_sums(self, state: State, rows: Rows, sums: np.ndarray) -> list[Scores]:
        fitted, n = state[self.name], sums[0].astype(int)
        names = list(fitted["encoding"])
        mean, squares = sums[1] / n, sums[2:].T / n[:, None]
        mean[mean < 1e-6] = 0  # rounding noise, when some features are exact copies
        variance = np.where(n > 1, np.maximum(squares.sum(axis=1) - mean**2, 0) * n / (n - 1), np.nan)

        rises = np.maximum(squares - fitted["squares"], 0)
        rises /= rises.sum(axis=1, keepdims=True)
        contributions = {
            chunk: {names[place]: float(row[place]) for place in np.argsort(-row)[:_SHOWN_FEATURES] if row[place] > 0}
            for chunk, row in enumerate(rises)
            if row.sum() > 0
        }

        def explain(chunk: int, before: float) -> str:
            told = f"reconstruction error {change(before, mean[chunk])}"
            shares = list(contributions.get(chunk, {}).items()) if mean[chunk] > before else []
            main = [f"{name} ({percent(share)})" for name, share in shares[:4] if share >= max(0.1, shares[0][1] / 4)]
            return f"{told}; the rise comes from {', '.join(main)}" if main else told

        # The chunk's own variance counts, so that a single wild row does not pass for a change in all of them.
        noise = Level(
            allowing_for_skew(np.fmax(variance, fitted["variance"]) / n, fitted["skewness"], n),
            effect=np.sqrt(fitted["variance"]),
            reading=fitted["held_out"] if rows.is_reference else None,
            covers_three_sd=True,
        )
        return [
            Scores(
                mean,
                n,
                noise,
                sampling_error=np.sqrt(variance / n),
                explain=explain,
                min_rows=int(20 * len(names) ** (5 / 6)),
                summaries={chunk: {"contributions": shares} for chunk, shares in contributions.items()},
            )
        ]


def _coding(reference: Rows, name: str) -> dict[str, Any]:
    """Centred values; a category is its share of the reference. Missing is the mean, or the commonest category."""
    profile, n_rows = reference.profiles.get(name), len(reference)  # which spares reading the column again
    if reference.roles.kinds[name] == "continuous":
        return {"centre": profile.mean if profile else _mean(reference.numbers(name))}
    keys, counts = (profile.keys, profile.counts.copy()) if profile else _levels(reference.categories(name))
    if not len(counts):
        return {"keys": keys, "numbers": np.zeros(2), "counts": counts}
    counts[0] += n_rows - counts.sum()
    numbers = (np.append(counts, [0, counts[0]]) - counts @ counts / n_rows) / n_rows
    return {"keys": keys, "numbers": numbers, "counts": counts}


def _mean(values: np.ndarray) -> float:
    """NaN if there are no values, which makes every value missing."""
    if not np.isfinite(values.sum()):
        values = values[np.isfinite(values)]
    return float(np.clip(values.mean(), values.min(), values.max())) if len(values) else np.nan


def _levels(column: Categories) -> tuple[np.ndarray, np.ndarray]:
    order, counts = commonest_first(column)
    return column.keys[order], counts


def _shift_if_new(how: dict[str, Any], n_rows: int) -> float:
    """A reference row adds one to its own level's count; a new row does not. That matters when levels are rare."""
    if "centre" in how:
        return 0
    counts = how["counts"]
    mean = counts @ counts / n_rows
    by_chance = (counts - mean) ** 2 @ counts / n_rows >= (mean - 1) / 2  # not, say, each hour once a day
    return -float(by_chance) / n_rows


def _filled(block: EncodedBlock) -> np.ndarray:
    gaps = ~np.isfinite(block.values)
    if gaps.any():
        block.values[gaps] = 0
    return block.values


def _scatter(block: EncodedBlock) -> tuple[int, np.ndarray]:
    values = _filled(block)
    return block.number % _FOLDS, values @ values.T


def _held_out_and_errors(
    block: EncodedBlock, others: list[np.ndarray], shift: np.ndarray, residual: np.ndarray
) -> Sums:
    """The first three powers of the errors by the other folds' axes, and then the sums of `_errors`."""
    axes = others[block.number % _FOLDS]
    residuals = axes @ _filled(block) + axes @ shift
    squares = np.einsum("ij,ij->j", residuals, residuals)
    errors = np.sqrt(squares)
    chunks, sums = _errors(block, residual)
    return chunks, np.vstack([block.sum_by_chunk(np.stack([errors, squares, errors * squares]))[1], sums])


def _errors(block: EncodedBlock, residual: np.ndarray) -> Sums:
    """For each chunk its rows, the sum of their errors, and then each feature's part of their squares.

    A part is the feature's value times its residual. The squared residual alone would spread one feature's jump over
    those that it usually moves with.
    """
    values = _filled(block)
    residuals = residual @ values
    errors = np.sqrt(np.maximum(np.einsum("ij,ij->j", residuals, values), 0))
    chunks, sums = block.sum_by_chunk(np.stack([np.ones_like(errors), errors]))
    if len(chunks) == 1:  # as in nearly every block of a large chunk; it spares two passes
        return chunks, np.vstack([sums, np.einsum("ij,ij->i", residuals, values)[:, None]])
    return chunks, np.vstack([sums, block.sum_by_chunk(residuals * values)[1]])
