"""The shapes of what the engine returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    }
)
PUBLIC_COLUMNS = MEASUREMENT.names[: MEASUREMENT.names.index("needs_target") + 1]
"""Those that frames, exports and the SQL view have."""

ORDER = [(name, "ascending") for name in ("segment", "chunk_index", "metric", "feature")]

SEGMENT_ROWS = "segment_rows"
"""The metric of the row which says that a segment has appeared or stopped."""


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


CANNOT_TELL = "cannot tell"
"""How the note begins of a row that has a value, and limits too wide to judge it by."""


SIGNS = (
    "far_rate",
    "zero_rate",
    "repeat_rate",
    "round_rate",
    "extra_digits_rate",
    "new_code_rate",
    "magnitude",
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
