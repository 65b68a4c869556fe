"""Volume held against where the last chunks were heading, so that growth is no alert and hides no loss."""

import numpy as np

from drift_tasks.engine.noise import COUNT
from drift_tasks.engine.thresholds.series import Series
from drift_tasks.engine.wording import change

RECENT = 14
_FEWEST = 5
_FORECAST_ERROR = 1.2
"""A forecast from so few chunks errs too, so it needs that much more room to overrule an ok."""
_LEAST_SHARE = 0.5
"""Of the reference's rows. Below it no trend is an excuse, or the rows could dwindle to none and stay ok."""


def along_trend(series: Series, settled: int) -> None:
    """Only chunks that did not alert set the trend, so a sudden loss stays an alert however long it lasts."""
    value, lower, upper = COUNT.forward(np.array([series.value, series.lower_threshold, series.upper_threshold]))
    middle, reach = (upper + lower) / 2, (upper - lower) / 2
    has_dwindled = (series.status == "alert") & (series.value < _LEAST_SHARE * COUNT.back(middle))
    for place in (settled + np.flatnonzero(~has_dwindled[settled:])).tolist():
        first = max(place - RECENT, 0)
        past = first + np.flatnonzero(series.status[first:place] == "ok")
        if series.status[place] in ("ok", "alert") and len(past) >= _FEWEST and series.lower_threshold[place] > 0:
            forecasts = middle[place] + _forecasts(past - place, (value - middle)[past])
            nearest = forecasts[abs(forecasts - value[place]).argmin()]
            allowed = reach[place] * (_FORECAST_ERROR if series.status[place] == "ok" else 1)
            status = "alert" if abs(nearest - value[place]) > allowed else "ok"
            if status != series.status[place]:
                why = f"rows {change(np.round(COUNT.back(nearest)), series.value[place])}, by the last chunks"
                series.restate(place, status, why, place - first + 1)


def _forecasts(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For time 0: the median, and the Theil-Sen line, whose slope is the median of those between all pairs."""
    first, second = np.triu_indices(len(times), 1)
    slope = np.median((values[second] - values[first]) / (times[second] - times[first]))
    return np.array([np.median(values), np.median(values - slope * times)])
