"""Ports and process trees."""

import socket
import subprocess
from contextlib import suppress

import psutil

from drift_tasks.errors import ConfigError

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 10


def free_port(wanted: int = 0) -> int:
    """The wanted port if nothing listens on it; by default, any free port."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise ConfigError(f"cannot listen on port {wanted}: {error.strerror}. Choose another port.") from None


def stop_tree(process: subprocess.Popen[bytes]) -> None:
    """End a process and all that it started. Those that ignore the request are killed."""
    if process.poll() is not None:
        return
    root = psutil.Process(process.pid)
    tree = [root, *root.children(recursive=True)]
    for member in tree:
        with suppress(psutil.NoSuchProcess):
            member.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    for member in tree:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
