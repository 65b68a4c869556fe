"""Drift distances against scipy, on values with ties, gaps and outliers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import rel_entr

from drift_tasks import Monitor
from drift_tasks.engine.rank_grid import counted_values
from tests.engine.samples import CATEGORY_DRIFT, NUMERIC_DRIFT, one, scored

SHAPES = {
    "normal": lambda random, n: random.standard_normal(n),
    "skewed": lambda random, n: random.lognormal(0, 2, n),
    "ties": lambda random, n: random.poisson(3, n).astype(float),
    "mostly zero": lambda random, n: np.maximum(random.standard_normal(n) - 1, 0),
    "signed zeros": lambda random, n: random.standard_normal(n).round(),
    "outliers": lambda random, n: random.standard_normal(n) + 1e7 * (random.random(n) < 0.002),
    "far from zero": lambda random, n: 1e9 + random.standard_normal(n),
}


def distances(old, new, metrics, **settings):
    frames = (pd.DataFrame({"x": values}) for values in (old, new))
    return scored(*frames, metrics=metrics, **{"chunk": {"count": 1}} | settings)


@given(st.sampled_from(list(SHAPES)), st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([0, 0.05, 1, 50]))
@pytest.mark.filterwarnings("ignore:divide by zero")  # scipy's p-value for a single row
def test_ks_and_wasserstein_are_exact(shape, n_old, n_new, shift):
    random = np.random.default_rng([n_old, n_new])
    old, new = SHAPES[shape](random, n_old), SHAPES[shape](random, n_new) + shift
    rows = distances(old, new, [*NUMERIC_DRIFT[:2], "median"], chunk={"size": 1100})
    for chunk, start in enumerate(range(0, n_new, 1100)):
        part = new[start : start + 1100]
        expected = stats.ks_2samp(old, part, method="asymp").statistic, np.median(part)
        expected += (stats.wasserstein_distance(old, part),)
        assert list(rows[rows.chunk_index == chunk].value) == pytest.approx(expected, rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_old", [90_000, 250_000])
def test_large_chunks_and_references_stay_within_the_stated_error(shape, n_old):
    random = np.random.default_rng(1)
    old, new = SHAPES[shape](random, n_old), SHAPES[shape](random, 300_000) + 0.003 * (shape != "ties")
    exact = len(np.unique(old)) <= 100_000
    ks = one(distances(old, new, ["kolmogorov_smirnov"]), "kolmogorov_smirnov", "x").value
    assert ks == pytest.approx(stats.ks_2samp(old, new, method="asymp").statistic, abs=1e-12 if exact else 1e-4)
    area = one(distances(old, new, ["wasserstein"]), "wasserstein", "x").value
    assert area == pytest.approx(stats.wasserstein_distance(old, new), abs=old.std() * (1e-7 if exact else 1e-3))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_grid_that_is_merged_from_long_chunks_stays_within_the_stated_error(shape):
    random = np.random.default_rng(4)
    chunks = [np.sort(SHAPES[shape](random, 130_000)) + shift for shift in (0, 0, 0, 0.5, 40)]
    chunks[1][:] = chunks[1][70_000]  # a stuck day
    whole = np.sort(np.concatenate(chunks))
    values, counts = counted_values([*chunks, whole[:0]], 100_000)
    assert (values[[0, -1]] == whole[[0, -1]]).all() and (np.diff(values) > 0).all()
    assert counts[values == chunks[1][0]] == np.count_nonzero(whole == chunks[1][0])
    assert stats.ks_2samp(whole, values.repeat(counts), method="asymp").statistic < 1e-4
    assert stats.wasserstein_distance(whole, values, v_weights=counts) < 1e-3 * whole.std()


@pytest.mark.parametrize(("n", "shift"), [(60, 0.3), (1000, 0), (1000, 0.1), (5000, 0.06)])
def test_the_ks_p_value_is_scipys(n, shift):
    random = np.random.default_rng(n)
    old, new = random.standard_normal(20_000), random.normal(shift, 1, n)
    ours = one(distances(old, new, ["kolmogorov_smirnov"]), "kolmogorov_smirnov", "x").p_value
    assert ours == pytest.approx(stats.ks_2samp(old, new, method="asymp").pvalue, rel=0.03)


def of_shares(p, q):
    floored = np.maximum(p, 1e-4), np.maximum(q, 1e-4)
    return {
        "jensen_shannon": jensenshannon(p, q, base=2),
        "hellinger": np.linalg.norm(np.sqrt(p) - np.sqrt(q)) / np.sqrt(2),
        "psi": rel_entr(*floored).sum() + rel_entr(*floored[::-1]).sum(),
    }


@pytest.mark.parametrize("shape", ["normal", "skewed", "outliers"])
def test_binned_distances_use_the_documented_bins(shape):
    random = np.random.default_rng(2)
    old, new = SHAPES[shape](random, 4001), SHAPES[shape](random, 1000) * 1.5 - 0.2
    upper_ends = np.quantile(old, np.linspace(0.05, 1, 20), method="inverted_cdf")
    edges = [-np.inf, np.nextafter(old.min(), -np.inf), *upper_ends, np.inf]
    p, q = (pd.cut(values, edges).value_counts().to_numpy() / len(values) for values in (old, new))
    rows = distances(old, new, NUMERIC_DRIFT[2:])
    assert dict(zip(rows.metric, rows.value, strict=True)) == pytest.approx(of_shares(p, q))


def hairs_from(edges, random):
    """Values that are an edge once they are rounded to float32."""
    return random.choice(edges, 4000) * (1 + random.integers(-3, 4, 4000) * 1e-12)


@pytest.mark.parametrize("size", [100, 4000])
@pytest.mark.parametrize("stray", [np.nan, -np.inf, 1e300, 1e-300])
@pytest.mark.parametrize("shape", ["normal", "skewed", "far from zero"])
def test_binned_distances_do_not_depend_on_what_else_is_measured(shape, stray, size):
    random = np.random.default_rng(3)
    old = SHAPES[shape](random, 20_001)
    new = hairs_from(np.quantile(old, np.linspace(0, 1, 21), method="inverted_cdf"), random)
    new[::7], new[:100] = stray, np.nan
    frames = [pd.DataFrame({"x": values}) for values in (old, new)]
    alone, beside = (
        Monitor(metrics=["psi", "missing_rate", *more], chunk={"size": size}).fit(frames[0]).score(frames[1])
        for more in ([], ["kolmogorov_smirnov"])
    )
    expected = beside.to_frame().query("metric != 'kolmogorov_smirnov'")
    np.testing.assert_array_equal(alone.to_frame().value, expected.value)
    drawn = [[one.data["quantiles"] for one in each.summaries if one.feature == "x"] for each in (alone, beside)]
    np.testing.assert_allclose(np.subtract(*drawn) / np.maximum(abs(np.subtract(drawn[1], old.min())), 1), 0, atol=1e-6)


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(0, 40)), min_size=1, max_size=60), st.lists(st.integers(1, 9))
)
def test_category_distances_match_scipy(seen, unseen):
    counts = np.array(seen + [(0, rows) for rows in [*unseen, 1][: 1 + len(unseen) - any(new for _, new in seen)]]).T
    old, new = (np.repeat([f"level {i}" for i in range(counts.shape[1])], side) for side in counts)
    rows = distances(old, new, CATEGORY_DRIFT, categorical=["x"])
    p, q = counts / counts.sum(axis=1, keepdims=True)
    test = stats.chi2_contingency(counts)
    pooled = [np.append(side[: len(seen)], side[len(seen) :].sum()) for side in (p, q)]
    expected = of_shares(*pooled) | {"chi2": test.statistic, "l_infinity": np.abs(p - q).max()}
    assert dict(zip(rows.metric, rows.value, strict=True)) == pytest.approx(expected, abs=1e-7)
    assert one(rows, "chi2", "x").p_value == pytest.approx(test.pvalue)
