"""Finds the type of a column of text, and converts it."""

import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.buffers import as_text

_NULL_TEXT = as_text(["", "NULL", "null", "\\N", "NaN", "nan", "#N/A", "<NA>"])
# In a column of text these are values: NA is Namibia.
_NULL_NUMBER = as_text(["NA", "N/A", "n/a", "na", "None", "none", "NaT", "-", "–", "—", "?", ".", "#DIV/0!", "#VALUE!"])
_STRAY_SHARE = 0.05
_SPACES = r"[\p{Zs}'’]"


def _number(mark: str, group: str) -> str:
    # A zero in front, as in 01234, marks a code. So does a run of digits too long for an integer.
    whole = rf"(?:0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?:(?:[{group}]|{_SPACES})\d{{3}})+)"
    return rf"(?i)^[-+]?(?:(?:{whole}|\d+[{mark}]\d*|{whole}[{mark}]\d*|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"


_PATTERNS = {
    "integer": r"^(?:0|-?[1-9]\d{0,17})$",
    ".": _number(".", ","),
    ",": _number(",", "."),
    "boolean": r"(?i)^(?:true|false)$",
    "time": r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?$",
}


def tidy(text: pa.Array) -> pa.Array:
    return _without(pc.utf8_trim_whitespace(text), _NULL_TEXT)


def _without(text: pa.Array, words: pa.Array) -> pa.Array:
    found = pc.is_in(text, words)
    return pc.if_else(found, pa.nulls(len(text), text.type), text) if found.true_count else text


def _undressed(values: pa.Array) -> pa.Array:
    """Numbers without what a spreadsheet puts around them: (3.5), 3.5- and -$3.5 are -3.5, and 25% is 25e-2."""
    if not pc.match_substring_regex(values, r"[\p{Sc}%(−０-９]|-$").true_count:
        return values
    values = pc.utf8_normalize(values, "NFKC")
    for pattern, plain in ((r" ?\p{Sc} ?", ""), (r"^\((.*)\)$|^(.*)-$|^−(.*)$", r"-\1\2\3"), (" ?%$", "e-2")):
        values = pc.replace_substring_regex(values, pattern, plain)
    return values


def are_words(text: pa.Array) -> pa.Array:
    """Which cells are neither a number, nor a code of digits, nor missing."""
    pattern = rf"{_PATTERNS['.']}|{_PATTERNS[',']}|^\d+$"
    values = _undressed(_without(text, _NULL_NUMBER))
    return pc.and_kleene(values.is_valid(), pc.invert(pc.match_substring_regex(values, pattern)))


class FittingTypes:
    """The types that a column's values fit, so far. Stray words among numbers have no say."""

    def __init__(self, is_category: bool = False) -> None:
        self._is_category = is_category
        self._fits = list(_PATTERNS)
        self._is_empty = True
        self._are_plain, self._has_fraction = True, False
        self.example = ""
        """A number with a point or a comma in it."""
        self._word = ""

    def add(self, text: pa.Array) -> None:
        values = _without(text, _NULL_NUMBER).drop_null()
        if not self._fits or not len(values):
            return
        self._is_empty = False
        if "integer" in self._fits and _all_match(values, "integer"):
            self._fits = [kind for kind in self._fits if kind in ("integer", ".", ",")]
            return
        if self._is_category:
            self._are_plain &= not pc.match_substring_regex(values, r"^-?\d+(\.\d+)?$").false_count
            self._has_fraction |= bool(pc.match_substring_regex(values, r"\.\d*[1-9]").true_count)
        written, values = values, _undressed(values)
        fits = [kind for kind in self._fits if kind != "integer" and _all_match(values, kind)]
        if not (fits or self._is_category) and {".", ","} & set(self._fits):
            is_word, was_number = are_words(written), self._fits != list(_PATTERNS)
            n_words = is_word.true_count
            if n_words and (was_number or n_words <= max(1, _STRAY_SHARE * len(values)) < len(values) / 2):
                self._word = self._word or written.filter(is_word)[0].as_py()
                self.add(written.filter(pc.invert(is_word)))
                return
        self._fits = fits
        if not self.example and "." in self._fits and "," in self._fits:
            marked = values.filter(pc.match_substring_regex(values, "[.,]"))
            self.example = marked[0].as_py() if len(marked) else ""

    @property
    def stray_word(self) -> str:
        """One of the words among a column's numbers, if there are any."""
        return self._word if self._fits else ""

    @property
    def is_ambiguous(self) -> bool:
        """As 1,234 is."""
        return bool(self.example) and self._fits == [".", ","] and not self._are_codes

    @property
    def _are_codes(self) -> bool:
        """As versions are: 1.10 is not 1.1."""
        return self._are_plain and self._has_fraction

    @property
    def decimal_mark(self) -> str | None:
        return self._fits[0] if self._fits in (["."], [","]) else None

    def kind(self, decimal_mark: str | None) -> str:
        if self._is_empty:
            return "empty"
        if self._are_codes:
            return "code"
        return decimal_mark if self.is_ambiguous and decimal_mark else next(iter(self._fits), "text")


def _all_match(values: pa.Array, kind: str) -> bool:
    # Most kinds fail at the first values.
    return all(not pc.match_substring_regex(part, _PATTERNS[kind]).false_count for part in (values[:16], values[16:]))


def convert(text: pa.Array, kind: str) -> pa.Array:
    if kind == "text":
        return text
    if kind == "empty":
        return pa.nulls(len(text))
    values = _without(text, _NULL_NUMBER)
    if kind == "code":
        return values
    if kind == "integer":
        return values.cast(pa.int64())
    if kind == "boolean":
        return values.cast(pa.bool_())
    if kind == "time":  # only its type matters, which keeps it from being taken for a feature
        return pc.strptime(pc.utf8_slice_codeunits(values, 0, 10), "%Y-%m-%d", "s", error_is_null=True)
    values = _undressed(values)
    if kind == ",":
        values = pc.replace_substring(pc.replace_substring(values, ".", ""), ",", ".")
    if pc.match_substring_regex(values, rf",|{_SPACES}").true_count:
        values = pc.replace_substring_regex(values, rf",|{_SPACES}", "")
    return values.cast(pa.float64())


def partition_value(text: pa.Array, is_category: bool) -> pa.Array:
    evidence = FittingTypes(is_category)
    evidence.add(text)
    kind = evidence.kind(".")
    return convert(text, "text" if kind in ("empty", ",") and not text.null_count else kind)
