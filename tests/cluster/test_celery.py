import subprocess

import psutil
import pytest

pytestmark = pytest.mark.cluster


def test_the_health_checks_of_the_compose_file_pass(cluster):
    services = cluster.compose["services"]
    for name in ("api-server", "dag-processor", "celery-scheduler"):
        subprocess.run(services[name]["healthcheck"]["test"][1:], env=cluster.airflow.env, check=True)
    for worker in cluster.workers:
        env = {**worker.env, "HOSTNAME": worker.home.name}
        subprocess.run(services["worker"]["healthcheck"]["test"][1], shell=True, env=env, check=True)


def test_every_server_listens_on_loopback_only(cluster):
    ours = {process.pid for process in psutil.Process().children(recursive=True)}
    listening = [link for link in psutil.net_connections() if link.pid in ours and link.status == "LISTEN"]
    assert cluster.airflow.port in {link.laddr.port for link in listening}
    assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
