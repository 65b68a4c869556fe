"""A throwaway Postgres server on loopback, from the machine's binaries."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from drift_airflow.local.processes import free_port
from tests.support.environment import need

PASSWORD = "s3cret-for-tests"


class PostgresServer:
    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self.pg_ctl = debian[-1] if debian else shutil.which("pg_ctl")
        need(self.pg_ctl, "Postgres is not installed (no pg_ctl)")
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
