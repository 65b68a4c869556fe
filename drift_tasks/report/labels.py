"""Names and numbers, as short as they can be while a reader can still tell them apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from os.path import commonprefix

from drift_tasks.alerts.digest import shorten
from drift_tasks.engine.wording import number

_LONGEST = 1000
_USUAL_DIGITS, _MOST_DIGITS = 3, 13


def abbreviated(names: Sequence[str], length: int) -> list[str]:
    """Each name on one line. One that is too long keeps its start, and its end or the part that sets it apart."""
    lines = [shorten(name, _LONGEST) or "(blank)" for name in names]
    head = (length - 1) // 2
    rest = length - 1 - head
    short = [line if len(line) <= length else f"{line[:head]}…{line[-rest:]}" for line in lines]
    alike = defaultdict(list)
    for place, text in enumerate(short):
        alike[text].append(place)
    for places in (places for places in alike.values() if len(places) > 1):
        differs_at = len(commonprefix([lines[place] for place in places]))  # noqa: RUF071 (letters are meant)
        start = max(differs_at - rest // 3, head)
        for place in (place for place in places if len(lines[place]) > length):
            short[place] = f"{lines[place][:head]}…{shorten(lines[place][start:], rest)}"
    return distinct(short)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def distinct(labels: Iterable[str]) -> list[str]:
    """Number the repeats, because an axis of categories would merge them."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return numbered


def digits_for(values: Iterable[float | None]) -> int:
    """The significant digits that show the differences between these values, however far from 0 they are."""
    known = [value for value in values if value is not None]
    if not known or min(known) == max(known):
        return 2 * _USUAL_DIGITS
    ratio = max(map(abs, known)) / (max(known) - min(known))
    return min(max(math.ceil(math.log10(max(ratio, 1))) + 1, _USUAL_DIGITS), _MOST_DIGITS)


def decimals_for(span: float, digits: int) -> int:
    """The decimals that give a span so many significant digits."""
    return digits - 1 - math.floor(math.log10(span or 1))


def part_of(part: float, whole: float) -> str:
    """With the decimals that give the whole two digits, so that next to nothing is 0."""
    return number(round(part, decimals_for(abs(whole), 2)) + 0.0, _MOST_DIGITS)


@lru_cache(1024)  # a check's limits seldom change from chunk to chunk
def expected_range(lower: float | None, upper: float | None, digits: int) -> str:
    if lower is None:
        return "" if upper is None else f"up to {number(upper, digits)}"
    return (
        f"at least {number(lower, digits)}" if upper is None else f"{number(lower, digits)} to {number(upper, digits)}"
    )
