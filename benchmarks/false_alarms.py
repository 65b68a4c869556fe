"""How often the default metrics alert when nothing changed, and how small a shift they catch, beside NannyML.

python benchmarks/false_alarms.py --peers /path/to/peers/bin/python
"""

import argparse
import logging

import numpy as np
import pandas as pd
from days import POWER, QUIET, SHIFTS
from peers import run_peer

from drift_tasks import Monitor

EQUAL_RATE = 0.01


def trial(scenario, seed, metrics=None):
    """Each day's highest severity, of all checks and of the shifted column's. Above 1 is an alert."""
    reference, analysis = scenario.frames(seed)
    rows = Monitor(timestamp="time", metrics=metrics).fit(reference).score(analysis).to_frame()
    if scenario.new_rows != scenario.usual_rows:
        rows = rows[rows.metric != "row_count"]  # the volume did change, and it rightly says so
    worst = {"any": rows, "shifted": rows[rows.feature == "x0"]}
    return {name: part.groupby("chunk_index").severity.max().to_numpy() for name, part in worst.items()}


def stacked(trials):
    return {name: np.array([each[name] for each in trials]) for name in ("any", "shifted")}


def theirs(given, name, method):
    trials = run_peer(given.peers, "false_alarms_peers.py", name, given.peer_trials)
    return {each: stacked([one[each] for one in trials]) for each in method}


def quiet(given):
    print(f"{'days with any alert':50} {'ours':>7} {'NannyML':>8}")
    for name, scenario in QUIET.items():
        if given.only in name:
            mine = stacked([trial(scenario, seed, given.metrics) for seed in range(given.trials)])["any"] > 1
            peer = given.peers and theirs(given, name, ["jensen_shannon"])["jensen_shannon"]["any"] > 3
            print(f"{name:50} {mine.mean():7.1%} {f'{peer.mean():8.1%}' if given.peers else ''}", flush=True)


def power(given):
    for name, scenario in POWER.items():
        if given.only not in name:
            continue
        tools = {"ours": (stacked([trial(scenario, seed, given.metrics) for seed in range(given.trials)]), 1)}
        if given.peers:
            found = theirs(given, name, ["jensen_shannon", "kolmogorov_smirnov"])
            tools |= {f"NannyML {method}": (scores, 3) for method, scores in found.items()}
        print(f"\n{name:44} {'false':>6}", *(f"{shift:6} " for shift in SHIFTS))
        shifts = scenario.day_shifts
        for tool, (scores, default) in tools.items():
            without_drift = scores["any"][:, shifts == 0]
            for label, limit in {"": default, ", tuned to 1 %": np.quantile(without_drift, 1 - EQUAL_RATE)}.items():
                caught = [(scores["shifted"][:, shifts == shift] > limit).mean() for shift in SHIFTS]
                rate = (without_drift > limit).mean()
                print(f"{tool + label:44} {rate:6.1%}", *(f"{share:6.0%} " for share in caught), flush=True)


def million_rows():
    random = np.random.default_rng(0)

    def days(count, shift):
        return pd.DataFrame({f"x{i}": random.normal(shift, 1, count * 1_000_000) for i in range(5)})

    baseline = Monitor(chunk={"size": 1_000_000}).fit(days(10, 0))
    print()
    for shift in (0.02, 0.1):
        rows = baseline.score(days(5, shift)).to_frame()
        alerting = rows[rows.status == "alert"].chunk_index.nunique()
        print(f"chunks of a million rows, every column shifted by {shift} sd: {alerting} of 5 alert")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python that has NannyML; without it, only we are measured")
    parser.add_argument("--trials", type=int, default=100, help="fresh references for each scenario")
    parser.add_argument("--peer-trials", type=int, default=10, help="how many of the same ones NannyML is given")
    parser.add_argument("--only", default="", help="run the scenarios whose name has this text")
    parser.add_argument("--metrics", nargs="+", help="ours, in place of the default set")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    quiet(arguments)
    power(arguments)
    if arguments.only in "million":
        million_rows()
