"""`results.plot()` on results of the real engine."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from drift_tasks import Monitor
from drift_tasks.errors import ConfigError
from drift_tasks.report.glossary import describe
from drift_tasks.report.notebook import KINDS
from tests.support.browser import Tab

SIZE = 500
ODD = "<b>kind</b> $a$"


def frame(seed, correlations):
    """a and b keep their own distributions, whatever their correlation."""
    random = np.random.default_rng(seed)
    correlation = np.repeat(correlations, SIZE)
    a, noise, other = random.normal(size=(3, len(correlation)))
    score = random.uniform(size=len(a))
    return pd.DataFrame(
        {
            "other": other,
            "a": a,
            "b": correlation * a + np.sqrt(1 - correlation**2) * noise,
            ODD: random.choice(["<i>x</i>", "y"], len(a)),
            "score": score,
            "predicted": (score > 0.5).astype(int),
            "target": (random.uniform(size=len(a)) < score).astype(int),
        }
    )


@pytest.fixture(scope="module")
def results():
    monitor = Monitor(chunk={"size": SIZE}, score="score", prediction="predicted", target="target")
    return monitor.fit(frame(1, [0.95] * 10)).score(frame(2, [0.95, 0.95, -0.95, -0.95, 0.95]))


def named(figure, name):
    return [trace for trace in figure.data if trace.name == name]


def test_a_metric_plot_shows_the_frames_values_beside_the_reference(results):
    scored, reference = named(results.plot(metric="reconstruction_error"), "Value")
    rows = results.to_frame().query("metric == 'reconstruction_error'")
    assert list(scored.y) == rows["value"].tolist()
    assert len(reference.y) == 10


def test_the_scatter_finds_the_rotated_pair_and_the_chunk_by_itself(results):
    figure = results.plot(kind="scatter")
    assert {figure.layout.xaxis.title.text, figure.layout.yaxis.title.text} == {"a", "b"}
    reference, chunk = figure.data
    assert chunk.name == "chunk 3"
    assert np.corrcoef(reference.x, reference.y)[0, 1] > 0.9
    assert np.corrcoef(chunk.x, chunk.y)[0, 1] < -0.9
    calm = results.plot(kind="scatter", feature=["b", "a"], chunk=0).data[1]
    assert list(calm.x) == frame(2, [0.95] * 5)["b"][:SIZE].tolist()


def test_each_metric_of_a_feature_gets_a_panel_of_its_own(results):
    figure = results.plot(feature="a")
    metrics = set(results.to_frame().query("feature == 'a'")["metric"])
    assert {f"<b>a: {describe(metric).title}</b>" for metric in metrics} <= {
        note.text for note in figure.layout.annotations
    }
    spans = sorted(axis.domain for axis in figure.select_yaxes())
    assert len(spans) == len(metrics) > 1
    assert all(below[1] < above[0] for below, above in pairwise(spans))


def test_every_kind_draws_in_a_browser_and_names_stay_text(results, browser, tmp_path):
    figures = [results.plot(kind=kind) for kind in KINDS]
    parts = [figure.to_html(full_html=False, include_plotlyjs=place == 0) for place, figure in enumerate(figures)]
    (tmp_path / "plots.html").write_text("<meta charset=utf-8>" + "".join(parts), encoding="utf-8")
    tab = Tab(browser, offline=True)
    tab.page.goto((tmp_path / "plots.html").as_uri())
    plots = tab.page.locator(".js-plotly-plot")
    for place in range(len(KINDS)):
        plots.nth(place).locator(".trace, .hm").first.wait_for(state="attached")
    assert ODD in plots.nth(KINDS.index("heatmap")).text_content()
    distributions = plots.nth(KINDS.index("distribution")).text_content()
    assert ODD in distributions and "<i>x</i>" in distributions
    assert tab.errors == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "heat_map"}, "Did you mean 'heatmap'"),
        ({"metric": "psi"}, "no metric 'psi'. Choose from"),
        ({"feature": "othr"}, "Did you mean 'other'"),
        ({"segment": "north"}, "no segment 'north'"),
        ({"kind": "comparison", "chunk": 9}, "from 0 to 4"),
        ({"kind": "scatter", "feature": ["a", ODD]}, "two continuous features"),
        ({"metric": "chi2", "feature": "a"}, "nothing for a metric plot"),
    ],
)
def test_a_wrong_choice_is_explained(results, options, message):
    with pytest.raises(ConfigError, match=message):
        results.plot(**options)
