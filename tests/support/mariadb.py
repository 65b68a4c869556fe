"""A throwaway MariaDB server on loopback, from the machine's binaries."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from drift_airflow.local.processes import free_port
from tests.support.environment import need


@contextmanager
def mariadb_server(folder, *options):
    """Yields the URL of an empty database."""
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    need(server, "MariaDB is not installed (no mariadbd)")
    port, shared = free_port(), ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    subprocess.run(["mariadb-install-db", *shared], check=True, capture_output=True)
    listening = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--skip-grant-tables"]
    with subprocess.Popen([server, *shared, *listening, *options], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _listens(port):
                time.sleep(0.1)
            yield f"mysql+pymysql://drift@127.0.0.1:{port}/test"
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
