"""A regression's performance: the mean of a row's loss, observed or predicted by a model of the loss (DLE)."""

from typing import Any, NamedTuple

import numpy as np

from drift_tasks.engine.chunks.roles import Roles
from drift_tasks.engine.chunks.rows import Rows, gathered, usable_weights
from drift_tasks.engine.metrics import boosting
from drift_tasks.engine.metrics.base import NothingToLearn, Scores, State
from drift_tasks.engine.metrics.encoding import EncodedBlock, matrix, sum_blocks
from drift_tasks.engine.metrics.performance.base import FEWEST_ROWS, Performance, joined
from drift_tasks.engine.metrics.performance.means import Means, Moments, Terms
from drift_tasks.engine.noise import PLAIN, SQUARED, Level, allowing_for_skew
from drift_tasks.engine.parallel import by_blocks
from drift_tasks.engine.problems.base import both_kinds
from drift_tasks.engine.problems.regression import ROW_LOSSES, side_of
from drift_tasks.engine.wording import counted, percent

_UNDEFINED = {"mape": "a target of 0", "msle": "a negative target or prediction"}
_TRAINING_ROWS, _TRAINING_VALUES = 100_000, 1_500_000
_CHUNK_ROWS = 250_000
_REFERENCE_CHUNK_ROWS = 1_000  # these estimates are only drawn; thresholds come from the realized metric
_EXTRAPOLATING = 0.1
_LEANING = 0.5  # three quarters of the error are on one side


class MeanLoss(NamedTuple):
    means: Means
    notes: dict[int, str]


class RegressionLoss(Performance):
    names = both_kinds(*ROW_LOSSES, "rmse", "rmsle")

    @property
    def loss(self) -> str:
        return self.measure.removeprefix("r")

    def unsuited(self, roles: Roles) -> str | None:
        return needs_of_regression(roles)

    def fit(self, reference: Rows) -> State:
        state = {f"{self.loss} moments": reference.once(_moments, self.loss)}
        if self.needs_target:
            return state
        return state | {"loss inputs": reference.once(_inputs), f"{self.loss} model": reference.once(_model, self.loss)}

    def score(self, state: State, rows: Rows) -> list[Scores]:
        if self.needs_target:
            found, notes = rows.once(_observed, self.loss)
        else:
            found, notes = rows.once(_estimated, state[f"{self.loss} model"], state["loss inputs"])
        usual, variance, skewness, plausible = Moments(*state[f"{self.loss} moments"])
        scale, n = PLAIN if self.measure == self.loss else SQUARED, found.effective_n
        slope = 1 if scale is PLAIN else 1 / (2 * np.sqrt(usual))
        step = scale.back(usual + np.minimum(found.largest, plausible) / n) - scale.back(usual)
        basis = rows.once(_observed, self.loss).means.value if self.learns_from_realized(state, rows) else None
        leans = _leans(rows, found) if self.name == "realized_mae" else {}
        return [
            Scores(
                scale.back(found.value),
                found.n,
                Level(allowing_for_skew(variance / n, skewness, n), scale.back(usual), scale, step=step),
                sampling_error=np.sqrt(variance / n) * slope,
                notes=joined(leans, self.left_out(rows, found.n) | notes),
                basis=None if basis is None else scale.back(basis),
                min_rows=FEWEST_ROWS,
            )
        ]


def _leans(rows: Rows, absolute: Means) -> dict[int, str]:
    """MAE may open an incident days before bias alerts, and its message should name the side too."""
    true, predicted = true_and_predicted(rows)
    lean = Terms(predicted - true, rows.weights(), rows.offsets).means().value / absolute.value
    is_clear = abs(lean) > np.maximum(_LEANING, 4 / np.sqrt(absolute.effective_n))
    return {chunk: f"mostly {side_of(lean[chunk])}" for chunk in np.flatnonzero(is_clear).tolist()}


def needs_of_regression(roles: Roles) -> str | None:
    if not (roles.prediction and roles.target):
        return "needs prediction and target"
    return None if roles.problem == "regression" else "needs a regression; set problem: regression if it is one"


