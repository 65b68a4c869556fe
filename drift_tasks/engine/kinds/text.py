"""Free text: the length of every text, and the words of a sample. No text is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dealing import Hand, dealt
from drift_tasks.engine.chunks.unstructured import texts_of
from drift_tasks.engine.kinds.base import GroupColumn
from drift_tasks.engine.kinds.continuous import Continuous, NumericSketch
from drift_tasks.engine.kinds.sampling import Mark, PassResult, SampledKind, among, vary
from drift_tasks.engine.kinds.words import Comparison, Move, Vocabulary
from drift_tasks.engine.numeric import NumericChunks, NumericProfile
from drift_tasks.engine.wording import change, label

READ_CHARACTERS = 2_000
"""Of a longer text, words are read from its start and its end, half each. A prompt often begins with a template."""
_TOLD_TERMS = 3
_SHORTEST_CUT = 10
_BYTES_BESIDE_A_TEXT = 16


class TextComparison(NamedTuple):
    words: Comparison
    lengths: np.ndarray
    """Of the sample's different texts."""

    def cut(self, reference: NumericProfile) -> CutOff:
        """The length that has gained most, beyond four standard errors."""
        n, (lengths, counts) = len(self.lengths), np.unique(self.lengths, return_counts=True)
        below, up_to = reference.below_and_up_to(lengths)
        usual = (up_to - below) * self.words.n / n  # repeated texts count once, which leaves the others larger shares
        error = np.sqrt((usual + 1 / reference.n) * (1 / n + 1 / reference.n))
        gains = ((counts - 2) / n - usual - 4 * error) * (lengths >= _SHORTEST_CUT)
        most = gains.argmax()
        return CutOff(lengths[most], usual[most], counts[most] / n, max(gains[most], 0))


class CutOff(NamedTuple):
    length: float
    usual: float
    share: float
    gain: float


@dataclass(frozen=True)
class TextModel:
    vocabulary: Vocabulary

    @property
    def chunk_rows(self) -> int:
        return self.vocabulary.chunk_rows

    def read(self, sample: pa.StructArray) -> TextComparison | None:
        if not len(sample):
            return None
        texts = sample.field("text")
        firsts = np.unique(texts.dictionary_encode().indices, return_index=True)[1]
        return TextComparison(self.vocabulary.compare(texts), sample.field("length").to_numpy()[firsts])


@dataclass(frozen=True)
class TextProfile:
    lengths: NumericProfile
    """In characters. A text of nothing but spaces has 0."""
    model: TextModel | None
    varies: bool

    @property
    def n(self) -> int:
        return self.lengths.n

    @property
    def n_rows(self) -> int:
        return self.lengths.n_rows

    @property
    def usable_share(self) -> float:
        return self.lengths.counts[self.lengths.values > 0].sum() / self.n_rows


class TextChunks:
    def __init__(self, name: str, part: GroupColumn, found: PassResult) -> None:
        _, lengths, model, readings = found
        self.name, self.rows, self.is_reference, self.sizes = name, part.rows, part.rows.is_reference, part.rows.sizes
        [own] = dealt(lengths, [Hand(None, part.rows.positions)])
        self.lengths = NumericChunks(own, part.rows, part.profile and part.profile.lengths, part.kept_values, name)
        self.n = self.lengths.n
        self.readings = readings
        self.words = {chunk: reading.words for chunk, reading in readings.items()}
        self.shifts = {chunk: words.shift for chunk, words in self.words.items()}
        self.reference: TextProfile = part.profile or TextProfile(
            self.lengths.reference, model, vary(self.shifts.values())
        )


