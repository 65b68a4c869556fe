import pytest

from drift_tasks.io.staging import Staging


@pytest.fixture
def staging(tmp_path):
    return Staging(str(tmp_path / "staging"))
