"""The shapes of what the engine returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

_MOMENT = pa.timestamp("us", "UTC")

# One row for each segment, chunk, metric and feature. Absent numbers are null, never NaN; absent text is "".
MEASUREMENT = pa.schema(
    {
        "monitor": pa.string(),
        "segment": pa.string(),
        "chunk_index": pa.int64(),
        "chunk_start": _MOMENT,  # null without a timestamp column
        "chunk_end": _MOMENT,  # a period's excluded end, or the last timestamp of a chunk cut by size or count
        "n_rows": pa.int64(),
        "metric": pa.string(),
        "feature": pa.string(),
        "value": pa.float64(),
        "lower_threshold": pa.float64(),
        "upper_threshold": pa.float64(),
        "sampling_error": pa.float64(),
        "p_value": pa.float64(),
        "status": pa.string(),  # ok, alert, no_data or error
        "note": pa.string(),  # for an alert, what changed: "median 120 → 185"
        "severity": pa.float64(),  # 0 at the usual value, 1 at the threshold, above 1 for an alert
        "needs_target": pa.bool_(),  # whether late labels can change this row
        # The rest are null where they do not apply.
        "doubt": pa.string(),  # see Doubt
        "span": pa.int64(),  # how many chunks the status rests on, if earlier ones have changed it
        "lean": pa.float64(),  # of a distance: how far the values lie above the reference's, as a normal's shift in sd
        "checksum": pa.float64(),  # of the chunk's values, whatever their order and times
        "partner": pa.string(),  # the other column of a relation
    }
)
PUBLIC_COLUMNS = MEASUREMENT.names[: MEASUREMENT.names.index("needs_target") + 1]
"""Those that frames, exports and the SQL view have."""

ORDER = [(name, "ascending") for name in ("segment", "chunk_index", "metric", "feature")]

SEGMENT_ROWS = "segment_rows"
"""The metric of the row which says that a segment has appeared or stopped."""
CHECKSUMMED = "duplicate_rate"
"""The metric whose rows have a checksum, and alert if that is an earlier chunk's."""


@dataclass(frozen=True)
class Summary:
    """What a column looked like in one chunk, small enough to store with the results.

    `data` is what the column's kind (engine/kinds) makes of it or, with an empty `feature`,
    `{"contributions": {feature: share}}`: shares of the rise in reconstruction error. The causes of alerts are stored
    as summaries too; see engine/explain/causes.py.
    """

    segment: str
    chunk_index: int | None  # None for the whole reference
    feature: str
    data: dict[str, Any]


Doubt = Literal["wide_limits", "other_labels", "no_reference", "wild_chunk", "near_limit"]
"""Why a value and its limits do not settle a row's status.

Alone, a check cannot tell if a gross change would pass its limits, if the labels are another selection, if the
reference has no value, or if a wild chunk could be as far off. A sign that is near its limit is ok or alerts by that,
unless recent chunks excuse it.
"""
NEAR = 0.8
"""From this severity on, a value is near its limit."""
CANNOT_TELL = "cannot tell"
WILD_CHUNK = f"{CANNOT_TELL}: one chunk can be this far off by nature"
WIDE_LIMITS = CANNOT_TELL + ": even {} would pass"
DOUBLE_LOAD = "loading every row twice"
SETTLED_DOUBTS = {"wild_chunk": WILD_CHUNK, "wide_limits": WIDE_LIMITS.format(DOUBLE_LOAD)}
"""How a note begins until earlier chunks give its row a verdict. Wide limits get one only as a stale copy."""


SIGNS = (
    "far_rate",
    "zero_rate",
    "repeat_rate",
    "same_value_rate",
    "round_rate",
    "extra_digits_rate",
    "new_code_rate",
    "magnitude",
    "lost_negatives_rate",
    "lost_rate",
    "association",
    "level_share",
    "empty_rate",
    "cut_off_rate",
    "zero_vector_rate",
    "malformed_rate",
    "vector_norm",
    "far_vector_rate",
)
"""The metrics that are signs of breakage in one column."""


Row = Mapping[Any, Any]
"""One measurement."""


class Verdict(NamedTuple):
    status: str
    note: str
    span: int | None


def alone(note: str, severity: float, doubt: Doubt | None) -> tuple[str, str]:
    """The status and note that a row had before earlier chunks changed them. Their words come first in its note."""
    own = note.partition("; ")[2]
    if doubt in SETTLED_DOUBTS:
        return "no_data", "; ".join(filter(None, [SETTLED_DOUBTS[doubt], own]))
    return "alert" if severity > 1 else "ok", own
