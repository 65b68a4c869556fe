import pytest

from drift_tasks.history.store import History
from tests.support.browser import chromium


@pytest.fixture
def history(db_url):
    with History(db_url) as history:
        yield history


@pytest.fixture
def sqlite_history(tmp_path):
    with History(f"sqlite:///{tmp_path / 'history.db'}") as history:
        yield history


# Not for the session: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
