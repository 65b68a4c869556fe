import json
import os
from unittest import mock

import pytest

from tests.airflow_dags.conftest import airflow, call, project  # noqa: F401
from tests.sources.conftest import fetched  # noqa: F401


@pytest.fixture
def connect(monkeypatch, tmp_path_factory):
    """Defines the connection `dwh`. It reaches Airflow's providers in this process, as it does for `drift run`."""
    if "AIRFLOW_HOME" not in os.environ:
        os.environ["AIRFLOW_HOME"] = str(tmp_path_factory.mktemp("home"))
    return lambda **fields: monkeypatch.setenv("AIRFLOW_CONN_DWH", json.dumps(fields))


@pytest.fixture(scope="session", autouse=True)
def no_metadata_lookups():
    with mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"):
        yield
