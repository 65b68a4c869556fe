"""The one loop that runs every metric on every group, for the reference and for new data."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from drift_tasks.engine.chunks.columns import Columns
from drift_tasks.engine.chunks.dealing import Hand, hands_of
from drift_tasks.engine.chunks.decoding import family
from drift_tasks.engine.chunks.groups import LATER, Group
from drift_tasks.engine.chunks.rows import Rows, gather_on_the_way, gathered
from drift_tasks.engine.kinds import KINDS
from drift_tasks.engine.kinds.base import Chunks, ColumnKind, GroupColumn
from drift_tasks.engine.metrics.base import (
    ColumnMetric,
    ColumnSign,
    NothingToLearn,
    RowMetric,
    Scores,
    SummedMetric,
    Unscored,
)
from drift_tasks.engine.noise import Level
from drift_tasks.engine.parallel import single_threaded_blas, thread_map
from drift_tasks.engine.plan import Check, Plan
from drift_tasks.engine.problems import labelled
from drift_tasks.engine.records import Summary
from drift_tasks.errors import DataError

UNIVARIATE_ROWS = 500
_NO_LABELS = "no labels yet"


class Measured(NamedTuple):
    group: Group
    check: Check
    scores: Scores | Unscored


@dataclass
class Findings:
    measured: list[Measured] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)

    def skip(self, group: Group, checks: list[Check], why: Unscored) -> None:
        self.measured += [Measured(group, check, why) for check in checks if check.watches(group.segment)]

    def add(self, group: Group, checks: list[Check], outcome: list[Scores] | Unscored) -> None:
        """What a metric of whole rows gave."""
        if isinstance(outcome, Unscored):
            self.skip(group, checks, outcome)
            return
        for check, scores in zip(checks, outcome, strict=True):
            self.measured.append(Measured(group, check, scores))
            shown = scores.summaries.items()
            self.summaries += [Summary(group.segment, int(group.rows.index[chunk]), "", data) for chunk, data in shown]


def measure(plan: Plan, columns: Columns, groups: list[Group], share: tuple[int, int] = (0, 1)) -> Findings:
    """Reference rows are fitted on the way, into each group's `learned`. Their faults raise; new data's make rows."""
    if not groups:
        return Findings()
    _refuse_retyped(columns, groups[0])
    part, parts = share
    # Share 0 takes the metrics of whole rows, so it is the last to be given a column.
    jobs = list(plan.by_column().items())[(part - 1) % parts :: parts]
    with single_threaded_blas():
        reads_labels = groups[0].rows.is_reference or any(check.needs_target for check in plan.checks)
        unlike = _unlike_labels(groups) if reads_labels else {}
        if part == 0 and columns.rows_to_gather:
            _keep_samples(plan, groups)
        pa.default_memory_pool().release_unused()  # what cutting took; numpy cannot use it
        found = _columns(columns, groups, jobs)
        if part == 0:
            pa.default_memory_pool().release_unused()
            found.append(_whole_rows(plan, groups))
    return Findings(
        [_unjudged(measured, unlike) for each in found for measured in each.measured],
        [summary for each in found for summary in each.summaries],
    )


def _keep_samples(plan: Plan, groups: list[Group]) -> None:
    for group in (group for group in groups if not (group.segment or group.skipped)):
        for metric, _ in plan.by_row_metric():
            for sample in metric.samples(group.rows):
                gather_on_the_way(sample)


def _columns(columns: Columns, groups: list[Group], jobs: list[tuple[str, list[Check]]]) -> list[Findings]:
    hands = hands_of([group.rows for group in groups]) if jobs else []
    return thread_map(lambda job: _column(columns, groups, hands, *job), jobs, columns.n_rows)


@np.errstate(all="ignore")  # an empty chunk's 0/0 is its NaN
def _column(columns: Columns, groups: list[Group], hands: list[Hand], name: str, checks: list[Check]) -> Findings:
    found, whole = Findings(), groups[0].rows
    if name in whole.roles.optional and name not in columns.types:
        return found  # nobody asked for it, so it may be dropped
    able, parts, is_of_the_whole = [], [], name in whole.roles.segments or name in whole.roles.keys_and_dates
    reads_only_bins = all(check.metric.reads_only_bins for check in checks)
    for group, hand in zip(groups, hands, strict=True):
        if group.segment and is_of_the_whole:
            continue
        is_unknown = name not in group.learned.profiles and not whole.is_reference
        if group.skipped:
            found.skip(group, checks, group.skipped)
        elif reason := group.learned.unfitted.get(f"column {name}"):
            found.skip(group, checks, Unscored("no_data", reason))
        elif name == whole.roles.target and name not in columns.types:
            found.skip(group, checks, Unscored("no_data", _NO_LABELS))
        elif is_unknown:
            found.skip(group, checks, Unscored("no_data", "the reference has no labels"))
        else:
            able.append(group)
            profile = group.learned.profiles.get(name)
            parts.append(GroupColumn(group.rows, profile, group.kept_values, hand, reads_only_bins))
    kind = KINDS[whole.roles.watched[name]]
    summarized = _guarded(partial(kind.summarize, columns, name, parts), whole.is_reference) if able else iter(())
    for group in able:
        if isinstance(summarized, Unscored):
            found.skip(group, checks, summarized)
        else:
            _score_column(found, group, checks, kind, next(summarized))
    return found


@np.errstate(all="ignore")
def _unlike_labels(groups: list[Group]) -> dict[int, str]:
    """A note for each chunk whose labels are another selection, by its number. A reference's are kept from the fit."""
    roles, columns, notes = groups[0].rows.roles, groups[0].rows.columns, {}
    if not roles.target or roles.target not in columns.types or not roles.model_outputs or groups[0].segment:
        return {}
    columns.withheld.pop(roles.target, None)
    withheld: list[np.ndarray | slice] = []
    for group in (group for group in groups if not (group.segment or group.skipped)):
        rows, state = group.rows, group.learned.state
        with suppress(DataError):  # the column's own checks report it
            if rows.is_reference:
                state[labelled.STATE] = labelled.fit_usual(rows)
            usual = state.get(labelled.STATE)
            for chunk, note in labelled.unlike_chunks(labelled.Usual(*usual), rows).items() if usual else ():
                notes[int(rows.index[chunk])] = note
                if rows.is_reference:
                    withheld.append(rows.only_chunks([chunk]).positions)
    if withheld:
        columns.withheld[roles.target] = np.zeros(columns.n_rows, bool)
        columns.withheld[roles.target][np.r_[tuple(withheld)]] = True
    return notes