class Text(SampledKind):
    metrics = (
        *("word_shift", "text_length", "missing_rate"),
        *("empty_rate", "cut_off_rate", "script_shift", "unknown_word_rate"),
    )
    reference_rows, reference_bytes = 12_000, 5_000_000

    def decoder(self, columns: Columns, name: str, profile: TextProfile | None) -> TextDecoder:
        # The size of the reference's sample must not depend on how its rows are batched. Later a guess will do.
        batches = islice(columns.batches(name), 1 if profile else None)
        sizes = (pc.binary_length(texts_of(batch, name)).fill_null(0).to_numpy() for batch in batches)
        n, total = sum((np.array([len(some), some.clip(max=READ_CHARACTERS).sum()]) for some in sizes), np.zeros(2))
        return TextDecoder(name, _BYTES_BESIDE_A_TEXT + total / max(n, 1))

    def fit(self, sample: pa.Array, is_personal: bool, whole: TextModel | None = None) -> TextModel | None:
        vocabulary = Vocabulary.of(sample.field("text"), is_personal, whole.vocabulary if whole else None)
        return TextModel(vocabulary) if vocabulary else None

    def chunks(self, name: str, part: GroupColumn, found: PassResult) -> TextChunks:
        return TextChunks(name, part, found)

    def marks(
        self, numbers: np.ndarray, reading: TextComparison | None, is_read: np.ndarray, profile: TextProfile
    ) -> dict[str, Mark]:
        marks: dict[str, Mark] = {"empty_rate": (numbers == 0, profile.lengths.below_and_up_to(np.zeros(1))[1][0])}
        if not reading:
            return marks
        words, cut = reading.words, reading.cut(profile.lengths)
        unknown = among(words.is_unknown, is_read, len(numbers)), 0.0
        return marks | {
            "cut_off_rate": (numbers == cut.length, cut.usual),
            "unknown_word_rate": unknown,
            "script_shift": unknown,
            "word_shift": (among(words.has_gained, is_read, len(numbers)), words.usually_has),
        }

    def restore(self, stored: dict[str, Any]) -> TextProfile:
        model = stored["model"] and TextModel(Vocabulary(**stored["model"]["vocabulary"]))
        return TextProfile(Continuous().restore(stored["lengths"]), model, stored["varies"])

    def sketch(self, column: TextChunks) -> TextSketch:
        return TextSketch(column)

    def notes(self, column: TextChunks) -> dict[int, str]:
        told = "its texts are empty" if column.reference.model else "the reference has too few texts to compare words"
        return {chunk: told for chunk in np.flatnonzero(column.n).tolist() if chunk not in column.readings}


@dataclass(frozen=True)
class TextDecoder:
    name: str
    row_bytes: float

    def __call__(self, batch: pa.Array) -> tuple[np.ndarray, Callable[[np.ndarray], pa.Array]]:
        texts = texts_of(batch, self.name)
        lengths = pc.if_else(pc.utf8_is_space(texts), 0, pc.utf8_length(texts)).cast(pa.float64())
        lengths = lengths.to_numpy(zero_copy_only=False)
        return lengths, lambda places: _shortened(texts.take(places), lengths[places])


def _shortened(texts: pa.Array, lengths: np.ndarray) -> pa.Array:
    """With their whole lengths. Empty ones become null."""
    if (is_long := lengths > READ_CHARACTERS).any():
        half, space = READ_CHARACTERS // 2, pa.scalar(" ", texts.type)
        ends = pc.utf8_slice_codeunits(texts, 0, half), pc.utf8_slice_codeunits(texts, -half)
        texts = pc.if_else(is_long, pc.binary_join_element_wise(*ends, space), texts)
    return pa.StructArray.from_arrays([texts, pa.array(lengths)], ["text", "length"], mask=pa.array(~(lengths > 0)))


class TextSketch:
    can_be_drawn = True

    def __init__(self, column: TextChunks) -> None:
        self._lengths, self._model, self._words = NumericSketch(column.lengths), column.reference.model, column.words

    def of_reference(self) -> dict[str, Any]:
        known = self._model.vocabulary if self._model else None
        return self._lengths.of_reference() | (_shown(known.commonest(), known.scripts) if known else _shown([], {}))

    def of_chunk(self, chunk: int) -> dict[str, Any]:
        words = self._words.get(chunk)
        return self._lengths.of_chunk(chunk) | (_shown(words.moves, words.scripts) if words else _shown([], {}))

    def what_changed(self, chunk: int, usual: float) -> str:
        return moves_in_words(self._words[chunk].moves) or "words changed that are too rare or personal to be shown"


def _shown(moves: list[Move], scripts: dict[str, float]) -> dict[str, Any]:
    words = {" + ".join(move.words): [round(move.before, 5), round(move.after, 5)] for move in moves}
    return {"words": words, "scripts": scripts}


def moves_in_words(moves: list[Move]) -> str:
    def told(move: Move) -> str:
        shares = change(move.before or np.nan, move.after, as_percent=True)
        return f"{' + '.join(map(label, move.words))} {'' if move.before else 'rare → '}{shares}"

    moves = [move for move in moves if move.is_beyond_chance][:_TOLD_TERMS]
    return "texts with " + ", ".join(map(told, moves)) if moves else ""
