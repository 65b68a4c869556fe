import os

import pytest


def need(thing, reason):
    if not thing:
        (pytest.fail if os.environ.get("DRIFT_TESTS_REQUIRED") else pytest.skip)(reason)
