"""`drift-airflow` as a user runs it."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import requests

from drift_airflow.local.processes import free_port


def user_environment(folder, scripts):
    """That of a user whose home is the folder, and whose PATH starts with the folder of an environment's scripts."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PYTHON", "DRIFT"))}
    return {**env, "HOME": str(folder), "PATH": f"{scripts}{os.pathsep}{env['PATH']}"}


def run(command, env):
    """Run a shell command in the user's home, and return its output."""
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command], cwd=env["HOME"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout


@contextmanager
def up(command, env):
    """Run a `drift-airflow up` command on a free port. It must listen on loopback only, and stop on Ctrl-C."""
    command = ["bash", "-c", f"exec {command.strip()} --port {free_port()}"]
    with subprocess.Popen(command, cwd=env["HOME"], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while "AIRFLOW_HOME" not in printed and (line := process.stdout.readline()):
                printed += line
            shown = dict(re.findall(r"^  (Address|Login|Password) +(\S+)", printed, re.MULTILINE))
            assert len(shown) == 3, printed
            url, http = shown["Address"], requests.Session()
            http.trust_env = False
            login = http.post(f"{url}/auth/token", json={"username": shown["Login"], "password": shown["Password"]})
            http.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            yield SimpleNamespace(url=url, get=lambda path: http.get(url + path))
            servers = psutil.Process(process.pid).children(recursive=True)
            ours = {server.pid for server in servers}
            listening = [link for link in psutil.net_connections() if link.pid in ours and link.status == "LISTEN"]
            assert {link.laddr.ip for link in listening} == {"127.0.0.1"}
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(120)
    assert process.returncode == 0
    assert psutil.wait_procs(servers, timeout=10)[1] == []


def check_demo(env):
    """Run the demo as the user's first command, and check what it prints and leaves."""
    home = Path(env["HOME"])
    printed = run("drift-airflow demo", env)
    butterfly, flights = printed.split("\nflights: ")
    alerts = [int(count) for count in re.findall(r"^ *2020-\S+ +\d+ +(\d+)", butterfly, re.MULTILINE)]
    assert alerts == [0] * 5 + [1] * 5
    assert len(re.findall(r" 1 +reconstruction_error *$", butterfly, re.MULTILINE)) == 5
    assert re.search(r"Missing values in .*dep_time.*2013-02-08", flights)
    for name in ("butterfly", "flights"):
        report = home / ".demo" / f"{name}.html"
        assert report.as_uri() in printed
        assert "Plotly" in report.read_text()
    assert (home / ".demo/data/flights/candidate-2013-02-16.txt").exists()
    assert re.search(r"2013-02-08 .*missing_rate +dep_time", run(re.search(r"drift history .*", printed)[0], env))
    assert not (home / "airflow").exists()
