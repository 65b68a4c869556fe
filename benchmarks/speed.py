"""Fit plus score on pandas frames, beside NannyML, Evidently and scouter-ml on the same cores.

python benchmarks/speed.py --peers /path/to/peers/bin/python [WORKLOAD ...]
"""

import argparse
import logging
import time
from functools import partial
from statistics import median

import numpy as np
from peers import run_peer
from workloads import GROWTH, MEASURES, PSI, UNIVARIATE, WORKLOADS

from drift_tasks import Monitor
from drift_tasks.engine.parallel import thread_map

METRICS = {
    "univariate": UNIVARIATE,
    "psi": ["psi"],
    "reconstruction": ["reconstruction_error"],
    "estimated": [f"estimated_{measure}" for measure in MEASURES],
    "realized": [f"realized_{measure}" for measure in MEASURES],
    "domain": ["domain_classifier"],
    "dle": ["estimated_mae", "estimated_rmse"],
}


def monitor_for(workload, families):
    has_model = set(families) & {"estimated", "realized", "dle"}
    return Monitor(
        features=workload.features,
        metrics=[metric for family in families for metric in METRICS[family]],
        segments=["segment"] if workload.segments else [],
        **({"timestamp": "time"} if workload.by_day else {"chunk": {"size": workload.chunk}}),
        **({"prediction": "predicted", "target": "true", "score": workload.score} if has_model else {}),
    )


def timed(work, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def ours(workload, families, reference, analysis):
    return timed(lambda: monitor_for(workload, families).fit(reference).score(analysis).to_frame())


def floor(workload, *frames):
    """Sort each chunk of each numeric column, and code each text column, once."""

    def prepare(name):
        for frame in frames:
            if name.startswith("x"):
                np.sort(frame[name].to_numpy().reshape(-1, workload.chunk))
            else:
                frame[name].array.__arrow_array__().dictionary_encode()

    return timed(lambda: thread_map(prepare, workload.features, len(frames[0])))


def row(name, mine, theirs):
    beside = f"{theirs:9.2f} s {theirs / mine:7.1f} ×" if theirs else ""
    print(f"{name:38} {mine:8.3f} s {beside}", flush=True)


def compare(name, peers):
    workload = WORKLOADS[name]
    theirs = run_peer(peers, "speed_peers.py", "nannyml", name)["seconds"] if peers else {}
    reference, analysis = workload.frames()
    row(name, ours(workload, workload.families, reference, analysis), sum(theirs.values()))
    if name != "main":
        return
    for family in workload.families:
        row(f"  {family}", ours(workload, [family], reference, analysis), theirs.get(family))
    row("  floor: sort and code once", floor(workload, reference, analysis), None)
    evidently = peers and run_peer(peers, "speed_peers.py", "evidently", name)["seconds"]["one chunk"]
    row("  one chunk, beside Evidently", ours(workload, ["univariate"], reference, analysis[:10_000]), evidently)
    as_objects = dict.fromkeys(workload.features[workload.continuous :], object)
    reference, analysis = reference.astype(as_objects), analysis.astype(as_objects)
    row("  text as Python objects", ours(workload, workload.families, reference, analysis), sum(theirs.values()))


def psi(peers):
    theirs = run_peer(peers, "psi_peers.py") if peers else {}
    reference, analysis = PSI.frames()
    baseline = monitor_for(PSI, PSI.families).fit(reference)
    row("PSI, beside scouter-ml", ours(PSI, PSI.families, reference, analysis), sum(theirs.values()))
    row("  scoring alone", timed(lambda: baseline.score(analysis).to_frame(), 5), theirs.get("score"))


def growth():
    seconds = {name: ours(each, each.families, *each.frames()) for name, each in GROWTH.items()}
    for name, taken in seconds.items():
        print(f"{name:38} {taken:8.3f} s {taken / seconds['base']:6.1f} times the base")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has the peers; without it, only we are timed")
    parser.add_argument("workloads", nargs="*", help=f"any of: {'; '.join([*WORKLOADS, 'psi', 'growth'])}")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"{'':38} {'ours':>10} {'peer':>11}")
    for name in given.workloads or [*WORKLOADS, "psi", "growth"]:
        special = {"growth": growth, "psi": partial(psi, given.peers)}
        special.get(name, partial(compare, name, given.peers))()
