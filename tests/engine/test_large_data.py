"""Data that is too large to hold, with the limits lowered until a few thousand rows are."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from drift_tasks import Monitor
from drift_tasks.engine import parallel
from drift_tasks.engine.chunks import columns, dealing, decoding
from drift_tasks.engine.chunks.rows import Rows, gathered
from drift_tasks.engine.metrics import encoding
from drift_tasks.engine.metrics.multivariate import reconstruction
from drift_tasks.engine.problems import calibration, curves
from drift_tasks.engine.results import Results
from tests.engine.samples import MODEL, MULTICLASS, REGRESSION, binary, by_day, features, multiclass, regression, scored


class OnDisk:
    """Stands for staged data, which hands out some rows at a time."""

    def __init__(self, frame, cuts=None):
        self._cuts = [0, *sorted(cuts or range(700, len(frame), 700)), len(frame)]

        self._table = pa.table(frame)
        self.schema, self.num_rows = self._table.schema, len(frame)
        self.reads, self.rows_read = Counter(), Counter()

    def arrays(self, name):
        return (part.column(0).combine_chunks() for part in self.parts([name]))

    def parts(self, names):
        self.reads.update(names)
        for start, end in pairwise(self._cuts):
            self.rows_read.update(dict.fromkeys(names, end - start))
            yield self._table.select(names)[start:end]


def lower_limits(monkeypatch, gathered):
    for limit, value in {"_KEPT_VALUES": 0, "_KEPT_VALUES_OF_A_TABLE": 0, "_VALUES_IN_A_PIECE": 1500}.items():
        monkeypatch.setattr(columns, limit, value)
    monkeypatch.setattr(columns, "_GATHERED_VALUES", gathered)
    monkeypatch.setattr(decoding, "_CODED_AT_ONCE", 1000)
    monkeypatch.setattr(dealing, "_LONG_COLUMN", 0)
    monkeypatch.setattr(dealing, "_BLOCK", 300)
    monkeypatch.setattr(encoding, "_FETCHED_VALUES", 500)
    monkeypatch.setattr(calibration, "_HELD_CHANCES", 0)
    monkeypatch.setattr(curves, "_BAND_ROWS", 100)
    monkeypatch.setattr(parallel, "_BLOCK", 300)
    monkeypatch.setattr(parallel, "_MIN_VALUES", 1)
    monkeypatch.setattr(parallel, "_VALUES_AHEAD", 1000)


@pytest.mark.parametrize(("make", "roles"), [(binary, MODEL), (multiclass, MULTICLASS), (regression, REGRESSION)])
@pytest.mark.parametrize(("held", "gathered"), [(OnDisk, 0), (OnDisk, 12_000), (pa.table, 0), (pa.table, 10**9)])
def test_data_read_in_pieces_gives_the_same_values(monkeypatch, make, roles, held, gathered):
    old, new = (by_day(make(n, n), 1000).sample(frac=1, random_state=0, ignore_index=True) for n in (4000, 2000))
    new.loc[::17, ["a", *(name for name in roles.values() if isinstance(name, str))]] = None
    settings = {"timestamp": "time", "segments": ["kind"], **roles}
    expected = scored(old, new, **settings)
    lower_limits(monkeypatch, gathered)
    rows = scored(held(old), held(new), **settings)
    pd.testing.assert_frame_equal(rows[["n_rows", "value"]], expected[["n_rows", "value"]], rtol=1e-9)


@hypothesis_settings(max_examples=12, deadline=None)
@given(st.sets(st.integers(1, 1999), min_size=1, max_size=12), st.integers(1, 5))
def test_any_batches_and_workers_give_the_same_results(cuts, workers):
    old, new = (by_day(binary(n, n), 1000).sample(frac=1, random_state=0, ignore_index=True) for n in (4000, 2000))
    baseline = Monitor(timestamp="time", segments=["kind"], **MODEL).fit(old)
    expected = baseline.score(new).table.to_pandas()
    with pytest.MonkeyPatch.context() as patch:
        lower_limits(patch, gathered=0)
        shares = [baseline.score(OnDisk(new, cuts), share=(part, workers)) for part in range(workers)]
    pd.testing.assert_frame_equal(Results.combine(baseline, shares).table.to_pandas(), expected, rtol=1e-9)


@given(st.lists(st.lists(st.integers(0, 11), unique=True) | st.just(slice(2, 9)), max_size=6))
def test_each_group_is_dealt_its_own_values_however_groups_overlap(places):
    column = np.arange(12.0) * 3
    places = [one if isinstance(one, slice) else np.array(one, int) for one in places]
    groups = [SimpleNamespace(positions=one, columns=SimpleNamespace(n_rows=12)) for one in places]
    with pytest.MonkeyPatch.context() as patch:
        lower_limits(patch, gathered=0)
        patch.setattr(dealing, "_BLOCK", 5)
        for values, own in zip(dealing.dealt(column, dealing.hands_of(groups)), places, strict=True):
            np.testing.assert_array_equal(values, (np.arange(12.0) * 3)[own])
            np.require(values, requirements="W")[:] = -1  # as sorting changes them


def test_small_segments_share_their_passes(monkeypatch):
    old, new = (features(8000, seed).assign(shop=np.arange(8000) % 40) for seed in (0, 1))
    baseline = Monitor(chunk={"size": 8000}, segments=["shop"], features=["a", "b"]).fit(old)
    lower_limits(monkeypatch, gathered=3 * 4000)
    data = OnDisk(new)
    assert len(set(baseline.score(data).table["segment"].to_pylist())) == 41
    assert data.reads["a"] == 3  # alone, for duplicates, and with the others for all segments at once


def test_a_fit_reads_a_column_alone_and_twice_with_the_others(monkeypatch):
    lower_limits(monkeypatch, gathered=4 * 6000)
    data = OnDisk(features(8000).assign(**{name: np.random.default_rng(9).random(8000) for name in "xy"}))
    Monitor(chunk={"size": 4000}, features=["x", "y", "a", "b"]).fit(data)
    assert data.reads["b"] == 4  # and its first values, to see whether they are personal


def test_a_large_fit_reads_a_column_once_and_judges_as_a_fit_on_all_rows_does(monkeypatch):
    def rows(n, seed):
        frame = features(n, seed).assign(c=lambda rows: rows.a + np.random.default_rng(9).random(n))
        return by_day(frame.assign(d=frame.b**0.5), 10_000)

    monitor, old, new = Monitor(timestamp="time"), rows(100_000, 0), rows(20_000, 1)
    new.loc[10_000:, "c"] = new["c"].to_numpy()[:10_000]
    expected = monitor.fit(old).score(new).to_frame().query("metric == 'reconstruction_error'")
    lower_limits(monkeypatch, gathered=6 * 70_000)
    for limit, value in {"_MOST_ROWS": 50_000, "_SAMPLED_ROWS": 0, "_SAMPLED_OF_A_CHUNK": 3_000}.items():
        monkeypatch.setattr(reconstruction, limit, value)
    data = OnDisk(old)
    baseline = monitor.fit(data)
    assert 1 <= data.rows_read["d"] / len(old) < 1.25  # its first days tell that it is no counter
    found = baseline.score(new).to_frame().query("metric == 'reconstruction_error'")
    assert list(found.status) == list(expected.status) == ["ok", "alert"]
    np.testing.assert_allclose(found.value, expected.value, rtol=0.02)


@given(st.lists(st.lists(st.sampled_from([None, np.nan, 0.0, 1.0, 2.5]), max_size=6), max_size=6), st.integers(1, 9))
def test_parts_decode_as_the_whole_does(parts, at_once):
    values = [np.nan if value is None else value for part in parts for value in part]
    for as_stored in (lambda part: part, pa.ChunkedArray.dictionary_encode):
        arrays = [as_stored(pa.chunked_array([part], pa.float64())) for part in parts]
        np.testing.assert_array_equal(decoding.numbers_of(arrays, len(values), "x"), values)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(decoding, "_CODED_AT_ONCE", at_once)
            codes, levels, _ = decoding.categories_of(arrays, len(values), "x")
        np.testing.assert_array_equal(np.array([*map(float, levels.to_pylist()), np.nan])[codes], values)


def test_a_stream_keeps_its_order_and_reads_only_a_little_ahead():
    made = []

    def items():
        for number in range(100):
            made.append(number)
            yield number

    for number, square in enumerate(parallel.thread_stream(lambda item: item**2, items(), 1_000_000)):
        assert square == number**2
        assert len(made) <= number + 10
    assert number == 99


@given(st.lists(st.integers(0, 5), max_size=6))
@example([0, 4])  # an empty segment, and then one that fills the room exactly
def test_gathered_rows_come_in_the_order_that_they_were_given(sizes):
    with pytest.MonkeyPatch.context() as patch:
        lower_limits(patch, gathered=4)
        data = columns.Columns(OnDisk(pd.DataFrame({"x": np.arange(5.0)})))
        given_rows = [
            Rows(data, None, np.arange(5 - size, 5), np.array([0, size]), np.zeros(1), False) for size in sizes
        ]
        assert [list(rows.numbers("x")) for rows in gathered(given_rows)] == [
            list(range(5 - size, 5)) for size in sizes
        ]
