import sys
from pathlib import Path

import pytest

from tests.deploy.running import user_environment


@pytest.fixture
def user_env(tmp_path):
    return user_environment(tmp_path, Path(sys.executable).parent)
