"""Runs a script in the environment that has NannyML and Evidently, with their telemetry off."""

import json
import os
import subprocess
from pathlib import Path

NO_TELEMETRY = {"NML_DISABLE_USAGE_LOGGING": "1", "NML_DISABLE_USER_ANALYTICS": "1", "DO_NOT_TRACK": "1"}


def run_peer(python, script, *arguments):
    """The JSON that the script prints last."""
    command = [python, str(Path(__file__).with_name(script)), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])
