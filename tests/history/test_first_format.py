"""Every release must open a database of the first format, whole."""

import shutil

import pytest
import sqlalchemy as sa

from drift_tasks.alerts.delivery import deliver
from drift_tasks.alerts.outbox import announce
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.html import write_report
from tests.history.format_1.recipe import FILE, MONITORS, rows_of
from tests.support.stored_results import day, days

pytestmark = pytest.mark.parametrize("monitor", MONITORS, ids=lambda monitor: monitor.name)


@pytest.fixture
def history(tmp_path):
    with History(f"sqlite:///{shutil.copy(FILE, tmp_path)}", create=False) as history:
        yield history


def test_every_measurement_is_still_there(history, monitor):
    as_written = sa.create_engine(f"sqlite:///file:{FILE}?mode=ro&uri=true", poolclass=sa.NullPool)
    columns = ["segment", "metric", "feature", "n_rows", "value", "upper_threshold", "status", "note"]
    query = f"select {', '.join(columns)} from drift_measurements where monitor = ? "
    query += "order by chunk_start, segment, metric, feature"
    with as_written.connect() as connection:
        written = [dict(row) for row in connection.exec_driver_sql(query, (monitor.name,)).mappings()]
    assert queries.measurements(history, monitor.name, columns=columns).to_pylist() == written != []


def test_its_baseline_is_found_and_scores_the_same_values(history, monitor):
    baseline = history.load_baseline(monitor, history.find_baseline(monitor))
    scored = baseline.score(rows_of(8, 8), days(8)).table
    stored = queries.measurements(history, monitor.name, day(8))

    def values(table):
        return {(row["segment"], row["metric"], row["feature"]): row["value"] for row in table.to_pylist()}

    assert {key: values(scored)[key] for key in values(stored)} == pytest.approx(values(stored))
    assert {key[1] for key in values(scored).keys() - values(stored).keys()} <= {"missing_rate", "unseen_rate"}


def test_its_queued_message_is_sent_and_its_incident_is_not_told_again(history, monitor):
    inbox = []
    outcome = announce(history, monitor, "day 8", ["email"], notify=True)
    assert ("amount" in outcome.drifting, outcome.is_new) == (True, False)
    deliver(history, monitor, {"email": inbox.append})
    assert ["amount: median" in digest.html for digest in inbox] == [True]


def test_its_report_can_be_drawn(history, monitor, tmp_path):
    write_report(history, monitor.name, tmp_path / "report.html")
    assert "amount" in (tmp_path / "report.html").read_text()
