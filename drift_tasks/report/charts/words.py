"""The words of a text column whose shares of the rows changed most."""

from itertools import islice

from drift_tasks.report.charts.categories import Levels, paired_bars
from drift_tasks.report.charts.stretches import Pairs, Summary
from drift_tasks.report.charts.style import ByChunk

MEANING = "The share of texts that hold each word. The words that changed most come first."
_MOST_WORDS = 8


def comparison(pairs: Pairs) -> ByChunk:
    return paired_bars(pairs, {chunk: _words(own.summary) for chunk, (_, own) in pairs.items()}, unknown="rare")


def _words(summary: Summary | None) -> Levels:
    words = dict(islice(summary["words"].items(), _MOST_WORDS)) if summary else {}
    # The reference counts only the words that many of its rows share. The others are stored as 0.
    return list(words), [[before or None for before, _ in words.values()], [after for _, after in words.values()]]
