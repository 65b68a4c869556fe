"""The lines of a message that say why: which rows, which relation, how harmful, and why performance fell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from drift_tasks.alerts.digest import Finding, listing, shorten
from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.explain.causes import RELATIONS, Causes, Slice
from drift_tasks.engine.explain.telling import sentence

_MOST_SLICES, _LINE_LENGTH = 3, 400


class Explained(NamedTuple):
    """One incident's findings, and the causes of their chunk."""

    findings: Sequence[Finding]
    causes: Causes


def harm_of(name: str, causes: Causes) -> float:
    """What orders the columns of a message."""
    return causes.harms[0].by_feature.get(name, 0) if causes.harms else 0


def cause_lines(item: Sequence[Explained]) -> list[str]:
    """For the incidents of one item. Columns that changed in the same rows share a line."""
    rows_of: dict[str, Slice] = {}
    lines: list[str] = []
    for findings, causes in item:
        metrics = {finding.metric for finding in findings if finding.status == "alert"}
        names = {finding.feature for finding in findings if finding.metric in metrics - PERFORMANCE}
        for name in sorted(names & causes.slices.keys()):
            # A column's other incidents may be of other chunks, whose rows would seem to contradict the first's.
            if name not in rows_of or rows_of[name].scope == "unknown":
                rows_of[name] = replace(causes.slices[name], feature="")
        if metrics & RELATIONS and not _follows_from_columns(item, causes):
            lines += map(sentence, causes.pairs)
        for split in [split for split in causes.splits if f"realized_{split.measure}" in metrics][:1]:
            lines += [
                f"in this chunk, {sentence(split)}",
                *(_rows("rows with more errors", split.rows) if split.rows else []),
            ]
    columns_of = defaultdict(list)
    for name, rows in rows_of.items():
        columns_of[rows].append(name)
    known = (rows for rows in columns_of if rows.scope != "unknown")
    shown = sorted(known, key=lambda rows: rows.scope != "slice")[:_MOST_SLICES]
    shown = [rows if len(columns_of[rows]) == 1 else replace(rows, medians=None) for rows in shown]
    told = [line for rows in shown for line in _rows(f"rows affected in {listing(columns_of[rows])}", rows)]
    lines = [*told, *lines, *_harm(item, list(rows_of))]
    return [shorten(line[0].upper() + line[1:], _LINE_LENGTH) for line in dict.fromkeys(lines)]


def _rows(lead: str, rows: Slice) -> list[str]:
    lines = [f"{lead}: {sentence(rows)}"]
    sql = f"SQL: {rows.where}"
    if rows.where:  # a condition that is cut short or respaced would pick other rows
        lines.append(sql if shorten(sql, _LINE_LENGTH) == sql else "drift explain prints the condition as SQL")
    return lines


def _follows_from_columns(item: Sequence[Explained], causes: Causes) -> bool:
    """A column that has changed by itself takes its correlations with it."""
    changed = {one.feature for findings, _ in item for one in findings if one.metric not in RELATIONS}
    return all(pair.x in changed or pair.y in changed for pair in causes.pairs)


def _harm(item: Sequence[Explained], names: list[str]) -> list[str]:
    """Of the item's columns; of all features if it is about performance."""
    for findings, causes in item:
        measures = [one.metric.partition("_")[2] for one in findings if one.metric in PERFORMANCE]
        for harm in sorted(causes.harms, key=lambda harm: harm.measure not in measures)[:1]:
            own = {name: value for name, value in harm.by_feature.items() if measures or name in names}
            if own:
                return [sentence(replace(harm, by_feature=own, beyond=[name for name in harm.beyond if name in own]))]
    return []
