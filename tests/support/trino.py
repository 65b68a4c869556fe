"""A throwaway Trino server on loopback, whose catalog `memory` holds tables."""

import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from drift_airflow.local.processes import free_port
from tests.support.environment import need


@contextmanager
def trino_server(folder):
    """Yields its port."""
    script = shutil.which("trino-server")
    need(script, "Trino is not on the PATH: install trino-server from conda-forge")
    prefix, port = Path(script).parents[1], free_port()
    home = prefix / "opt/trino-server"
    (folder / "catalog").mkdir()
    (folder / "catalog/memory.properties").write_text("connector.name=memory\n")
    (folder / "plugin").mkdir()
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")  # loading all of them takes a minute
    settings = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "node.external-address": "127.0.0.1",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": folder / "plugin",
        "catalog.config-dir": folder / "catalog",
    }
    (folder / "config").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    options = ["-Xmx2g", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=config"]
    command = [prefix / "bin/java", *options, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, log.read_text()[-3000:]
                time.sleep(0.5)
            yield port
        finally:
            process.kill()


def _is_ready(port):
    with suppress(requests.RequestException, ValueError):
        return not requests.get(f"http://127.0.0.1:{port}/v1/info", timeout=5).json()["starting"]
