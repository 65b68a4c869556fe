"""What can be checked of the Docker files without an engine. tests/cluster runs their commands and settings."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker-compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_no_secret_has_a_default():
    assert set(re.findall(r"\$\{(\w+):-", COMPOSE)) == {"PORT", "POSTGRES_PORT"}
    for service in SERVICES.values():
        for name, value in service["environment"].items():
            if re.search("SECRET|PASSWORD|FERNET|AUTH$", name) or re.search(r"://.*@|password", value):
                assert ":?run make .env}" in value, name


def test_every_service_that_stays_up_has_a_health_check():
    assert {name for name, service in SERVICES.items() if "healthcheck" not in service} == {"init", "bucket"}


def test_the_image_has_the_pinned_airflow():
    pinned = re.search(r"^apache-airflow==(\S+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)[1]
    assert f"FROM apache/airflow:slim-{pinned}-python" in (ROOT / "Dockerfile").read_text()
