import configparser
import socket

import pytest

from drift_airflow.local import LocalAirflow
from drift_airflow.local.home import lock
from drift_tasks.errors import ConfigError


def read_settings(home):
    config = configparser.ConfigParser()
    config.read(home / "airflow.cfg")
    return config


def test_another_airflows_home_is_left_alone(tmp_path):
    (tmp_path / "airflow.cfg").write_text("[core]\n")
    with pytest.raises(ConfigError, match="home of another Airflow"):
        LocalAirflow(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["airflow.cfg"]
    assert (tmp_path / "airflow.cfg").read_text() == "[core]\n"


def test_a_home_keeps_its_secrets_and_shares_them_with_no_other(tmp_path):
    def secrets(home):
        password = LocalAirflow(home).password
        config = read_settings(home)
        return [password, config["core"]["fernet_key"], config["api"]["secret_key"], config["api_auth"]["jwt_secret"]]

    first = secrets(tmp_path / "a")
    assert secrets(tmp_path / "a") == first
    assert not set(secrets(tmp_path / "b")) & set(first)
    assert {(tmp_path / "a" / name).stat().st_mode & 0o777 for name in ("airflow.cfg", "login.json")} == {0o600}


def test_the_callers_airflow_variables_are_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "sqlite:///theirs.db")
    monkeypatch.setenv("AIRFLOW_CONN_DRIFT_HISTORY", "sqlite:///theirs.db")
    monkeypatch.setenv("AIRFLOW_CONFIG", "theirs.cfg")
    env = LocalAirflow(tmp_path).env
    assert {name: env[name] for name in env if name.startswith("AIRFLOW")} == {"AIRFLOW_HOME": str(tmp_path)}


def test_a_percent_sign_survives_in_settings(tmp_path):
    url = "postgresql://user:a%40b@127.0.0.1/airflow"
    LocalAirflow(tmp_path, database_url=url)
    assert read_settings(tmp_path)["database"]["sql_alchemy_conn"] == url


def test_a_port_in_use_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"cannot listen on port {port}"):
            LocalAirflow(tmp_path, port=port).start()
    assert not (tmp_path / "airflow.db").exists()


def test_a_home_in_use_is_refused_and_keeps_its_settings(tmp_path):
    port = LocalAirflow(tmp_path).port
    with lock(tmp_path), pytest.raises(ConfigError, match="already running"):
        LocalAirflow(tmp_path)
    assert read_settings(tmp_path).getint("api", "port") == port
