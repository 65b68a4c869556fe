"""How often a topic that the reference lacks is caught, from text and from vectors, beside Evidently.

    python benchmarks/new_topics.py CACHE [--sets NAME ...] [--peers PYTHON] [--every N]

`topics.py` fills the cache. Each topic in turn is left out of a reference of 3,000 rows, and then mixed into 2 % and
5 % of windows of 500. "Alerts" are a monitor's own verdicts. The other lines set each score's limit afterwards, so
that 2 % of the untouched windows exceed it. Evidently's scores are kept in the cache.
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
from peers import run_peer
from topics import SETS, WINDOW_ROWS, load, trials

from drift_tasks import Monitor

MAIN_METRICS = {"text": "word_shift", "embeddings": "new_cluster"}


def ours(key, values, topics):
    """Each window's score, and the verdicts of three monitors."""
    column = pa.array(values) if key == "text" else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    settings = {
        "by default": {},
        "false_alarm_rate 0.02": {"false_alarm_rate": 0.02},
        f"0.02, {MAIN_METRICS[key]} alone": {"false_alarm_rate": 0.02, "metrics": [MAIN_METRICS[key]]},
    }
    table, scores, verdicts = pa.table({"x": column}), [], {name: [] for name in settings}
    for reference, windows, _ in trials(topics):
        for name, found in verdicts.items():
            monitor = Monitor(chunk={"size": WINDOW_ROWS}, **{key: "x"}, **settings[name])
            rows = monitor.fit(table.take(reference)).score(table.take(np.concatenate(windows))).to_frame()
            found += (rows.status == "alert").groupby(rows.chunk_index).any().tolist()
        scores += rows.value.tolist()
    return scores, verdicts


def theirs(options, name):
    kept = Path(options.cache, f"{name}-peers-{options.every}.json")
    if not kept.exists():
        kept.write_text(json.dumps(run_peer(options.peers, "new_topics_peers.py", options.cache, name, options.every)))
    return json.loads(kept.read_text())


def show(method, flagged, mixed_in):
    print(f"{method:51}" + "".join(f"{np.array(flagged)[mixed_in == n].mean():8.1%}" for n in (0, 10, 25)), flush=True)


def show_in_hindsight(scores, mixed_in):
    for method, found in scores.items():
        show(method, np.array(found) > np.quantile(np.array(found)[mixed_in == 0], 0.98), mixed_in)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache")
    parser.add_argument("--peers", help="a Python that has Evidently")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--every", type=int, default=1, help="Evidently, which is slow, scores only every Nth window")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.sets:
        texts, vectors, topics = load(options.cache, name)
        mixed_in = np.concatenate([trial[2] for trial in trials(topics)])
        print(f"{name}: {len(set(topics))} topics, windows {np.unique(mixed_in, return_counts=True)[1]}")
        lines, scores = {}, {}
        for key, values in (("text", texts), ("embeddings", vectors)):
            scores[f"{key}: {MAIN_METRICS[key]}"], verdicts = ours(key, values, topics)
            lines |= {f"{key}: alerts, {how}": found for how, found in verdicts.items()}
        print(f"{'':50}untouched     2 %     5 %")
        for method, flagged in lines.items():
            show(method, flagged, mixed_in)
        show_in_hindsight(scores, mixed_in)
        if options.peers:
            show_in_hindsight(theirs(options, name), mixed_in[:: options.every])


if __name__ == "__main__":
    main()