def _unjudged(each: Measured, unlike: dict[int, str]) -> Measured:
    """What was measured on such labels keeps its value, and gets no verdict."""
    if not (unlike and each.check.needs_target and isinstance(each.scores, Scores)):
        return each
    if not each.check.metric.compares_labels:
        return each
    numbers = each.group.rows.index.tolist()
    notes = each.scores.notes | {chunk: unlike[number] for chunk, number in enumerate(numbers) if number in unlike}
    return each._replace(scores=replace(each.scores, notes=notes, is_unjudged=np.isin(numbers, list(unlike))))


def _refuse_retyped(columns: Columns, whole: Group) -> None:
    roles = whole.rows.roles
    for name, was in roles.families.items():
        now = family(columns.types[name]) if name in columns.types else was
        if was == now == "text" and roles.features.get(name) == "continuous":
            columns.numbered.add(name)
        if was == now or "empty" in (was, now) or columns.raw(name).null_count == columns.n_rows:
            continue
        if (was, now) == ("number", "text"):
            columns.numbered.add(name)
        profile = whole.learned.profiles.get(name) if name in roles.features else None
        if KINDS[roles.watched[name]].is_another_column(columns, name, profile):
            columns.refused[name] = f"column {name!r} changed its type from {was} to {now}"


def _score_column(found: Findings, group: Group, checks: list[Check], kind: ColumnKind, column: Chunks) -> None:
    name, rows = checks[0].feature, group.rows
    if rows.is_reference:
        group.learned.profiles[name] = column.reference
    empty = _NO_LABELS if name == rows.roles.target else "every value is missing"
    notes = dict.fromkeys(np.flatnonzero(column.n == 0).tolist(), empty) | kind.notes(column)
    sketch = kind.sketch(column) if column.reference.n else None
    # No share of null scores is too small to matter, if the model has always answered.
    always_answers = name in rows.roles.model_outputs and column.reference.n == column.reference.n_rows
    for check in (check for check in checks if check.watches(group.segment)):
        metric = check.metric

        assert isinstance(metric, ColumnMetric)
        if not sketch and metric.needs_values:
            found.skip(group, [check], Unscored("no_data", "the reference has no values of this column"))
            continue
        if isinstance(metric, ColumnSign):
            if rows.is_reference:
                group.learned.state[f"{metric.name} {name}"] = metric.fit(column)
            scores = metric.read(group.learned.state[f"{metric.name} {name}"], column)
        else:
            scores = metric.score(column)

        scores.explain = scores.explain or (sketch.what_changed if sketch and metric.is_drift else None)
        scores.notes, scores.min_rows = notes, 0 if metric.is_sign else UNIVARIATE_ROWS
        if always_answers and not metric.needs_values and isinstance(scores.noise, Level):
            scores.noise = replace(scores.noise, effect=0)
        found.measured.append(Measured(group, check, scores))
    if sketch and sketch.can_be_drawn:
        shown: list[tuple[int | None, dict[str, Any]]]
        # Charts draw what a chunk was judged by.
        normal = {"normal": sketch.of_reference()} if f"{LATER} {name}" in group.learned.state else {}
        shown = [(int(rows.index[at]), sketch.of_chunk(at) | normal) for at in np.flatnonzero(column.n).tolist()]
        if rows.is_reference and not group.weekday:
            shown.append((None, sketch.of_reference()))
        found.summaries += [Summary(group.segment, index, name, data) for index, data in shown]


