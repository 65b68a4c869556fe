"""Runs DAGs with `dag.test()`, all in one helper process."""

import multiprocessing
import shutil
import textwrap
from concurrent.futures import ProcessPoolExecutor

import pytest

from drift_airflow.local import LocalAirflow
from tests.support import in_airflow
from tests.support.loans import files_in, loans, measurements, query, read_lines, write_monitor

PRELUDE = """\
import json
from datetime import datetime
from airflow.sdk import DAG, BaseNotifier, task
from drift_airflow import *

AT_ONCE = {{"retries": 1, "retry_delay": 0}}

def note(*values):
    with open({notes!r}, "a") as file:
        print(json.dumps(values), file=file)

def on_drift(context):
    note("drift", context["drift"].subject)

def on_failure(context):
    note("failure", str(context["exception"]))

"""


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    airflow = LocalAirflow(tmp_path_factory.mktemp("airflow"))
    airflow.migrate()
    return airflow


@pytest.fixture(scope="session")
def call(airflow):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, in_airflow.enter, (airflow.env,)) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


class Project:
    """A DAG folder with the loans data, and a history of its own."""

    def __init__(self, call, folder, scratch):
        self.call, self.folder, self.scratch = call, folder, scratch
        self.file = folder / "dag.py"
        self.history = f"sqlite:///{scratch / 'history.db'}"
        self.env = {"AIRFLOW__DRIFT__FOLDER": str(scratch)}
        loans().to_parquet(folder / "loans.parquet")

    def monitor(self, file="loans.yaml", **settings):
        return write_monitor(self.folder / file, **settings)

    def dag(self, code):
        self.file.write_text(PRELUDE.format(notes=str(self.scratch / "notes")) + textwrap.dedent(code))

    def parse(self):
        return self.call(in_airflow.parse, self.file)

    def run(self, conf=None, dag_id="drift_loans", **options):
        return self.call(in_airflow.run_dag, self.file, dag_id, self.env, {"run_conf": conf, **options})

    def rows(self, monitor="loans"):
        return measurements(self.history, monitor)

    def days(self):
        return sorted({str(row.chunk_start)[:10] for row in self.rows()})

    def query(self, statement):
        return query(self.history, statement)

    @property
    def notes(self):
        return read_lines(self.scratch / "notes")

    @property
    def staged(self):
        return files_in(self.scratch / "staging")


@pytest.fixture
def project(airflow, call, tmp_path):
    shutil.rmtree(airflow.dags_folder)
    airflow.dags_folder.mkdir()
    return Project(call, airflow.dags_folder, tmp_path)
