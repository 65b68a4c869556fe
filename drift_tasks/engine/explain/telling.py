"""Causes in sentences, and as rows for `drift explain` and `results.explain()`."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from drift_tasks.config.parts import PERFORMANCE
from drift_tasks.engine.explain.causes import RELATIONS, Causes, Harm, LossPart, Pair, Slice, Split
from drift_tasks.engine.records import MEASUREMENT, Row
from drift_tasks.engine.wording import change, counted, number, percent

_PARTS = [f"{part}{end}" for part in ("inputs", "concept") for end in ("", "_low", "_high")]
_LEAST_SHOWN = 0.1
"""Of the largest harm."""

CAUSE = pa.schema(
    [
        *map(MEASUREMENT.field, ("chunk_index", "chunk_start", "chunk_end")),
        *((name, pa.string()) for name in ("kind", "feature", "metric", "segment", "note", "cause", "scope", "where")),
        ("share", pa.float64()),
        ("n_rows", pa.int64()),
        *((name, pa.string()) for name in ("x", "y", "measure")),
        *((name, pa.float64()) for name in ("harm", "before", "after", *_PARTS)),
    ]
)


def sentence(cause: Slice | Pair | Harm | Split) -> str:
    match cause:
        case Slice(scope="slice", share=float(share), n_rows=int(n_rows)):
            medians = "; median {} there, {} elsewhere".format(*map(number, cause.medians)) if cause.medians else ""
            return f"those where {cause.words} ({percent(share)} of rows, about {number(n_rows)}{medians})"
        case Slice():
            return cause.words if cause.scope == "everywhere" else f"cannot tell, as {cause.words}"
        case Pair():
            return f"the correlation of {cause.x} and {cause.y} went from {cause.before:.2f} to {cause.after:.2f}"
        case Harm():
            worst = [(name, harm) for name, harm in cause.by_feature.items() if harm > 0][:3]
            told = [f"{name} {number(harm, 2)}" for name, harm in worst if harm >= _LEAST_SHOWN * worst[0][1]]
            return _harm(cause.measure, ", ".join(told), cause.beyond)
        case Split():
            inputs, concept = (_interval(part, cause.after - cause.before) for part in (cause.inputs, cause.concept))
            return (
                f"{cause.measure} {change(cause.before, cause.after)}; of that loss, {inputs} is due to changed inputs "
                f"and {concept} to concept drift"
            )


def _harm_of(harm: Harm, feature: str) -> str:
    value = harm.by_feature[feature]
    return _harm(harm.measure, number(value, 2) if value > 0 else "", [feature] * (feature in harm.beyond))


def _harm(measure: str, amounts: str, beyond: list[str]) -> str:
    if not beyond:
        return f"estimated harm to {measure}: {amounts or 'none found'}"
    why = f"as the reference lacks such values of {beyond[0] if len(beyond) == 1 else counted(len(beyond), 'feature')}"
    return f"estimated harm to {measure}: {f'{amounts}, and maybe more' if amounts else 'cannot tell'}, {why}"


def _interval(part: LossPart, whole: float) -> str:
    loss, reach = (one if abs(one) >= abs(whole) / 1_000 else 0 for one in (part.loss, part.high - part.loss))
    return f"{number(loss, 2)} ± {number(reach, 2)}"


def records(causes: Causes | None, alerts: Sequence[Row]) -> list[dict[str, Any]]:
    """For one chunk's alerts: the columns by their harm and then by severity, the relations, and performance."""
    causes = causes or Causes()
    alerts = sorted(alerts, key=lambda row: (row["segment"] != "", -(row["severity"] or 0), row["metric"]))
    harm = causes.harms[0] if causes.harms else Harm("", {})
    worst_of: dict[str, Row] = {}
    for row in alerts:
        if row["feature"] and row["metric"] not in PERFORMANCE:
            worst_of.setdefault(row["feature"], row)

    found = []
    for name in sorted(worst_of, key=lambda name: -harm.by_feature.get(name, 0)):
        rows = causes.slices.get(name, Slice(name, "unknown", "its rows were not searched"))
        told, fields = [f"rows affected: {sentence(rows)}"], _of_rows(rows)
        if name in harm.by_feature:
            told, fields = (
                [*told, _harm_of(harm, name)],
                fields | {"measure": harm.measure, "harm": harm.by_feature[name]},
            )
        found.append(_record("column", worst_of[name], told, **fields))
    if relation := next((row for row in alerts if row["metric"] in RELATIONS), None):
        for pair in causes.pairs:
            fields = {key: getattr(pair, key) for key in ("x", "y", "before", "after")}
            found.append(_record("relation", relation, [sentence(pair)], **fields))
    of_model = [row for row in alerts if row["metric"] in PERFORMANCE]
    for split in causes.splits:
        if loss := next((row for row in of_model if row["metric"] == f"realized_{split.measure}"), None):
            parts = dict(zip(_PARTS, [*vars(split.inputs).values(), *vars(split.concept).values()], strict=True))
            fields = {"measure": split.measure, "before": split.before, "after": split.after, **parts}
            told = [sentence(split)]
            if split.rows:
                told, fields = [*told, f"rows with more errors: {sentence(split.rows)}"], fields | _of_rows(split.rows)
            found.append(_record("performance", loss, told, **fields))
    for name, value in harm.by_feature.items() if of_model else ():
        if name not in worst_of and value > 0:
            fields = {"feature": name, "measure": harm.measure, "harm": value}
            found.append(_record("harm", of_model[0], [_harm_of(harm, name)], **fields))
    for row in alerts:  # so that no alert goes unmentioned
        is_told = row["feature"] in worst_of or any(_family(row) == _family(one) for one in found)
        if not is_told:
            found.append(_record("other", row, [_no_cause(row, bool(worst_of))]))
    return found


def lead(row: Row, rows: Slice) -> dict[str, Any]:
    """For a column that does not alert. `row` is any measurement of the chunk."""
    unalerted = {**row, "metric": "", "segment": "", "note": "no alert, but some rows stand out"}
    return _record("lead", unalerted, [f"rows affected: {sentence(rows)}"], **_of_rows(rows))


def _record(kind: str, row: Row, told: list[str], **fields: Any) -> dict[str, Any]:
    shared = {name: row[name] for name in ("chunk_index", "chunk_start", "chunk_end", "metric", "segment", "note")}
    known = {"kind": kind, "feature": "", "cause": "; ".join(told), "scope": "unknown"}
    return dict.fromkeys(CAUSE.names) | shared | known | fields


def _of_rows(rows: Slice) -> dict[str, Any]:
    return {key: getattr(rows, key) for key in ("feature", "scope", "where", "share", "n_rows")}


def _no_cause(row: Row, columns_alert: bool) -> str:
    if row["metric"] in RELATIONS:
        pairs = "no pair of continuous columns is known to have changed its correlation"
        return f"see the columns that changed; {pairs}" if columns_alert else pairs
    return "an estimate moves only with the inputs" if _family(row) == "estimated" else "its cause is not known"


def _family(row: Row) -> str:
    """Alerts of one family have the same cause."""
    metric: str = row["metric"]
    return metric.partition("_")[0] if metric in PERFORMANCE else "relations" if metric in RELATIONS else metric
