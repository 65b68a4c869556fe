"""Whether two baselines were fitted on the same data."""

from typing import Any

from drift_tasks.engine.baseline import Baseline


def is_remainder(new: Baseline, old: Baseline) -> bool:
    """Whether the new reference is the old one, or what a purge of its oldest rows has left of it."""
    found, known = _chunks(new), _chunks(old)
    if new.n_rows < old.n_rows and len(found) > 1:
        del found[min(found)]  # a purge may have cut into it
    return new.n_rows <= old.n_rows and all(_agree(chunk, known.get(start, {})) for start, chunk in found.items())


def _chunks(baseline: Baseline) -> dict[Any, dict[Any, Any]]:
    """For each chunk's start: its rows, each column's quantiles and each category's share."""
    reference = baseline.reference
    bounds = reference.table.group_by("chunk_index").aggregate([("chunk_start", "min"), ("n_rows", "max")]).to_pylist()
    facts: dict[int, dict[Any, Any]] = {row["chunk_index"]: {"rows": row["n_rows_max"]} for row in bounds}
    for one in reference.summaries:
        if one.feature and not one.segment and one.chunk_index is not None and one.feature != baseline.monitor.target:
            # The rest of a summary, such as a map, depends on the whole reference.
            parts = one.data.get("shares", {"quantiles": one.data.get("quantiles")})
            facts[one.chunk_index] |= {(one.feature, name): value for name, value in parts.items()}
    return {row["chunk_start_min"]: facts[row["chunk_index"]] for row in bounds}


def _agree(one: dict[Any, Any], other: dict[Any, Any]) -> bool:
    return bool(other) and all(one[fact] == other[fact] for fact in one.keys() & other.keys())
