"""Numbers as a message shows them."""

import math


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def percent(share: float, digits: int = 2) -> str:
    return f"{number(100 * share, digits)} %"


def change(before: float, after: float, as_percent: bool = False) -> str:
    """`120 → 185`, with as many digits as it takes to tell the two apart."""
    show, least = (percent, 2) if as_percent else (number, 3)
    if math.isnan(before):
        return show(after, least)
    digits = next((digits for digits in range(least, 9) if show(before, digits) != show(after, digits)), least)
    return f"{show(before, digits)} → {show(after, digits)}"


def label(level: str) -> str:
    return f'"{level[:60]}…"' if len(level) > 60 else f'"{level}"'


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
