"""Temporary folders for users' rows. Those of a killed process are removed by the next one."""

import shutil
import socket
import tempfile
import zlib
from pathlib import Path

import psutil


def scratch_folder(parent: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """Private, and named after the machine and the process that own it."""
    machine = f"drift-{zlib.crc32(socket.gethostname().encode()):08x}-"
    for folder in Path(parent or tempfile.gettempdir()).glob(f"{machine}[0-9]*-*"):
        if not psutil.pid_exists(int(folder.name.split("-")[2])):
            shutil.rmtree(folder, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=f"{machine}{psutil.Process().pid}-", dir=parent)