@np.errstate(all="ignore")
def _whole_rows(plan: Plan, groups: list[Group]) -> Findings:
    found, metrics, is_reference = Findings(), plan.by_row_metric(), groups[0].rows.is_reference
    by_rows = any(not isinstance(metric, SummedMetric) for metric, _ in metrics)
    own = [replace(group.rows, profiles=group.learned.profiles) if is_reference else group.rows for group in groups]
    each: Iterable[Rows] = gathered(own) if by_rows or is_reference else ()
    for group, rows in zip(groups, each, strict=False):
        watching = [(metric, checks) for metric, checks in metrics if checks[0].watches(group.segment)]
        for metric, _ in watching if is_reference else ():
            try:
                if metric.reads_times and rows.roles.timestamp not in (None, *rows.columns.types):
                    raise NothingToLearn("the reference has no times")
                group.learned.state.update(metric.fit(rows))
            except NothingToLearn as reason:
                group.learned.unfitted[metric.name] = str(reason)
        for metric, checks in (pair for pair in watching if not isinstance(pair[0], SummedMetric)):
            if why := _why_not(metric, group):
                found.skip(group, checks, why)
            else:
                found.add(group, checks, _guarded(partial(metric.score, group.learned.state, rows), is_reference))

        rows.forget()
    for metric, checks in metrics:
        if isinstance(metric, SummedMetric):
            pa.default_memory_pool().release_unused()  # or what the pass before took would add to this one's
            _from_sums(found, metric, checks, groups)
    return found


def _from_sums(found: Findings, metric: SummedMetric, checks: list[Check], groups: list[Group]) -> None:
    able = []
    for group in (group for group in groups if checks[0].watches(group.segment)):
        if why := _why_not(metric, group):
            found.skip(group, checks, why)
        else:
            able.append(group)
    states, rows = [group.learned.state for group in able], [group.rows for group in able]
    sums = _guarded(partial(metric.summarize, states, rows), rows[0].is_reference) if able else []
    for place, group in enumerate(able):
        outcome = sums if isinstance(sums, Unscored) else metric.from_sums(states[place], group.rows, sums[place])
        found.add(group, checks, outcome)


def _why_not(metric: RowMetric, group: Group) -> Unscored | None:
    reason = group.learned.unfitted.get(metric.name)
    return group.skipped or (Unscored("no_data", reason) if reason else None)


def _guarded[T](work: Callable[[], T], is_reference: bool) -> T | Unscored:
    try:
        return work()
    except DataError as error:
        if is_reference:
            raise
        return Unscored("error", str(error))
