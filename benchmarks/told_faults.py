"""Whether incidents hide faults: of the planted faults that alert, how many are in that day's message.

    python -m benchmarks.told_faults --data FOLDER [--tables NAME ...]

The tables and faults are those of `benchmarks.detection`. The messages of the untouched tables are counted beside them.
"""

import argparse
import logging
from collections import Counter
from datetime import timedelta
from pathlib import Path

from benchmarks import detection, real_tables
from drift_tasks import Monitor
from drift_tasks.alerts.incidents import Chunk
from drift_tasks.alerts.replaying import news_by_window
from drift_tasks.history.rollup import roll_up, split_subject


def daily_chunks(baseline, frame):
    days = baseline.score(frame).to_frame().groupby(["chunk_start", "chunk_end"])
    rolled = ((start, end, roll_up(rows.to_dict("records"))) for (start, end), rows in days)
    return [
        Chunk(number, "", "", start, end, start, end, found["troubles"], found["unscored"])
        for number, (start, end, found) in enumerate(rolled)
    ]


def count(monitor, clean, broken, planted):
    """A fault alerts if its column has a subject that was quiet the day before."""
    news = [list(news_by_window("", chunks, monitor.alerts, timedelta(days=7))) for chunks in (clean, broken)]
    told = {one.own[0].id: {change.subject for change in one.changes if change.state != "resolved"} for one in news[1]}
    places = {chunk.chunk_start.tz_localize(None): chunk.id for chunk in broken}
    counts = Counter(days=len(clean), messages=len(news[0]), planted=len(planted))
    for day, _, column in planted:
        names, place = [column] if column else detection.OF_THE_TABLE, places[day]
        own = {subject for subject in broken[place].troubles if split_subject(subject)[1] in names}
        if own - set(broken[place - 1].troubles):
            counts.update(alerting=1, told=bool(own & told.get(place, set())))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=["flights", "hotel", "electricity", "bikes", "births"])
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    total = Counter()
    for name in options.tables:
        table = getattr(real_tables, name)(options.data)
        is_new = table["at"] >= table["at"].min().floor("D") + detection.REFERENCE_DAYS * detection.DAY
        monitor = Monitor(timestamp="at", features=list(table)[1:])
        baseline = monitor.fit(table[~is_new])
        broken, planted = detection.with_faults(table, table[is_new], seed=0)
        counts = count(monitor, daily_chunks(baseline, table[is_new]), daily_chunks(baseline, broken), planted)
        total += counts
        print(name, dict(counts), flush=True)
    print("all", dict(total))


if __name__ == "__main__":
    main()
