"""Times `drift report` on a large history in SQLite, and weighs its file.

    python -m benchmarks.report [--features 200] [--days 90] [--segments 20] [--folder DIR]

A tenth of the features drift. With a folder, the history is kept there for the next time.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.pages import fill
from drift_tasks.history.store import History


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in {"features": 200, "days": 90, "segments": 20}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the chunks are small on purpose
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        database, output = folder / "history.db", folder / "report.html"
        if not database.exists():
            with History(f"sqlite:///{database}") as history:
                fill(history, options.features, options.days, [], options.segments)
        command = [Path(sys.executable).with_name("drift"), "report", "wide", "--db", f"sqlite:///{database}"]
        began, before = time.perf_counter(), os.times()
        subprocess.run([*command, "--output", output], check=True)
        seconds, after = time.perf_counter() - began, os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        print(f"{seconds:.1f} s, {cpu:.1f} s of CPU, {output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
