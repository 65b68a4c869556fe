"""Which words a sample of texts has, against those of the reference.

A term is a word's stem, or two stems near each other in either order. Each term's share of the texts is compared by a
likelihood ratio (Dunning 1993). A new topic lifts a few terms far, so the evidence is the mean of the highest ratios.
What chance alone makes of that is found by drawing chunks from the reference itself.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import xlogy

from drift_tasks.engine.chunks.decoding import keys_of, positions_in
from drift_tasks.engine.kinds.sampling import SHARED_BY, Maximum

if TYPE_CHECKING:
    from scipy.sparse import sparray

_MANY_TEXTS, _MANY_SHARE = 10, 0.005
_SHOWN_TERMS = 12
_FEWEST_TEXTS, _CHUNK_ROWS, _CHUNK_TERMS = 30, 4_000, 400_000
_STEM, _LONGEST_WORD = 5, 30
_FURTHEST_PAIR, _TERMS_OF_A_TEXT = 8, 120
_TOP, _DRAWS, _DRAWN_ROWS, _LEAST_SD = 6, 80, 50_000, 0.6
_FEWEST_WORDS, _KNOWN = 3, 0.4

# Addresses, links and whatever has a digit are no words: they are where personal values hide.
_NO_WORD = r"\S*(?:[@\d]|://)\S*|[^\pL\pM\s]+"
_WITHOUT_SPACES = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
_LOW_BITS = np.uint64(2**32 - 1)


class Words:
    """The words of the different texts among some rows, end to end."""

    def __init__(self, rows: pa.Array) -> None:
        different = rows.dictionary_encode()
        self.n, self.text_of_row = len(rows), different.indices.to_numpy()
        self.copies = np.bincount(self.text_of_row)
        texts = different.dictionary
        if pc.string_is_ascii(texts).false_count:
            texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _WITHOUT_SPACES, r" \1 ")
        # Cleaning is slow, so each distinct run of characters is cleaned once.
        runs = pc.utf8_split_whitespace(texts)
        coded = runs.flatten().dictionary_encode()
        cleaned = pc.utf8_split_whitespace(pc.replace_substring_regex(coded.dictionary, _NO_WORD, " "))
        written = cleaned.flatten()
        of_runs = pa.ListArray.from_arrays(cleaned.offsets, np.arange(len(written))).take(coded.indices)
        place, text = of_runs.flatten().to_numpy(), runs.value_parent_indices().take(of_runs.value_parent_indices())
        lengths, words = pc.utf8_length(written).to_numpy(), pc.utf8_lower(written).dictionary_encode()
        is_word = ((lengths > 0) & (lengths <= _LONGEST_WORD))[place]
        place, self.text = place[is_word], text.to_numpy()[is_word]
        self.spellings, self.word = words.dictionary, words.indices.to_numpy()[place]
        self._has_capital = pc.match_substring_regex(written, r"^\p{Lu}.").to_numpy(zero_copy_only=False)[place]
        self.sizes = np.bincount(self.text, minlength=len(texts))
        hashes = keys_of(pc.utf8_slice_codeunits(self.spellings, 0, _STEM), "stem") & _LOW_BITS
        self.stems, self._stem_of_spelling = np.unique(hashes, return_inverse=True)
        self.stem = self._stem_of_spelling[self.word]

    def terms(self, reach: int) -> tuple[np.ndarray, "sparray"]:
        """The terms' keys, and which text has which."""
        from scipy.sparse import csc_array  # slow to import

        n_texts, n_stems, found = len(self.copies), max(len(self.stems), 1), [np.zeros(0, np.int64)]
        for apart in range(min(reach + 1, len(self.stem))):
            first, second = slice(len(self.stem) - apart), slice(apart, None)
            low, high = (pick(self.stem[first], self.stem[second]) for pick in (np.minimum, np.maximum))
            found.append(((low * n_stems + high) * n_texts + self.text[first])[self.text[first] == self.text[second]])
        term, text = np.divmod(_distinct(np.concatenate(found)), n_texts)
        starts = np.flatnonzero(np.diff(term, prepend=-1))
        low, high = np.divmod(term[starts], n_stems)
        has = csc_array((np.ones(len(text), np.float32), text, np.append(starts, len(text))), (n_texts, len(starts)))
        return _key(self.stems[low], self.stems[high]), has

    def names(self) -> tuple[np.ndarray, pa.Array]:
        """The stems that may be named, and the commonest word of each."""
        # Two words in a row with capitals may be someone's name, unless most words have them.
        is_name = self._has_capital[1:] & self._has_capital[:-1] & (np.diff(self.text) == 0)
        starts = np.flatnonzero(is_name & (2 * self._has_capital.sum() < len(self.word)))
        plain = np.delete(self.word.astype(np.int64) * self.n + self.text, np.append(starts, starts + 1))
        texts = np.bincount(_distinct(plain) // self.n)
        shared = np.flatnonzero(texts >= _many(self.n))
        words = pa.table({"texts": texts[shared], "word": self.spellings.take(shared)})
        shared = shared[pc.sort_indices(words, [("texts", "descending"), ("word", "ascending")]).to_numpy()]
        stems, firsts = np.unique(self._stem_of_spelling[shared], return_index=True)
        return self.stems[stems], self.spellings.take(shared[firsts])

    def scripts(self) -> dict[str, float]:
        """The share of each writing system. Every row that has words counts alike."""
        initials = pc.utf8_slice_codeunits(self.spellings, 0, 1).dictionary_encode()
        rows = np.bincount(initials.indices.to_numpy()[self.word], self.copies[self.text] / self.sizes[self.text])
        found: Counter[str] = Counter()
        for initial, count in zip(initials.dictionary.to_pylist(), rows.tolist(), strict=False):
            if count:
                script = unicodedata.name(initial, "other").split()[0].partition("-")[0].title()
                found["Han" if script == "Cjk" else script] += count
        return {script: round(count / found.total(), 5) for script, count in sorted(found.items())}


class Move(NamedTuple):
    """Of a term's share of the rows."""

    words: tuple[str, ...]
    before: float
    after: float
    is_beyond_chance: bool = False


class Comparison(NamedTuple):
    n: int
    shift: Maximum
    moves: list[Move]
    """The largest that can be named, largest first."""
    scripts: dict[str, float]
    script_shift: float
    is_unknown: np.ndarray
    """For each row, whether it has no words, or mostly ones that the reference lacks."""
    has_gained: np.ndarray
    """For each row, whether it has one of the terms that have gained most."""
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
    """For some ratios of a chunk's rows to the reference's, rising: its logarithm, and the evidence's mean and sd."""
    is_personal: bool

    @classmethod
    def of(cls, texts: pa.Array, is_personal: bool, whole: Vocabulary | None = None) -> Vocabulary | None:
        if len(texts) < _FEWEST_TEXTS:
            return None
        words = Words(texts)
        length = max(words.sizes.mean(), 1)
        reach = whole.reach if whole else int(np.clip(_TERMS_OF_A_TEXT / length - 1, 0, _FURTHEST_PAIR))
        chunk_rows = int(min(_CHUNK_ROWS, _CHUNK_TERMS / length / (reach + 1), words.n))
        keys, has = words.terms(reach)
        counts = _stored(words.copies @ has, np.diff(has.indptr), words.n).astype(np.int32)
        stems, names = words.names()
        named = np.arange(0 if is_personal else len(stems))
        return cls(
            n=words.n,
            reach=reach,
            chunk_rows=chunk_rows,
            keys=keys[counts > 0],
            counts=counts[counts > 0],
            named_stems=stems[named],
            names=names.take(named),
            scripts=words.scripts(),
            by_chance=whole.by_chance if whole else _by_chance(words, has, chunk_rows),
            is_personal=is_personal,
        )

    def compare(self, texts: pa.Array) -> Comparison:
        words = Words(texts)
        keys, has = words.terms(self.reach)
        lost = self.keys[positions_in(self.keys, keys) == len(keys)]
        keys = np.append(keys, lost)
        has.resize((has.shape[0], len(keys)))
        before = self._rows_with(keys)
        telling, ratios = _ratios(Counts.of(has, words.copies), words.n, before, self.n)
        order = np.argsort(-ratios, kind="stable")[: 16 * _SHOWN_TERMS]
        top = telling[order]
        keys, has, before = keys[top], has[:, top], before[top] / self.n
        after = words.copies @ has / words.n
        gained = np.flatnonzero((after > before)[:_TOP])

        unit, scripts = 2 * (1 / words.n + 1 / self.n), words.scripts()
        mean, sd = (np.interp(np.log(words.n / self.n), self.by_chance[0], part) for part in self.by_chance[1:])
        known = np.bincount(words.text, self._rows_with(_key(words.stems))[words.stem] > 0, len(words.sizes))
        is_unknown = np.where(words.sizes < _FEWEST_WORDS, words.sizes == 0, known < _KNOWN * words.sizes)
        return Comparison(
            n=words.n,
            shift=Maximum(unit * _evidence(ratios), unit * mean, unit * sd),
            moves=self._named(words, keys, before, after, ratios[order] > mean + 2 * sd),
            scripts=scripts,
            script_shift=sum(max(share - self.scripts.get(script, 0), 0) for script, share in scripts.items()),
            is_unknown=is_unknown[words.text_of_row],
            has_gained=(has[:, gained].sum(axis=1) > 0)[words.text_of_row],
            usually_has=before[gained].max(initial=0),
        )

    def commonest(self) -> list[Move]:
        shares = self._rows_with(_key(self.named_stems)) / self.n
        order = np.argsort(-shares, kind="stable")[:_SHOWN_TERMS]
        return [Move((self.names[place].as_py(),), shares[place], shares[place]) for place in order]

    def _rows_with(self, keys: np.ndarray) -> np.ndarray:
        return np.append(self.counts, [0])[positions_in(keys, self.keys)]

    def _named(self, words: Words, keys: np.ndarray, *facts: np.ndarray) -> list[Move]:
        """A term is passed over if a larger one has one of its words."""
        name_of: dict[int, str] = {}
        for stems, names in () if self.is_personal else ((self.named_stems, self.names), words.names()):
            name_of.update(zip(stems.tolist(), names.to_pylist(), strict=True))
        moves: list[Move] = []
        told: set[str] = set()
        for key, *of_key in zip(*(part.tolist() for part in (keys, *facts)), strict=True):
            named = {name_of.get(stem, "") for stem in divmod(key, 2**32)}
            if all(named) and not named & told:
                moves.append(Move(tuple(sorted(named)), *of_key))
                told |= named
        return moves[:_SHOWN_TERMS]


def _key(stems: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    return stems << 32 | (stems if others is None else others)


def _many(n: int) -> int:
    """More of n texts than one person is likely to have written."""
    return max(_MANY_TEXTS, int(_MANY_SHARE * n))


def _stored(rows: np.ndarray, texts: np.ndarray, n: int) -> np.ndarray:
    """Each term's rows, or 0 if it may be one person's. A stock phrase is nobody's."""
    return np.where((texts >= SHARED_BY) | (rows >= 2 * _many(n)), rows, 0)


class Counts(NamedTuple):
    """For each term of a sample."""

    rows: np.ndarray
    texts: np.ndarray
    """The different ones."""
    shortness: np.ndarray
    """The sum over those texts of the average text's terms over their own."""

    @classmethod
    def of(cls, has: "sparray", copies: np.ndarray) -> Counts:
        terms = has @ np.ones(has.shape[1], np.float32) + 1
        weights = np.column_stack([copies, np.ones(len(copies)), terms.mean() / terms])
        return cls(*(has.T @ weights.astype(np.float32)).T)


def _ratios(after: Counts, n: int, before: np.ndarray, n_before: int) -> tuple[np.ndarray, np.ndarray]:
    """The terms that are common enough to tell anything, and the logarithm of each one's likelihood ratio."""
    telling = np.flatnonzero((after.rows > 2) | (before > 2 * n_before / n))
    rows, texts, shortness, before = (part[telling] for part in (*after, before))

    def ratio(now: np.ndarray, then: np.ndarray | int) -> np.ndarray:
        return _likelihood(now, n) + _likelihood(then, n_before) - _likelihood(now + then, n + n_before)

    # Of a term that was not stored we know that few different texts had it, and that it was no stock phrase.
    ratios = ratio(np.where(before, rows, texts), np.where(before, before, SHARED_BY // 2))
    most = 2 * _many(n_before)
    repeated = (before == 0) & (rows > texts) & (rows > most * n / n_before)
    ratios[repeated] = np.maximum(ratios[repeated], ratio(rows[repeated], most))
    # Long texts have most of the terms, and so most of the chances to share some by accident.
    return telling, ratios + 2 * np.log(np.minimum((shortness + 1) / (texts + 1), 2))


def _likelihood(count: np.ndarray | int, total: int) -> np.ndarray:
    share = np.asarray(count, float) / total
    return total * (xlogy(share, share) + xlogy(1 - share, 1 - share))


def _evidence(ratios: np.ndarray) -> float:
    return float(np.sort(ratios)[-_TOP:].clip(0).sum() / _TOP)


def _by_chance(words: Words, has: "sparray", chunk_rows: int) -> np.ndarray:
    has, n, random, found = has.tocsr(), words.n, np.random.default_rng(0), []
    whole = Counts.of(has, words.copies)
    largest = n * chunk_rows // (n + chunk_rows)
    for size in (size for size in largest // 3 ** np.arange(5)[::-1] if size >= 3):
        evidence = []
        for _ in range(min(_DRAWS, _DRAWN_ROWS // size)):
            texts, copies = np.unique(random.choice(words.text_of_row, size, replace=False), return_counts=True)
            drawn = Counts.of(part := has[texts], copies)
            gone = (copies == words.copies[texts]).astype(np.float32) @ part
            before = _stored(whole.rows - drawn.rows, whole.texts - gone, n - size)
            evidence.append(_evidence(_ratios(drawn, size, before, n - size)[1]))
        # A real chunk comes on top of the whole reference. More rows have more terms, which lift the highest ratios.
        mean = np.mean(evidence) + np.log(n / (n - size))
        found.append((np.log(size / (n - size)), mean, max(np.std(evidence, ddof=1), _LEAST_SD)))
    return np.array(found).T


def _distinct(values: np.ndarray) -> np.ndarray:
    """Of numbers that are not negative. numpy's unique hashes them first, which takes ten times as long."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) > 0]
