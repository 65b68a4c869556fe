"""How long a folder of monitors takes to become DAGs, beside the import of Airflow's SDK.

    python benchmarks/dag_parsing.py [--monitors 200] [--repeats 5]

Each sample is a new process. It imports the SDK's DAG and operator, and then runs a DAG file that calls `drift_dags`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

MONITOR = """\
name: loans_{number}
source: {{conn_id: warehouse, table: scoring.loans_{number}}}
timestamp: created_at
timezone: Europe/Berlin
reference: {{start: 2026-01-01, end: 2026-04-01}}
features: [{features}]
prediction: y_pred
score: y_score
target: repaid
segments: [region]
alerts: {{email: {{to: team@example.com}}}}
"""

SAMPLE = """\
import json, sys, time
started = time.perf_counter()
from airflow.sdk import DAG, BaseOperator
imported = time.perf_counter()
from drift_airflow import drift_dags
dags = drift_dags(sys.argv[1])
parsed = time.perf_counter()
print(json.dumps({
    "sdk": imported - started,
    "parse": parsed - imported,
    "valid": sum("invalid" not in dag.tags for dag in dags.values()),
    "numeric": sorted({"numpy", "pandas", "pyarrow", "scipy", "sklearn"} & set(sys.modules)),
}))
"""


def sample(folder: Path) -> dict:
    env = {**os.environ, "AIRFLOW_HOME": str(folder / "home")}
    command = [sys.executable, "-c", SAMPLE, str(folder / "monitors")]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--monitors", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "monitors").mkdir()
        features = ", ".join(f"feature_{number}" for number in range(50))
        for number in range(options.monitors):
            (folder / "monitors" / f"loans_{number}.yaml").write_text(MONITOR.format(number=number, features=features))
        sample(folder)  # fills the bytecode cache
        samples = [sample(folder) for _ in range(options.repeats)]

    assert all(one["valid"] == options.monitors for one in samples)
    sdk, parse = (statistics.median(one[part] for one in samples) for part in ("sdk", "parse"))
    print(f"Importing Airflow's SDK:      {sdk:.2f} s")
    print(f"Parsing {options.monitors:>5} monitors:       {parse:.2f} s, {parse / sdk:.2f} times the import")
    print(f"Both, as one process sees it: {sdk + parse:.2f} s, {(sdk + parse) / sdk:.2f} times the import")
    print(f"Numeric libraries loaded:     {', '.join(samples[0]['numeric']) or 'none'}")


if __name__ == "__main__":
    main()
