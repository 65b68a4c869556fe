"""The words of a text column whose shares of the rows changed most."""

from drift_tasks.report.charts.categories import Levels, paired_bars
from drift_tasks.report.charts.stretches import Pairs, Summary
from drift_tasks.report.charts.style import ByChunk

MEANING = "The share of texts that hold each word. The words that changed most come first."


def comparison(pairs: Pairs) -> ByChunk:
    return paired_bars(pairs, {chunk: _words(own.summary) for chunk, (_, own) in pairs.items()})


def _words(summary: Summary | None) -> Levels:
    words = summary["words"] if summary else {}
    return list(words), [[shares[side] for shares in words.values()] for side in (0, 1)]
