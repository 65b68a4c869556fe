import pytest

from drift_tasks.history.store import History


@pytest.fixture
def history(tmp_path):
    """For rules that do not depend on the database."""
    with History(f"sqlite:///{tmp_path / 'history.db'}") as history:
        yield history
