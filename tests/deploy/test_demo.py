import subprocess

import pytest

from tests.deploy.running import check_demo, up


@pytest.mark.airflow
@pytest.mark.slow
def test_the_demo_finds_the_known_drift_and_up_shows_it(user_env):
    check_demo(user_env)
    with up("drift-airflow up", user_env) as airflow:
        assert "dep_time" in airflow.get("/drift/monitors/flights").text


def test_the_demo_refuses_the_users_own_airflow_home(user_env, tmp_path):
    (tmp_path / "airflow.cfg").touch()
    done = subprocess.run(["drift-airflow", "demo", "--home", tmp_path], env=user_env, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: {tmp_path} is the home of another Airflow")
    assert [file.name for file in tmp_path.iterdir()] == ["airflow.cfg"]
