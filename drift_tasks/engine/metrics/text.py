"""Drift and signs of breakage in free text."""

from dataclasses import replace

import numpy as np

from drift_tasks.engine.kinds.continuous import NumericSketch
from drift_tasks.engine.kinds.sampling import field_of, noise_of
from drift_tasks.engine.kinds.text import TextChunks, moves_in_words
from drift_tasks.engine.metrics.base import ColumnSign, DriftMetric, Scores, State
from drift_tasks.engine.metrics.univariate.kolmogorov_smirnov import KolmogorovSmirnov
from drift_tasks.engine.noise import share_level
from drift_tasks.engine.wording import change, counted, percent

_SHAPE_OF_A_MAXIMUM = 3  # a gamma distribution of this shape is as skewed as Gumbel's


class WordShift(DriftMetric):
    """How far the words that changed most have moved, in standard deviations."""

    names = ("word_shift",)
    kinds = ("text",)
    budget_parts = 8

    def score(self, column: TextChunks) -> Scores:
        noise = noise_of(column.shifts, len(column.n), column.reference.varies, _SHAPE_OF_A_MAXIMUM)
        return Scores(np.sqrt(noise.evidence), column.n, noise)


class TextLength(DriftMetric):
    """The Kolmogorov-Smirnov distance of the lengths."""

    names = ("text_length",)
    kinds = ("text",)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    def score(self, column: TextChunks) -> Scores:
        sketch = NumericSketch(column.lengths)
        return replace(
            KolmogorovSmirnov(name=self.name).score(column.lengths),
            explain=lambda chunk, usual: f"length in characters: {sketch.what_changed(chunk, usual)}",
        )


class TextSign(ColumnSign):
    kinds = ("text",)


class EmptyRate(TextSign):
    names = ("empty_rate",)

    def read(self, state: State, column: TextChunks) -> Scores:
        rate = column.lengths.count_below(np.array([0.5]))[:, 0] / column.n
        return Scores(
            rate,
            column.n,
            share_level(column.n),
            explain=lambda chunk, before: f"empty texts {change(before, rate[chunk], as_percent=True)}",
        )


class CutOffRate(TextSign):
    """The share of the different texts that one length has gained, beyond four standard errors."""

    names = ("cut_off_rate",)

    def read(self, state: State, column: TextChunks) -> Scores:
        cuts = {chunk: reading.cut(column.reference.lengths) for chunk, reading in column.readings.items()}
        n = np.array([len(column.readings[chunk].lengths) if chunk in cuts else 0 for chunk in range(len(column.n))])

        def explain(chunk: int, before: float) -> str:
            cut = cuts[chunk]
            return f"{percent(cut.share)} of texts have exactly {counted(cut.length, 'character')}, as if cut off"

        return Scores(field_of(cuts, "gain", len(n)), n, share_level(n, effect=0.4), explain=explain)


class ScriptShift(TextSign):
    """The share of the text that has moved to other writing systems."""

    names = ("script_shift",)

    def read(self, state: State, column: TextChunks) -> Scores:
        words, model = column.words, column.reference.model
        shift, n = (field_of(words, name, len(column.n)) for name in ("script_shift", "n"))

        def explain(chunk: int, before: float) -> str:
            usual, now = model.vocabulary.scripts if model else {}, words[chunk].scripts
            script = max(now, key=lambda script: now[script] - usual.get(script, 0), default="other")
            return f"{script} script {change(usual.get(script, 0), now.get(script, 0), as_percent=True)}"

        return Scores(shift, np.nan_to_num(n), share_level(n, effect=0.4), explain=explain)


class UnknownWordRate(TextSign):
    names = ("unknown_word_rate",)

    def read(self, state: State, column: TextChunks) -> Scores:
        words = column.words
        rate, n = (field_of(words, name, len(column.n)) for name in ("unknown_share", "n"))

        def explain(chunk: int, before: float) -> str:
            told = f"garbage or unknown words, as in another language, {change(before, rate[chunk], as_percent=True)}"
            new = moves_in_words([move for move in words[chunk].moves if not move.before])
            return f"{told}; {new}" if new else told

        return Scores(rate, np.nan_to_num(n), share_level(n, effect=0.4), explain=explain)
