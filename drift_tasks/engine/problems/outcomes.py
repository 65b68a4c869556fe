"""A classifier's rows with their true classes: observed, or expected from calibrated scores (CBPE)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from drift_tasks.engine.chunks.rows import Rows, Sizes
from drift_tasks.engine.parallel import by_blocks
from drift_tasks.engine.problems.classes import MISSING, UNKNOWN
from drift_tasks.engine.problems.curves import areas
from drift_tasks.engine.wording import counted


class Outcomes:
    def __init__(self, rows: Rows, known: np.ndarray, truth: Callable[[int], np.ndarray]) -> None:
        """`truth(k)` says how much of each row is of class k, for the rows that are `known`."""
        self._rows, self._known, self._truth = rows, known & rows.counts_at_all(), truth

    @cached_property
    def confusion(self) -> np.ndarray:
        """A matrix for each chunk, indexed [true, predicted]."""
        rows = self._rows
        assert rows.roles.classes
        size = len(rows.roles.classes.names)
        predicted = np.where(self._predicted_and_known, rows.once(classes_in, rows.roles.prediction), size)
        matrices = np.empty((rows.n_chunks, size, size))
        weights = rows.weights()
        for true in range(size):
            truth = self._truth(true) if weights is None else self._truth(true) * weights
            matrices[:, true] = [np.bincount(predicted[span], truth[span], size + 1)[:size] for span in rows.spans]
        return matrices

    @cached_property
    def areas(self) -> np.ndarray:
        """AUROC and average precision, indexed [area, chunk, scored class]."""
        rows, usable, weights = self._rows, self._scored_and_known, self._rows.weights()
        found = np.empty((2, rows.n_chunks, len(rows.roles.scores)))
        for place, (number, name) in enumerate(zip(scored_classes(rows), rows.roles.scores, strict=True)):
            truth, score = self._truth(number), rows.numbers(name)
            for chunk, span in enumerate(rows.spans):
                own = None if weights is None else weights[span]
                found[:, chunk, place] = areas(score[span], truth[span], usable[span], own)
            del truth, score  # or two classes' would be held at once
        return found

    def usable_rows(self, for_areas: bool) -> Sizes:
        return self._rows.sizes_of(self._scored_and_known if for_areas else self._predicted_and_known)

    @cached_property
    def _predicted_and_known(self) -> np.ndarray:
        return self._known & (self._rows.once(classes_in, self._rows.roles.prediction) >= 0)

    @cached_property
    def _scored_and_known(self) -> np.ndarray:
        return self._known & self._rows.once(is_scored)


def observed(rows: Rows) -> Outcomes:
    true = rows.once(classes_in, rows.roles.target)
    return Outcomes(rows, true >= 0, lambda number: true == number)


def expected(rows: Rows, chances: Callable[[int], np.ndarray]) -> Outcomes:
    """`chances` gives each row's calibrated probability for a scored class."""
    n_classes = len(rows.roles.scores)
    if n_classes == 1:
        return Outcomes(rows, rows.once(is_scored), lambda number: chances(0) if number else 1 - chances(0))
    total = sum(map(chances, range(n_classes)), np.zeros(len(rows)))

    def share(chance: np.ndarray, total: np.ndarray) -> np.ndarray:
        return np.where(total, chance / total, 1 / n_classes)

    return Outcomes(rows, rows.once(is_scored), lambda number: by_blocks(share, chances(number), total))


def classes_in(rows: Rows, name: str | None) -> np.ndarray:
    assert rows.roles.classes
    if name is None or (name == rows.roles.target and name not in rows.columns.types):
        return np.full(len(rows), MISSING, np.int16)
    return rows.roles.classes.of(rows.categories(name))


def scores_in(rows: Rows) -> list[np.ndarray]:
    return [rows.numbers(name) for name in rows.roles.scores]


def is_scored(rows: Rows) -> np.ndarray:
    return np.logical_and.reduce([np.isfinite(rows.numbers(name)) for name in rows.roles.scores])


def scored_classes(rows: Rows) -> range:
    return range(1, 2) if rows.roles.problem == "binary" else range(len(rows.roles.scores))


def unknown_classes(rows: Rows, name: str | None) -> dict[int, str]:
    counts = rows.count(rows.once(classes_in, name) == UNKNOWN)
    told = f"with a class in {name!r} that the reference does not have"
    return {chunk: f"{counted(counts[chunk], 'row')} {told}" for chunk in np.flatnonzero(counts).tolist()}
