"""Volume held against where the last chunks were heading, so that growth is no alert and hides no loss."""

from collections.abc import Sequence

import numpy as np

from drift_tasks.engine.records import Row, Verdict
from drift_tasks.engine.thresholds.seasons import OFFSET
from drift_tasks.engine.wording import change

RECENT = 14
_FEWEST = 5
_MARK = "by the last chunks"


def along_trend(rows: Sequence[Row], settled: int) -> list[Verdict]:
    """Only chunks that did not alert set the trend, so a sudden loss stays an alert however long it lasts."""
    numbers = np.array([[row["value"], row["lower_threshold"], row["upper_threshold"]] for row in rows], float)
    value, lower, upper = np.log(numbers.reshape(-1, 3).T + OFFSET)
    middle, reach = (upper + lower) / 2, (upper - lower) / 2
    verdicts = [Verdict(row["status"], row["note"]) for row in rows[:settled]]
    for place, row in enumerate(rows[settled:], settled):
        verdict = _alone(row)
        past = np.array([one for one in range(max(place - RECENT, 0), place) if verdicts[one].status == "ok"])
        if verdict.status in ("ok", "alert") and len(past) >= _FEWEST and row["lower_threshold"]:
            forecasts = middle[place] + _forecasts(past - place, (value - middle)[past])
            nearest = forecasts[abs(forecasts - value[place]).argmin()]
            status = "alert" if abs(nearest - value[place]) > reach[place] else "ok"
            if status != verdict.status:
                expected = np.round(np.exp(nearest) - OFFSET)
                note = f"rows {change(expected, row['value'])}, {_MARK}"
                verdict = Verdict(status, f"{note}; {verdict.note}" if verdict.note else note)
        verdicts.append(verdict)
    return verdicts


def _forecasts(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For time 0: the median, and the Theil-Sen line, whose slope is the median of those between all pairs."""
    first, second = np.triu_indices(len(times), 1)
    slope = np.median((values[second] - values[first]) / (times[second] - times[first]))
    return np.array([np.median(values), np.median(values - slope * times)])


def _alone(row: Row) -> Verdict:
    if _MARK not in row["note"]:
        return Verdict(row["status"], row["note"])
    return Verdict("ok" if row["status"] == "alert" else "alert", row["note"].partition("; ")[2])