def true_and_predicted(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    return rows.targets(), rows.numbers(str(rows.roles.prediction))


def _observed(rows: Rows, loss: str) -> MeanLoss:
    true, predicted = true_and_predicted(rows)
    losses = by_blocks(ROW_LOSSES[loss], true, predicted)
    undefined = rows.count(np.isfinite(true) & np.isfinite(predicted) & ~np.isfinite(losses))
    reason = _UNDEFINED.get(loss, "an infinite loss")
    notes = {
        chunk: f"{counted(undefined[chunk], 'row')} with {reason} left out"
        for chunk in np.flatnonzero(undefined).tolist()
    }
    return MeanLoss(Terms(losses, rows.weights(), rows.offsets).means(), notes)


def _moments(reference: Rows, loss: str) -> np.ndarray:
    rows = reference.sample(1_000_000)
    return Terms(ROW_LOSSES[loss](*true_and_predicted(rows)), rows.weights(), rows.offsets).moments()


def _inputs(reference: Rows) -> State:
    """How the models of the loss read a row, and the range of the values that they learn from."""
    encoding = boosting.tree_encoding(reference, [*reference.roles.features, str(reference.roles.prediction)])
    values = reference.once(_training_rows, encoding)[1]
    continuous = np.array(["centre" in how for how in encoding.values()])
    reach = np.fmax.reduce(values) - np.fmin.reduce(values)
    low = np.where(continuous, np.fmin.reduce(values) - reach / 100, -np.inf)
    return {"encoding": encoding, "low": low, "high": np.where(continuous, low + 1.02 * reach, np.inf)}


def _training_rows(reference: Rows, encoding: State) -> tuple[Rows, np.ndarray]:
    labelled = np.flatnonzero(np.isfinite(np.add(*true_and_predicted(reference))) & reference.counts_at_all())
    if len(labelled) < 2:
        raise NothingToLearn("the reference has no rows with a prediction and a target")
    rows = reference.take(labelled).sample(boosting.sample_size(_TRAINING_ROWS, encoding, _TRAINING_VALUES))
    return rows, np.ascontiguousarray(matrix(rows, encoding))


def _binned(reference: Rows, encoding: State) -> Any:
    values = reference.once(_training_rows, encoding)[1]
    return boosting.binned(values, np.zeros(len(values)), encoding)


def _model(reference: Rows, loss: str) -> str:
    encoding = reference.once(_inputs)["encoding"]
    rows = reference.once(_training_rows, encoding)[0]
    losses = ROW_LOSSES[loss](*true_and_predicted(rows))
    usable = np.isfinite(losses)
    if usable.sum() < 2:
        raise NothingToLearn(f"every row of the reference has {_UNDEFINED.get(loss, 'an infinite loss')}")
    data = reference.once(_binned, encoding).subset(np.flatnonzero(usable).tolist()).construct()
    data.set_label(losses[usable])
    if (weights := rows.weights()) is not None:
        data.set_weight(weights[usable] / weights[usable].mean())
    return boosting.train(data, trees=100, objective="l2").model_to_string()


def _rows_to_estimate(rows: Rows) -> Rows:
    return next(gathered([rows.thinned(_REFERENCE_CHUNK_ROWS if rows.is_reference else _CHUNK_ROWS)]))


def _estimated(rows: Rows, model: str, inputs: State) -> MeanLoss:
    booster, encoding, weight = boosting.from_text(model), inputs["encoding"], rows.roles.weight
    read = encoding | {weight: encoding.get(weight, {"centre": 0.0})} if weight else encoding

    def totals(block: EncodedBlock) -> tuple[np.ndarray, np.ndarray]:
        values = block.values[: len(encoding)]
        counts = np.isfinite(values[-1])
        if weight:
            counts = counts * usable_weights(block.values[list(read).index(weight)] + read[weight]["centre"])
        losses = np.maximum(booster.predict(values.T.astype(np.float32, order="C"), num_threads=1), 0)
        outside = ((values < inputs["low"][:, None]) | (values > inputs["high"][:, None])).any(axis=0)
        return block.sum_by_chunk(np.stack([losses, outside, np.ones(len(losses))]) * counts)

    [sums] = sum_blocks([rows.once(_rows_to_estimate)], [read], totals, 3)
    mean, outside = sums[:2] / sums[2]
    told = "of rows are outside the reference's range, where the estimate may be far off"
    notes = {chunk: f"{percent(outside[chunk])} {told}" for chunk in np.flatnonzero(outside > _EXTRAPOLATING).tolist()}
    sizes = rows.sizes_of(np.isfinite(rows.numbers(str(rows.roles.prediction))))
    return MeanLoss(Means(mean, sizes.n, sizes.effective_n), notes)
