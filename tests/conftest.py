"""Fixtures that several test folders use. With DRIFT_TESTS_REQUIRED=1, a missing tool fails instead of skipping."""

import os
import uuid
from pathlib import Path

import pytest
import sqlalchemy
from hypothesis import settings

from tests.support.environment import need
from tests.support.mariadb import mariadb_server
from tests.support.postgres import PostgresServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder with the public data sets (data/) and NannyML's results on them (golden/)."""
    folder = os.environ.get("DRIFT_SHARED_DIR")
    need(folder, "set DRIFT_SHARED_DIR to the folder that holds data/ and golden/")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_url(tmp_path_factory):
    """Its sessions are two hours ahead of UTC."""
    with mariadb_server(tmp_path_factory.mktemp("mariadb"), "--default-time-zone=+02:00") as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(postgres_server.url(), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"create database {name}")
    engine.dispose()
    return postgres_server.url(name)


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request, tmp_path):
    """An empty database of each kind that can hold history."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'history.db'}"
    return request.getfixturevalue("postgres_url")
