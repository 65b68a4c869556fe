"""How soon a real model's lasting loss is told, and how often an unharmed one alerts.

    python -m benchmarks.hurt_model --data FOLDER

From some day on, a fifth of the scores are swapped among the day's rows. Only realized performance counts as telling.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import real_tables
from drift_tasks import Monitor

REFERENCE_DAYS, FOLLOWED_DAYS = 56, 30


def scored(table, target, features, trained):
    model = HistGradientBoostingClassifier(random_state=0).fit(table.loc[trained, features], target[trained])
    rows = pd.DataFrame({"at": table["at"], "score": model.predict_proba(table[features])[:, 1], "target": target})
    return rows[~trained].assign(day=lambda rows: (rows["at"] - rows["at"].min().floor("D")).dt.days)


def late_flights(folder):
    table = real_tables.flights(folder).dropna(subset="arr_delay")
    trained = np.random.default_rng(0).random(len(table)) < 0.1
    return scored(table, (table.arr_delay > 15).astype(int), ["dep_delay", "distance", "wind_speed", "visib"], trained)


def electricity(folder):
    table = pd.read_parquet(folder / "electricity.parquet")
    return scored(table, table["class"], ["period", "nswprice", "nswdemand"], table["at"] < "1996-11-07")


def alerting_days(rows):
    monitor = Monitor(timestamp="at", features=[], score="score", prediction="predicted", target="target")
    rows = rows.assign(predicted=(rows.score > 0.5).astype(int))
    found = monitor.fit(rows[rows.day < REFERENCE_DAYS]).score(rows[rows.day >= REFERENCE_DAYS]).to_frame()
    alerts = found[found.metric.str.startswith("realized_") & (found.status == "alert")]
    return set(alerts.chunk_index + REFERENCE_DAYS)


def harmed(rows, first_day, random):
    chosen = rows[(rows.day >= first_day) & (random.random(len(rows)) < 0.2)]
    swapped = chosen.groupby("day").score.transform(lambda scores: random.permutation(scores.to_numpy()))
    return rows.assign(score=swapped.reindex(rows.index).fillna(rows.score))


def report(name, rows, step=21):
    random, anyway, waits = np.random.default_rng(0), alerting_days(rows), []
    for first in range(REFERENCE_DAYS + 14, rows.day.max() - FOLLOWED_DAYS, step):
        told = alerting_days(harmed(rows, first, random)) - anyway
        waits.append(min((day - first + 1 for day in told if day >= first), default=np.inf))
    print(
        f"{name}: told after a median of {np.median(waits):.0f} days, and within {FOLLOWED_DAYS} in "
        f"{sum(wait <= FOLLOWED_DAYS for wait in waits)} of {len(waits)} tries. "
        f"Unharmed, it alerts on {len(anyway)} of {rows.day.max() + 1 - REFERENCE_DAYS} days."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with electricity.parquet")
    folder = parser.parse_args().data
    logging.disable(logging.WARNING)
    flights = late_flights(folder)
    start = flights["at"].min().floor("D")
    thrice = flights.assign(at=start + (flights["at"] - start) / 3, day=flights.day // 3)
    report("Late flights, three days in one, 2,400 a day", thrice, step=3)
    report("Late flights, 800 a day", flights)
    report("Late flights, 150 a day", flights.sample(150 * 365, random_state=0).sort_index())
    rows = electricity(folder)
    is_right, days = (rows.score > 0.5) == rows.target, alerting_days(rows)
    print("Electricity, unharmed. For each 30 days, the accuracy and the days that alert:")
    print(
        ", ".join(
            f"{part.mean():.2f} {len(days & set(range(30 * n, 30 * n + 30)))}"
            for n, part in is_right.groupby(rows.day // 30)
        )
    )


if __name__ == "__main__":
    main()
