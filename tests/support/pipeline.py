"""A small monitor on generated loans, and a way to run its steps."""

import json
import os
import pkgutil
import resource
import signal
import uuid
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest import mock

import numpy as np
import pandas as pd

from drift_tasks import Monitor, steps
from drift_tasks.config import Window
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.state import states_of
from drift_tasks.sources.connections import EnvironmentConnections

ROWS_A_DAY = 200
STEPS = ["extract", "fit_on_reference", "chunk_and_validate", "compute_drift", "alert"]
MODEL = {"prediction": "y_pred", "score": "y_score", "target": "repaid"}


def day(number):
    """Day 0 is Monday, 2 March 2026. The reference is the 14 days before it."""
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(days=number)


def loans(first=-14, last=8, rows_a_day=ROWS_A_DAY):
    """Rows in no order of time."""
    random = np.random.default_rng(0)
    days = random.permutation(np.repeat(np.arange(first, last), rows_a_day))
    n = len(days)
    score = random.uniform(size=n)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "at": pd.to_datetime(
                day(0).timestamp() + days * 86400 + random.integers(86400, size=n), unit="s", utc=True
            ),
            "amount": random.normal(100, 10, n),
            "age": random.normal(40, 5, n),
            "region": random.choice(["north", "south"], n),
            "y_score": score,
            "y_pred": (score > 0.5).astype(int),
            "repaid": (random.uniform(size=n) < score).astype(int),
        }
    )


def on_days(frame, first, last=None):
    return (frame["at"] >= day(first)) & (frame["at"] < day((first if last is None else last) + 1))


def with_stale_day(frame, number):
    before = frame[on_days(frame, number - 1)]
    return pd.concat([frame[~on_days(frame, number)], before.assign(at=before["at"] + timedelta(days=1))])


class Pipeline:
    def __init__(self, folder, db_url=None, **settings):
        self.folder = folder
        self.db_url = db_url or f"sqlite:///{folder / 'history.db'}"
        self.settings = {
            "name": "loans",
            "source": {"path": str(folder / "loans.parquet")},
            "timestamp": "at",
            "reference": {"start": day(-14), "end": day(0)},
            "features": ["amount", "age", "region"],
            **settings,
        }
        self.monitor = Monitor(**self.settings)

    def like(self, **settings):
        return Pipeline(self.folder, self.db_url, **self.settings | settings)

    def write(self, frame, name="loans.parquet"):
        frame.to_parquet(self.folder / name, index=False)
        return self

    def plan(self, first, last=None, **options):
        span = Window(day(first), day((first if last is None else last) + 1))
        usual = {"run_id": uuid.uuid4().hex, "staging_url": str(self.folder / "staging")}
        given = {"span": span, "history_url": self.db_url, "connections": EnvironmentConnections()}
        return steps.Run(monitor=self.monitor, **given | usual | options)

    def run(self, first, last=None, **options):
        return self.perform(self.plan(first, last, **options))

    def live(self, number, **options):
        """As the scheduler runs that day."""
        return self.run(number, catch_up=True, **options)

    def fan_out(self, first, last, **options):
        """Score with three shares, the last one first."""
        run = self.plan(first, last, **options)
        handover = self.perform(run, STEPS[:3])
        for index in (2, 0, 1):
            steps.compute_drift(run, handover, share=(index, 3))
        steps.store_shares(run, handover, 3)

    def fail(self, first, last=None, **options):
        steps.report_failure(self.plan(first, last, **options), "the source is down", {"inbox": self._receive})

    def perform(self, run, names=STEPS, handover=None):
        for name in names:
            arguments = {"extract": [], "alert": [handover, {"inbox": self._receive}]}.get(name, [handover])
            handover = getattr(steps, name)(run, *arguments)
        return handover

    def rows(self, **wanted):
        with History(self.db_url) as history:
            return queries.measurements(history, self.monitor.name, **wanted)

    def frame(self, **wanted):
        return self.rows(**wanted).to_pandas()

    def baselines(self):
        with History(self.db_url) as history:
            return [baseline.id for baseline in queries.baselines(history, self.monitor.name)]

    def staged_files(self):
        return sorted(path for path in (self.folder / "staging").rglob("*") if path.is_file())

    def days(self):
        return sorted({(start - day(0)).days for start in self.frame().chunk_start})

    def state(self, number):
        """The overview's badges, just after that day's run."""
        with History(self.db_url) as history:
            [state] = states_of(history, queries.monitors(history), day(number + 1))
        return [badge.text for badge in state.badges]

    def digests(self):
        """What the channel has received, in any process."""
        inbox = self.folder / "inbox.txt"
        return [json.loads(line) for line in inbox.read_text().splitlines()] if inbox.exists() else []

    def messages(self):
        return [digest["subject"] for digest in self.digests()]

    def _receive(self, digest):
        with (self.folder / "inbox.txt").open("a") as inbox:
            print(json.dumps(digest.to_dict()), file=inbox)


def assert_same_results(one, other):
    """Rows that came in another order add up to other last digits."""
    pd.testing.assert_frame_equal(*(each.frame().drop(columns="baseline_id") for each in (one, other)), rtol=1e-6)


def before_call(target, number, action):
    """A patch that does something just before the numbered call of a function."""
    original, calls = pkgutil.resolve_name(target), count(1)

    def patched(*arguments, **options):
        if next(calls) == number:
            action()
        return original(*arguments, **options)

    return mock.patch(target, patched)


# The rest runs in child processes.


def run_until_killed(pipeline, days, run_id, step, handover, target, number):
    with before_call(target, number, lambda: os.kill(os.getpid(), signal.SIGKILL)):
        pipeline.perform(pipeline.plan(*days, run_id=run_id), [step], handover)


def run_with_little_disk(pipeline, days, run_id, n_bytes):
    """Exits with the number of the error that the kernel gave."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))
    try:
        pipeline.run(*days, run_id=run_id)
    except OSError as error:
        os._exit(error.errno)


def run_in_step(pipeline, days, barrier):
    """Starts each step at the same moment as the other processes."""
    run, handover = pipeline.plan(*days), None
    for step in STEPS:
        barrier.wait(60)
        handover = pipeline.perform(run, [step], handover)
