"""Values near their limits, judged by what the last chunks came to.

Real days have heavier tails than any reference shows, and most false alarms are only just past a limit.
"""

import numpy as np

from drift_tasks.engine.records import NEAR
from drift_tasks.engine.thresholds.series import Series

LEARNED_FROM = 56
_BEYOND_THE_QUIET = 1.5
_TIMES, _PAST_IN, _NEAR_IN = 3, 28, 7


def excuse_close_calls(series: Series, settled: int) -> None:
    """A sign is no break if a recent quiet chunk came nearly as far. Alerts teach nothing, so a fault stays one."""
    for place in _places((series.doubt == "near_limit") & (series.severity > 1), settled):
        recent = series.only(series.last(LEARNED_FROM, place))
        is_low = _is_low(recent)
        furthest = recent.severity[(recent.status == "ok") & (is_low == is_low[-1])].max(initial=0)
        if furthest >= NEAR and series.severity[place] <= _BEYOND_THE_QUIET * furthest:
            series.restate(place, "ok", "no alert, since recent chunks came nearly as far", LEARNED_FROM)


def confirm_drift(series: Series, settled: int) -> None:
    """What one wild chunk cannot prove is drift if it keeps coming."""
    for place in _places(series.doubt == "wild_chunk", settled):
        n_past = np.count_nonzero(series.severity[series.last(_PAST_IN, place)] > 1)
        n_near = np.count_nonzero(series.severity[series.last(_NEAR_IN, place)] >= NEAR)
        if min(n_past, n_near) >= _TIMES:
            series.restate(
                place, "alert", f"far from the reference in {n_near} of the last {_NEAR_IN} chunks", _PAST_IN
            )


def _is_low(series: Series) -> np.ndarray:
    to_upper = np.nan_to_num(series.upper_threshold - series.value, nan=np.inf)
    return series.value - series.lower_threshold < to_upper


def _places(chosen: np.ndarray, settled: int) -> list[int]:
    return (settled + np.flatnonzero(chosen[settled:])).tolist()
