import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa

from drift_tasks.config import Monitor
from drift_tasks.engine.records import MEASUREMENT
from drift_tasks.errors import ConfigError
from drift_tasks.history import baselines, bulk, maintenance, queries, tables
from drift_tasks.history.store import History
from tests.support.stored_results import day, days, row, store

MONITOR = Monitor(name="loans", timestamp="at", metrics=["kolmogorov_smirnov"])


def frame(seed):
    moments = [day(1) + timedelta(minutes=10 * step) for step in range(144 * 5)]
    return pa.table({"at": moments, "amount": np.random.default_rng(seed).normal(size=len(moments))})


@pytest.fixture(scope="module")
def fitted():
    return [MONITOR.fit(frame(seed)) for seed in range(4)]


def reference_rows(history, baseline):
    query = sa.select(*tables.reference_results.c[tuple(MEASUREMENT.names)]).filter_by(baseline_id=baseline.id)
    with history.reading() as connection:
        return bulk.fetch(connection, query, MEASUREMENT).sort_by("chunk_index")


def ids(history):
    return [stored.id for stored in queries.baselines(history, "loans")]


def test_a_stored_baseline_scores_as_the_fitted_one_and_keeps_its_reference(history, fitted):
    baseline = fitted[0]
    assert history.find_baseline(MONITOR) is None
    history.save_baseline(MONITOR, baseline)
    loaded = history.load_baseline(MONITOR, history.find_baseline(MONITOR))
    assert loaded.score(frame(9)).table == baseline.score(frame(9)).table
    assert reference_rows(history, baseline) == baseline.reference.table
    assert queries.reference_summaries(history, "loans", baseline.id, "amount")[0].chunk_index is None
    assert len(queries.measurements(history, "loans")) == 0


def test_fits_that_race_end_with_one_baseline(history, db_url, fitted):
    start = threading.Barrier(len(fitted))

    def save(baseline):
        with History(db_url) as own:
            start.wait()
            return own.save_baseline(MONITOR, baseline)

    with ThreadPoolExecutor(len(fitted)) as pool:
        assert list(pool.map(save, fitted)) == ids(history) * len(fitted)


def test_a_refit_takes_over_and_older_results_keep_their_mark(history, fitted):
    old, new = fitted[:2]
    store(history, days(10), [row()], baseline_id=history.save_baseline(MONITOR, old))
    for _ in range(2):
        assert history.save_baseline(MONITOR, new, refit=True) == new.id
    assert (history.find_baseline(MONITOR), ids(history)) == (new.id, [old.id, new.id])
    assert queries.measurements(history, "loans")["baseline_id"].to_pylist() == [old.id]
    assert reference_rows(history, new) == new.reference.table

    maintenance.prune(history, "loans", day(10))
    assert ids(history) == [old.id, new.id]
    maintenance.prune(history, "loans", day(11))
    assert ids(history) == [new.id]


def test_only_settings_that_shape_a_baseline_call_for_a_new_one(history, fitted):
    history.save_baseline(MONITOR, fitted[0])
    settings = {"name": "loans", "timestamp": "at", "metrics": ["kolmogorov_smirnov"]}
    assert history.find_baseline(Monitor(**settings, alerts={"after": 2})) == fitted[0].id
    assert history.find_baseline(Monitor(**settings, threshold="std")) == fitted[0].id
    assert history.find_baseline(Monitor(**settings, timezone="Europe/Berlin")) is None


def test_a_rolling_baseline_that_has_served_gives_up_its_state(history, fitted, monkeypatch):
    first, second, third = fitted[:3]
    history.save_baseline(MONITOR, first, days(1, 5))
    history.save_baseline(MONITOR, second, days(11, 15))
    assert history.find_baseline(MONITOR, days(1, 5)) == first.id

    monkeypatch.setattr(baselines, "_IN_USE", timedelta(0))
    history.save_baseline(MONITOR, third, days(12, 16))
    assert [history.find_baseline(MONITOR, days(start, start + 4)) for start in (1, 11)] == [None, second.id]
    with pytest.raises(ConfigError, match="no longer stored"):
        history.load_baseline(MONITOR, first.id)
    assert len(queries.reference_summaries(history, "loans", first.id, "amount")) == 1


def test_a_baseline_from_a_newer_release_is_refused(history, fitted):
    history.save_baseline(MONITOR, fitted[0])
    with history.writing(MONITOR) as connection:
        connection.execute(tables.baselines.update().values(format_version=999))
    with pytest.raises(ConfigError, match="newer release"):
        history.load_baseline(MONITOR, fitted[0].id)
