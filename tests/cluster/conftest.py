"""The Celery profile of docker-compose.yaml as local processes on loopback, with moto as its S3 server."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import s3fs
import sqlalchemy
import yaml
from moto.server import ThreadedMotoServer

from drift_airflow.local import LocalAirflow
from drift_airflow.local.processes import free_port
from tests.support.environment import need
from tests.support.postgres import PostgresServer

ROOT = Path(__file__).parents[2]


@dataclass
class Cluster:
    airflow: LocalAirflow
    workers: list[LocalAirflow]
    store: s3fs.S3FileSystem
    history_url: sqlalchemy.URL
    compose: dict

    def add_dag_file(self, name, text):
        """Each machine gets a copy of its own, the workers first."""
        for machine in [*self.workers, self.airflow]:
            (machine.dags_folder / name).write_text(text)


def read_compose(variables, ports):
    """The Compose file with its variables filled in, and each service's address moved to loopback."""
    text = (ROOT / "docker-compose.yaml").read_text()
    text = re.sub(r"\$\{(\w+):[?-][^}]*}", lambda match: str(variables[match[1]]), text).replace("$$", "$")
    for address, port in ports.items():
        text = re.sub(rf"(?<=[@/]){address}", f"127.0.0.1:{port}", text)
    return yaml.safe_load(text)


def run_sql(url, script):
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        for statement in script.strip().splitlines():
            connection.exec_driver_sql(statement)
    engine.dispose()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need(shutil.which("redis-server"), "Redis is not installed (no redis-server)")
    folder = tmp_path_factory.mktemp("cluster")
    subprocess.run(["make", "-f", ROOT / "Makefile", ".env", f"PYTHON={sys.executable}"], cwd=folder, check=True)
    variables = dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())

    with ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer())
        api_port, redis_port, s3_port = free_port(), free_port(), free_port()
        compose = read_compose(
            {**variables, "PORT": api_port, "POSTGRES_PORT": postgres.port},
            {"api-server:8080": api_port, "postgres:5432": postgres.port, "redis:6379": redis_port, "s3:8333": s3_port},
        )
        services = compose["services"]
        metadata_url = services["init"]["environment"]["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]

        def machine(name, service, **options):
            (folder / name / "tmp").mkdir(parents=True)
            env = {**services[service]["environment"], "TMPDIR": str(folder / name / "tmp"), "HOME": str(folder / name)}
            return LocalAirflow(folder / name, database_url=metadata_url, env=env, **options)

        # The test server's own user is called drift, and Compose gives that name to the owner of the history.
        run_sql(postgres.url(), f"create role airflow superuser login password '{variables['POSTGRES_PASSWORD']}'")
        run_sql(postgres.url(), "create database airflow")
        admin_url = sqlalchemy.make_url(metadata_url)
        run_sql(admin_url, "alter role drift rename to bootstrap")
        run_sql(admin_url, compose["configs"]["history-database"]["content"])

        redis_command = [*services["redis"]["command"], "--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
        redis = stack.enter_context(subprocess.Popen(redis_command, cwd=folder, stdout=subprocess.DEVNULL))
        stack.callback(redis.terminate)
        s3 = ThreadedMotoServer("127.0.0.1", s3_port, verbose=False)
        s3.start()
        stack.callback(s3.stop)

        for service in ("init", "bucket"):
            subprocess.run(services[service]["command"], env=machine(service, service).env, check=True)

        airflow = machine("scheduler", "celery-scheduler", port=api_port)
        airflow.password = variables["ADMIN_PASSWORD"]
        stack.enter_context(airflow)
        workers = [machine(f"worker-{number}", "worker") for number in (1, 2)]
        for worker in workers:
            arguments = ["--skip-serve-logs", "--celery-hostname", worker.home.name]
            worker.spawn("worker", *services["worker"]["command"][1:], *arguments)
            stack.callback(worker.stop)
        for worker in workers:
            worker.wait_until(lambda worker=worker: " ready." in worker.log_file("worker").read_text(), "a worker")

        store = s3fs.S3FileSystem(
            key="drift",
            secret=variables["S3_SECRET_KEY"],
            endpoint_url=f"http://127.0.0.1:{s3_port}",
            use_listings_cache=False,
        )
        history_url = admin_url.set(username="drift", password=variables["HISTORY_PASSWORD"], database="drift")
        yield Cluster(airflow, workers, store, history_url.set(drivername="postgresql+psycopg"), compose)
