import pytest

from drift_tasks.history.store import History


@pytest.fixture
def history(db_url):
    with History(db_url) as history:
        yield history
