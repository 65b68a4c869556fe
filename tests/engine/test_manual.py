"""The manual's Python examples run as they are written."""

import re
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import pytest
import yaml

from drift_tasks.engine.metrics import NAMES, REGISTRY
from tests.engine.samples import features, one, scored

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def module_from(page):
    module = ModuleType("team_metrics")
    exec(blocks(page, "python")[0], vars(module))
    return module


def test_the_python_page():
    example = module_from("python.md")
    assert example.restored.score(example.analysis).table.equals(example.results.table)


def test_the_example_of_users_own_metrics(monkeypatch):
    monkeypatch.setitem(sys.modules, "team_metrics", module_from("metrics.md"))
    old, new = (features(n, n).rename(columns={"b": "amount"}) for n in (5000, 1000))
    rows = scored(old, new, **yaml.safe_load(blocks("metrics.md", "yaml")[-1]))
    assert one(rows, "LargeLoans").value == (new.amount > old.amount.quantile(0.95)).mean()
    assert one(rows, "mean_gap", "amount").value == pytest.approx(new.amount.mean() - old.amount.mean())


def test_the_example_of_adding_a_metric():
    new = features(1000, 1)
    with patch.dict(REGISTRY):
        module_from("architecture.md")
        rows = scored(features(5000), new, metrics=[{"share_below": {"limit": 1}}])
    assert one(rows, "share_below", "a").value == (new.a < 1).mean()


def test_every_metric_is_documented():
    page = (DOCS / "metrics.md").read_text() + (DOCS / "models.md").read_text()
    assert [name for name in NAMES if f"`{re.sub('^(realized|estimated)_', '', name)}`" not in page] == []
