"""What customers.sqlite holds. Commit 5578be8 made it by running this file, and it is not to be made again."""

import tempfile
from pathlib import Path

from drift_tasks import Monitor, steps
from drift_tasks.alerts.outbox import announce
from drift_tasks.history.store import History
from drift_tasks.sources.connections import EnvironmentConnections
from tests.support.customers import MONITOR, customers
from tests.support.stored_results import days

FILE = Path(__file__).with_name("customers.sqlite")
FAILURE = "row 9 of a.csv has 3 cells, and the header has 8: '2026-03-06,Given Surname7,+1 555 010'. Mend the row."

if __name__ == "__main__":
    assert not FILE.exists()
    with tempfile.TemporaryDirectory() as folder:
        customers().to_parquet(f"{folder}/customers.parquet")
        Path(folder, "customers.yaml").write_text(MONITOR)
        monitor, url = Monitor.from_yaml(f"{folder}/customers.yaml"), f"sqlite:///{FILE}"
        run = steps.Run(
            monitor=monitor,
            span=days(5),
            run_id="5",
            history_url=url,
            staging_url=folder,
            connections=EnvironmentConnections(),
        )
        steps.compute_drift(run, {})
        with History(url) as history:
            announce(history, monitor, "5", ["email"], notify=True)
        steps.report_failure(run, FAILURE, {"email": print})
