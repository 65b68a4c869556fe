import pytest

from drift_tasks.sources.selection import RowFilter
from drift_tasks.sources.staging import Staging


@pytest.fixture
def staging(tmp_path):
    return Staging(str(tmp_path / "staging"))


@pytest.fixture
def fetched(monkeypatch):
    """How many rows came from the source, before the exact cut."""
    counts, keep = [], RowFilter.keep
    monkeypatch.setattr(RowFilter, "keep", lambda self, batch: counts.append(len(batch)) or keep(self, batch))
    return counts
