"""Which words a sample of texts has, against those of the reference.

A term is a word's stem, or two stems near each other in either order. Each term's share of the texts is compared by a
likelihood ratio (Dunning 1993). A new topic lifts a few terms far, so the evidence is the mean of the highest ratios.
What chance alone makes of that is found by drawing chunks from the reference itself.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import xlogy

from drift_tasks.engine.chunks.decoding import keys_of, positions_in
from drift_tasks.engine.kinds.sampling import Maximum

SHARED_BY = 5
"""A term is stored if so many texts have it, and a word is named if so many different ones do."""
_NAMED_SHARE = 0.002  # among thousands of texts, five may well be one person's
SHOWN_TERMS = 12
_FEWEST_TEXTS, _CHUNK_ROWS, _CHUNK_TERMS = 30, 4_000, 400_000
_STEM, _LONGEST_WORD = 5, 30
_FURTHEST_PAIR, _TERMS_OF_A_TEXT = 8, 120
_TOP, _DRAWS, _LEAST_VARIANCE = 4, 50, 0.5
_FEWEST_WORDS, _KNOWN = 3, 0.4

# Addresses, links and whatever has a digit are no words: they are where personal values hide.
_NO_WORD = r"\S*(?:[@\d]|://)\S*|[^\pL\pM\s]+"
_WITHOUT_SPACES = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
_LOW_BITS = np.uint64(2**32 - 1)


class Words:
    """The words of some texts, end to end."""

    def __init__(self, texts: pa.Array) -> None:
        self.n = len(texts)
        self._texts = texts
        texts = pc.utf8_lower(texts)
        if pc.string_is_ascii(texts).false_count:
            texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _WITHOUT_SPACES, r" \1 ")
        # Cleaning is slow, so each distinct run of characters is cleaned once.
        runs = pc.utf8_split_whitespace(texts)
        coded = runs.flatten().dictionary_encode()
        cleaned = pc.utf8_split_whitespace(pc.replace_substring_regex(coded.dictionary, _NO_WORD, " "))
        words = cleaned.flatten().dictionary_encode()
        of_runs = pa.ListArray.from_arrays(cleaned.offsets, words.indices).take(coded.indices)
        word, row = of_runs.flatten().to_numpy(), runs.value_parent_indices().take(of_runs.value_parent_indices())
        lengths = pc.utf8_length(words.dictionary).to_numpy()
        is_word = ((lengths > 0) & (lengths <= _LONGEST_WORD))[word]
        self.spellings, self.word, self.row = words.dictionary, word[is_word], row.to_numpy()[is_word]
        hashes = keys_of(pc.utf8_slice_codeunits(self.spellings, 0, _STEM), "stem") & _LOW_BITS
        self.stems, self._stem_of_spelling = np.unique(hashes, return_inverse=True)
        self.stem = self._stem_of_spelling[self.word]

    def terms(self, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The terms' keys, rising; how many texts have each; and those texts, term after term."""
        found = []
        for apart in range(min(reach + 1, len(self.stem))):
            first, second = slice(len(self.stem) - apart), slice(apart, None)
            low, high = (pick(self.stem[first], self.stem[second]) for pick in (np.minimum, np.maximum))
            found.append(
                ((low * len(self.stems) + high) * self.n + self.row[first])[self.row[first] == self.row[second]]
            )
        term, row = np.divmod(_distinct(np.concatenate([np.zeros(0, np.int64), *found])), self.n)
        starts = np.flatnonzero(np.diff(term, prepend=-1))
        low, high = np.divmod(term[starts], max(len(self.stems), 1))
        return self.stems[low] << 32 | self.stems[high], np.diff(starts, append=len(term)), row

    def names(self) -> tuple[np.ndarray, pa.Array]:
        """The stems that may be named, and the commonest word of each."""
        text = self._texts.dictionary_encode().indices.to_numpy()[self.row]
        texts = np.bincount(_distinct(self.word.astype(np.int64) * self.n + text) // self.n)
        shared = np.flatnonzero(texts >= max(SHARED_BY, _NAMED_SHARE * self.n))
        words = pa.table({"texts": texts[shared], "word": self.spellings.take(shared)})
        shared = shared[pc.sort_indices(words, [("texts", "descending"), ("word", "ascending")]).to_numpy()]
        stems, firsts = np.unique(self._stem_of_spelling[shared], return_index=True)
        return self.stems[stems], self.spellings.take(shared[firsts])

    def scripts(self) -> dict[str, float]:
        """The share of each writing system. Every text that has words counts alike."""
        initials = pc.utf8_slice_codeunits(self.spellings, 0, 1).dictionary_encode()
        words = np.bincount(self.row)
        shares = np.bincount(initials.indices.to_numpy()[self.word], 1 / words[self.row]) / np.count_nonzero(words)
        found: Counter[str] = Counter()
        for initial, share in zip(initials.dictionary.to_pylist(), shares.tolist(), strict=False):
            if share:
                script = unicodedata.name(initial, "other").split()[0].partition("-")[0].title()
                found["Han" if script == "Cjk" else script] += share
        return {script: round(share, 5) for script, share in sorted(found.items())}


class Move(NamedTuple):
    """Of a term's share of the texts."""

    words: tuple[str, ...]
    before: float
    after: float


class Comparison(NamedTuple):
    n: int
    shift: Maximum
    moves: list[Move]
    """The largest that can be named, largest first."""
    scripts: dict[str, float]
    script_shift: float
    is_unknown: np.ndarray
    """For each text, whether most of its words are none of the reference's common ones."""
    has_gained: np.ndarray
    """For each text, whether it has one of the terms that have gained most."""
    usually_has: float

    @property
    def unknown_share(self) -> float:
        return float(self.is_unknown.mean())


@dataclass(frozen=True)
class Vocabulary:
    """What is kept of the reference's texts."""

    n: int
    reach: int
    """How many words apart a pair may be. Long texts have terms enough without pairs."""
    chunk_rows: int
    keys: np.ndarray
    counts: np.ndarray
    named_stems: np.ndarray
    names: pa.Array
    scripts: dict[str, float]
    by_chance: np.ndarray
    """For some ratios of a chunk's texts to the reference's, rising: its logarithm, and the evidence's mean and sd."""
    is_personal: bool

    @classmethod
    def of(cls, texts: pa.Array, is_personal: bool, whole: "Vocabulary | None" = None) -> "Vocabulary | None":
        if len(texts) < _FEWEST_TEXTS:
            return None
        words = Words(texts)
        length = max(len(words.word) / words.n, 1)
        reach = whole.reach if whole else int(np.clip(_TERMS_OF_A_TEXT / length - 1, 0, _FURTHEST_PAIR))
        keys, counts, rows = words.terms(reach)
        stems, names = words.names()
        named = slice(0 if is_personal else None)
        return cls(
            n=words.n,
            reach=reach,
            chunk_rows=int(min(_CHUNK_ROWS, _CHUNK_TERMS / length / (reach + 1), words.n)),
            keys=keys[counts >= SHARED_BY],
            counts=counts[counts >= SHARED_BY].astype(np.int32),
            named_stems=stems[named],
            names=names.take(np.arange(len(names))[named]),
            scripts=words.scripts(),
            by_chance=whole.by_chance if whole else _by_chance(counts, rows, words.n),
            is_personal=is_personal,
        )

    def compare(self, texts: pa.Array) -> Comparison:
        words = Words(texts)
        keys, counts, rows = words.terms(self.reach)
        places = positions_in(keys, self.keys)
        is_new = (places == len(self.keys)) & (counts > 2)
        before = np.append(self.counts, np.zeros(np.count_nonzero(is_new)))
        after = np.append(np.bincount(places, counts, len(self.keys) + 1)[:-1], counts[is_new])
        telling, ratios = _ratios(after, words.n, before, self.n)
        top = telling[np.argsort(-ratios, kind="stable")[: 8 * SHOWN_TERMS]]
        top_keys, before, after = np.append(self.keys, keys[is_new])[top], before[top] / self.n, after[top] / words.n
        moves, gained = self._named(top_keys, before, after, words), np.flatnonzero((after > before)[:_TOP])
        has_gained = np.bincount(rows[np.repeat(np.isin(keys, top_keys[gained]), counts)], minlength=words.n) > 0

        unit, scripts = 2 * (1 / words.n + 1 / self.n), words.scripts()
        mean, sd = (np.interp(np.log(words.n / self.n), self.by_chance[0], part) for part in self.by_chance[1:])
        shift = Maximum(unit * _evidence(ratios), unit * mean, unit * sd)
        moved = sum(max(share - self.scripts.get(script, 0), 0) for script, share in scripts.items())
        return Comparison(
            words.n, shift, moves, scripts, moved, self._unknown(words), has_gained, before[gained].max(initial=0)
        )

    def commonest(self) -> list[Move]:
        counts = self.counts[positions_in(self._own_keys(self.named_stems), self.keys)]
        order = np.argsort(-counts, kind="stable")[:SHOWN_TERMS]
        return [Move((self.names[place].as_py(),), *[counts[place] / self.n] * 2) for place in order]

    @cached_property
    def _name_of(self) -> dict[int, str]:
        return dict(zip(self.named_stems.tolist(), self.names.to_pylist(), strict=True))

    def _named(self, keys: np.ndarray, before: np.ndarray, after: np.ndarray, words: Words) -> list[Move]:
        """A term is passed over if all its words are in larger ones."""
        stems, names = words.names()
        own = {} if self.is_personal else dict(zip(stems.tolist(), names.to_pylist(), strict=True))
        moves: list[Move] = []
        told: set[str] = set()
        for key, *shares in zip(keys.tolist(), before.tolist(), after.tolist(), strict=True):
            named = {own.get(stem) or self._name_of.get(stem, "") for stem in divmod(key, 2**32)}
            if all(named) and not named <= told and len(moves) < SHOWN_TERMS:
                moves.append(Move(tuple(sorted(named)), *shares))
                told |= named
        return moves

    def _unknown(self, words: Words) -> np.ndarray:
        is_known = positions_in(self._own_keys(words.stems), self.keys) < len(self.keys)
        total, known = (np.bincount(words.row, weights, words.n) for weights in (None, is_known[words.stem]))
        return (total >= _FEWEST_WORDS) & (known < _KNOWN * total)

    @staticmethod
    def _own_keys(stems: np.ndarray) -> np.ndarray:
        return stems << 32 | stems


def _ratios(after: np.ndarray, n: int, before: np.ndarray, n_before: int) -> tuple[np.ndarray, np.ndarray]:
    """The terms that are common enough to tell anything, and the logarithm of each one's likelihood ratio."""
    telling = np.flatnonzero((after > 2) | (before * n > 2 * n_before))
    after, before = after[telling], before[telling]
    before = np.where(before < SHARED_BY, 1, before)  # all that is known of a term which was not stored

    def likelihood(count: np.ndarray, total: int) -> np.ndarray:
        return xlogy(count, count / total) + xlogy(total - count, 1 - count / total)

    return telling, likelihood(after, n) + likelihood(before, n_before) - likelihood(after + before, n + n_before)


def _evidence(ratios: np.ndarray) -> float:
    return float(np.sort(ratios)[-_TOP:].sum() / _TOP)


def _by_chance(counts: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    from scipy.sparse import csc_array

    has = csc_array((np.ones(len(rows), np.int8), rows, np.append(0, np.cumsum(counts))), (n, len(counts)))
    has, counts = has[:, counts > 2].tocsr(), counts[counts > 2]
    random, found = np.random.default_rng(0), []
    for size in (size for size in (n // 512, n // 128, n // 32, n // 8, n // 2) if size >= 3):
        drawn = (has[random.choice(n, size, replace=False)].indices for _ in range(_DRAWS))
        afters = (np.bincount(terms, minlength=len(counts)) for terms in drawn)
        evidence = [_evidence(_ratios(after, size, counts - after, n - size)[1]) for after in afters]
        found.append((np.log(size / (n - size)), np.mean(evidence), np.var(evidence, ddof=1)))
    ratios, means, variances = np.array(found).T
    # The largest sizes vary alike, and so share their draws. A reference of one repeated text does not vary at all.
    variances[-2:] = variances[-2:].mean()
    return np.array([ratios, np.maximum(means, 1), np.sqrt(np.maximum(variances, max(variances[-1], _LEAST_VARIANCE)))])


def _distinct(values: np.ndarray) -> np.ndarray:
    """Of numbers that are not negative. numpy's unique hashes them first, which takes ten times as long."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) > 0]
