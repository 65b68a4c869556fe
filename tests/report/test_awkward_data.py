"""Every view and plot of what the real pipeline makes of awkward data."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
import yaml
from typer.testing import CliRunner

from drift_tasks import Monitor
from drift_tasks.cli import app
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.html import write_report
from drift_tasks.report.notebook import KINDS
from drift_tasks.report.pages import overview
from tests.support.browser import figures
from tests.support.pages import site

ROWS_A_DAY = 240
MODEL = {"timestamp": "at", "timezone": "Europe/Berlin", "prediction": "predicted", "target": "actual"}
METRICS = ["wasserstein", "chi2", "missing_rate", "sum", "reconstruction_error", "row_count", "realized_mae"]


@pytest.fixture(scope="module")
def data():
    """From 15 October; the clocks go back on the 26th."""
    random = np.random.default_rng(0)
    at = pd.Series(pd.date_range("2025-10-15", periods=14 * ROWS_A_DAY, freq="6min", tz="Europe/Berlin"))
    a, b, noise = random.normal(size=(3, len(at)))
    frame = pd.DataFrame({"at": at, "a": a, "b": a + b, "constant": 0.0, "predicted": a, "actual": a + noise})
    frame["kind"] = random.choice(["", " ", "x" * 300, "line\nbreak"], len(at))
    frame["region"] = random.choice(["north", None], len(at))
    day = at.dt.day
    frame.loc[day == 24, ["a", "kind", "actual"]] = None
    frame.loc[day == 26, "constant"] = 0.4
    frame.loc[(day == 26) & (a > 1), "b"] = np.inf
    frame.loc[(day == 27) & (a > 2), "b"] = 1e9
    frame.loc[day == 27, "region"] = "new"
    return frame[(day != 25) & ((day != 28) | (a > 2.2))]


@pytest.mark.parametrize(
    "settings",
    [
        {"segments": ["region"]},
        {"chunk": {"period": "hour"}},
        {"chunk": {"size": 100}},
        {"reference": {"rolling": 5}},
    ],
    ids=["segments", "hours", "sizes", "rolling"],
)
def test_every_view_of_the_report_is_drawn(data, settings, tmp_path):
    data.to_parquet(tmp_path / "data.parquet")
    monitor = {"name": "odd", "source": {"path": "data.parquet"}, "metrics": METRICS, **MODEL}
    monitor |= {"reference": {"start": "2025-10-15", "end": "2025-10-23"}, **settings}
    (tmp_path / "odd.yaml").write_text(yaml.safe_dump(monitor))
    for command in (
        ["run", str(tmp_path / "odd.yaml"), "--start", "2025-10-23", "--end", "2025-10-29"],
        ["report", "odd", "--output", str(tmp_path / "odd.html")],
    ):
        done = CliRunner().invoke(
            app, [*command, "--db", f"sqlite:///{tmp_path / 'history.db'}"], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
    html = (tmp_path / "odd.html").read_text()
    views = dict(re.findall(r'<template data-view="([^"]*)">(.*?)</template>', html, re.S))
    assert {"", "feature=a", "feature=constant", "feature=kind"} <= set(views)
    for feature in ("a", "b", "constant", "kind"):
        go.Figure(figures(views[f"feature={feature}"])["Distribution over time"])
    heat_map = figures(views[""])["Heat map of features by time"]
    labels = heat_map["data"][0]["x"]
    assert len(set(labels)) == len(labels) >= 6
    assert heat_map["layout"]["shapes"] == []  # no new baseline, even if the reference rolls


def test_every_plot_is_drawn_even_when_a_column_is_gone(data):
    baseline = Monitor(**MODEL, metrics=METRICS).fit(data[data["at"].dt.day < 23])
    later = data[data["at"].dt.day >= 23]
    for kind in KINDS:
        assert baseline.score(later).plot(kind=kind).data
    figure = baseline.score(later.drop(columns="b")).plot(feature="b", metric="wasserstein")
    assert "Error" in {trace.name for trace in figure.data}


def test_a_history_of_the_first_format_gets_every_page(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "history" / "format_1" / "history.sqlite", tmp_path / "history.db")
    with History(f"sqlite:///{tmp_path / 'history.db'}") as history:
        monitors = queries.monitors(history)
        assert "open incident" in overview(history, monitors, site())
        for monitor in monitors:
            write_report(history, monitor.name, tmp_path / f"{monitor.name}.html")
    reports = [file.read_text() for file in tmp_path.glob("*.html")]
    assert any('data-view="incident=' in html for html in reports)
    assert all(go.Figure(figures(html)["Against the reference"]).data for html in reports)
