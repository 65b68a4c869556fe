import pytest

from drift_tasks.errors import ConfigError
from tests.support import in_airflow

pytestmark = pytest.mark.airflow

POSTGRES = {"AIRFLOW_CONN_DRIFT_HISTORY": "postgres://me:p%40ss%2Fword@127.0.0.1:1/drift?sslmode=require"}
CELERY = {"AIRFLOW__CORE__EXECUTOR": "CeleryExecutor"}
BUCKET = {"AIRFLOW__DRIFT__STAGING_URL": "s3://bucket/staging"}


@pytest.fixture
def evaluate(call, tmp_path):
    def evaluate(expression, env):
        env = {"AIRFLOW__DRIFT__FOLDER": str(tmp_path)} | env
        code = f"""
import os
from unittest.mock import patch
from drift_airflow.settings import *
with patch.dict(os.environ, {env!r}):
    result = {expression}
"""
        return call(in_airflow.evaluate, code)

    return evaluate


def test_history_is_the_connection_or_else_a_file_in_airflows_home(evaluate, airflow):
    assert evaluate("history_url().database", {"AIRFLOW__DRIFT__FOLDER": ""}) == str(
        airflow.home / "drift" / "history.db"
    )
    url = evaluate("history_url()", POSTGRES)
    assert (url.password, url.database, url.query) == ("p@ss/word", "drift", {"sslmode": "require"})


def test_a_connection_that_vanishes_does_not_start_a_second_history(evaluate):
    evaluate("history_url()", POSTGRES)
    with pytest.raises(ConnectionError, match="has held the history"):
        evaluate("history_url()", {})


@pytest.mark.parametrize(
    ("env", "refused"),
    [
        ({}, []),
        (CELERY, ["history", "staging"]),
        ({"AIRFLOW__CORE__EXECUTOR": "LocalExecutor, CeleryExecutor"}, ["history", "staging"]),
        ({"AIRFLOW_IS_K8S_EXECUTOR_POD": "True"}, ["history", "staging"]),
        (CELERY | POSTGRES, ["staging"]),
        (CELERY | POSTGRES | {"AIRFLOW__DRIFT__STAGING_URL": "file:///tmp/staging"}, ["staging"]),
        (CELERY | BUCKET, ["history"]),
        (CELERY | POSTGRES | BUCKET, []),
        (CELERY | {"AIRFLOW__DRIFT__SHARED_DISK": "True"}, []),
    ],
)
def test_files_that_workers_cannot_share_are_refused(evaluate, env, refused):
    problems = []
    try:
        evaluate("refuse_unshared_files(history_url(), staging_url())", env)
    except ConfigError as error:
        problems = error.problems
    assert [problem.split()[0] for problem in problems] == refused


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("sql_url('missing')", "no connection named 'missing'"),
        ("sql_url('web')", "the type http, which is no database"),
        ("sql_url('odd')", "no installed Airflow provider knows that type"),
        ("storage_options('web')", "an object store needs one of aws"),
    ],
)
def test_a_connection_that_does_not_suit_is_named(evaluate, expression, message):
    env = {"AIRFLOW_CONN_WEB": "http://127.0.0.1:1", "AIRFLOW_CONN_ODD": "odd://127.0.0.1:1"}
    with pytest.raises(ConfigError, match=message):
        evaluate(f"AirflowConnections().{expression}", env)
