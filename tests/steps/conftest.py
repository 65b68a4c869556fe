import multiprocessing
import uuid

import pytest

from drift_tasks.steps import staged
from tests.support.pipeline import Pipeline, loans


@pytest.fixture
def make(tmp_path):
    """Makes a pipeline with a folder of its own and, unless given one, a history of its own."""

    def make(frame=None, db_url=None, labels_frame=None, **settings):
        folder = tmp_path / uuid.uuid4().hex[:8]
        folder.mkdir()
        if labels_frame is not None:
            labels_frame.to_parquet(folder / "labels.parquet")
            settings["labels"] = {"source": {"path": str(folder / "labels.parquet")}, **settings["labels"]}
        return Pipeline(folder, db_url, **settings).write(loans() if frame is None else frame)

    return make


@pytest.fixture
def reads(monkeypatch):
    """The span and the columns of each read of a source."""
    seen, read = [], staged.read

    def noting(monitor, source, connections, window, columns, **options):
        seen.append((window, columns))
        return read(monitor, source, connections, window, columns, **options)

    monkeypatch.setattr(staged, "read", noting)
    return seen


@pytest.fixture(scope="session")
def processes():
    """Starts child processes that have their imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.pipeline", "drift_tasks.engine.fitting", "psycopg", "alembic"])
    return context
