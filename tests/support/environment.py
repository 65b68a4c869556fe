import os
import socket

import pytest


def need(thing, reason):
    if not thing:
        (pytest.fail if os.environ.get("DRIFT_TESTS_REQUIRED") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
