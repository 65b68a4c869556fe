"""A throwaway Postgres server on loopback, from the machine's binaries."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from drift_airflow.local.processes import free_port
from tests.support.environment import need

PASSWORD = "s3cret-for-tests"


def _has(folder, extension):
    shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension", f"{extension}.control").exists()


class PostgresServer:
    def __init__(self, extension=None):
        """Debian's newest, or else the first on the PATH, of those that have the extension."""
        folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), *map(Path, os.get_exec_path())]
        found = [(folder / "pg_ctl").resolve().parent for folder in folders if (folder / "pg_ctl").exists()]
        need(found, "Postgres is not installed (no pg_ctl)")
        found = [folder for folder in found if not extension or _has(folder, extension)]
        need(found, f"no Postgres has the extension {extension}")
        self.pg_ctl = found[0] / "pg_ctl"

    def __enter__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="drift-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        self._control("init", "-o", "-U drift -A scram-sha-256 --pwfile=password -E UTF8 --no-locale --no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql+psycopg://drift:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c max_connections=200"
        self._control("start", "--wait", "-l", "log", "-o", options)

    def stop(self):
        """Stops as a crash would."""
        self._control("stop", "--wait", "-m", "immediate")

    def _control(self, *arguments):
        command = [self.pg_ctl, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)
