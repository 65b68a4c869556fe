"""Volume held against where the last chunks were heading, so that growth is no alert and hides no loss."""

import numpy as np

from drift_tasks.engine.noise import COUNT
from drift_tasks.engine.records import Verdict
from drift_tasks.engine.thresholds.series import Series
from drift_tasks.engine.wording import change

RECENT = 14
_FEWEST = 5
_MARK = "by the last chunks"


def along_trend(series: Series, settled: int) -> dict[int, Verdict]:
    """Only chunks that did not alert set the trend, so a sudden loss stays an alert however long it lasts."""
    value, lower, upper = COUNT.forward(np.array([series.value, series.lower_threshold, series.upper_threshold]))
    middle, reach = (upper + lower) / 2, (upper - lower) / 2
    verdicts = {place: series.verdict(place) for place in range(settled)}
    for place in range(settled, len(value)):
        verdict = _alone(series.verdict(place))
        past = np.array([one for one in range(max(place - RECENT, 0), place) if verdicts[one].status == "ok"])
        if verdict.status in ("ok", "alert") and len(past) >= _FEWEST and series.lower_threshold[place] > 0:
            forecasts = middle[place] + _forecasts(past - place, (value - middle)[past])
            nearest = forecasts[abs(forecasts - value[place]).argmin()]
            status = "alert" if abs(nearest - value[place]) > reach[place] else "ok"
            if status != verdict.status:
                expected = np.round(COUNT.back(nearest))
                note = f"rows {change(expected, series.value[place])}, {_MARK}"
                verdict = Verdict(status, f"{note}; {verdict.note}" if verdict.note else note)
        verdicts[place] = verdict
    return verdicts


def _forecasts(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For time 0: the median, and the Theil-Sen line, whose slope is the median of those between all pairs."""
    first, second = np.triu_indices(len(times), 1)
    slope = np.median((values[second] - values[first]) / (times[second] - times[first]))
    return np.array([np.median(values), np.median(values - slope * times)])


def _alone(verdict: Verdict) -> Verdict:
    if _MARK not in verdict.note:
        return verdict
    return Verdict("ok" if verdict.status == "alert" else "alert", verdict.note.partition("; ")[2])
