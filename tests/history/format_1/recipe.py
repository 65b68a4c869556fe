"""What history.sqlite holds. `python -m tests.history.format_1.recipe` made it, and it is not to be made again."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from drift_tasks.alerts.outbox import announce
from drift_tasks.config import Monitor
from drift_tasks.history.store import History
from tests.support.stored_results import day, days

FILE = Path(__file__).with_name("history.sqlite")
ROWS_A_DAY = 60
SHARED = {
    "source": {"conn_id": "warehouse", "table": "loans"},
    "timestamp": "at",
    "reference": {"start": "2026-03-01", "end": "2026-03-07"},
    "features": ["amount", "purpose"],
}
MONITORS = [
    Monitor(name="loans", prediction="y_pred", score="y_score", target="repaid", segments=["region"], **SHARED),
    Monitor(
        name="prices",
        prediction="y_score",
        target="price",
        metrics=["wasserstein", "jensen_shannon", "domain_classifier", "estimated_mae", "realized_mae"],
        **SHARED,
    ),
]


def rows_of(first, last):
    return pa.concat_tables(_one_day(number) for number in range(first, last + 1))


def _one_day(number):
    chance = np.random.RandomState(number)  # unlike Generator, it promises the same numbers in every numpy
    score = chance.uniform(size=ROWS_A_DAY)
    return pa.table(
        {
            "at": [day(number) + timedelta(minutes=step) for step in range(ROWS_A_DAY)],
            "amount": chance.normal(500 if number == 8 else 100, 20, ROWS_A_DAY),
            "purpose": chance.choice(["car", "home", "other"], ROWS_A_DAY),
            "region": chance.choice(["north", "south"], ROWS_A_DAY),
            "y_score": score,
            "y_pred": (score > 0.5).astype(int),
            "repaid": (score > chance.uniform(size=ROWS_A_DAY)).astype(int),
            "price": chance.normal(score, score),
        }
    )


def _record(history, monitor):
    history.register(monitor, f"drift_{monitor.name}")
    baseline = monitor.fit(rows_of(1, 6))
    history.save_baseline(monitor, baseline)
    for number in (7, 8):
        found, run_id = baseline.score(rows_of(number, number), days(number)), f"day {number}"
        history.replace_window(
            monitor, days(number), found.table, found.summaries, baseline_id=baseline.id, run_id=run_id, notify=True
        )
        announce(history, monitor, run_id, ["email"], notify=True)


if __name__ == "__main__":
    assert not FILE.exists()
    with History(f"sqlite:///{FILE}") as history:
        for monitor in MONITORS:
            _record(history, monitor)
