import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from drift_airflow.local.processes import free_port
from tests.support.pipeline import before_call, loans, on_days

FOUR_DAYS = "run loans.yaml --start 2026-03-02 --end 2026-03-06"


def stored(drift, column):
    return [row[column] for row in json.loads(drift("history loans --format json --metric row_count").stdout)]


def test_help_loads_no_numeric_library():
    code = "import sys; from drift_tasks.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"init", "drift_tasks.cli"} <= set(words)
    assert not {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "sqlalchemy", "airflow"} & set(words)


def test_drift_fails_the_command_only_when_asked(drift, monitor):
    result = drift(FOUR_DAYS)
    assert re.findall(r"03-0(\d)\s+200\s+(\w+)", result.stdout) == [
        ("2", "ok"),
        ("3", "ok"),
        ("4", "alert"),
        ("5", "alert"),
    ]
    assert "Drift in amount" in result.stderr
    drift(f"{FOUR_DAYS} --fail-on-drift", code=3)
    drift(f"{FOUR_DAYS} --fail-on-drift --resume", code=3)
    drift("run loans.yaml --end 2026-03-03 --fail-on-drift")


def test_a_long_range_shows_progress_and_a_short_table(drift, monitor):
    result = drift("run loans.yaml --start 2026-03-02 --end 2026-04-21")
    assert "25 of 50 windows done" in result.stderr
    assert "Not shown" in result.stderr
    assert len(result.stdout.splitlines()) < 40
    assert len(result.stderr.splitlines()) < 30


def test_a_terminated_run_cleans_up_and_resumes(drift, monitor):
    Path("staging").mkdir()
    with before_call("drift_tasks.history.windows.replace", 3, lambda: signal.raise_signal(signal.SIGTERM)):
        assert "--resume" in drift(f"{FOUR_DAYS} --staging staging", code=130).stderr
    assert list(Path("staging").iterdir()) == []
    loans(rows_a_day=100).to_parquet("loans.parquet")
    drift(f"{FOUR_DAYS} --resume")
    assert stored(drift, "value") == [200, 200, 100, 100]


def test_refit(drift, monitor):
    drift("run loans.yaml --end 2026-03-03")
    frame = pd.read_parquet("loans.parquet")
    frame[~on_days(frame, -14)].to_parquet("loans.parquet")
    message = drift("refit loans.yaml").stderr
    drift("run loans.yaml --end 2026-03-04")
    old, new = stored(drift, "baseline_id")
    assert old != new
    assert new in message


def test_history_in_postgres_by_the_variable(drift, monitor, postgres_url):
    drift(FOUR_DAYS, env={"DRIFT_DB_URL": postgres_url})
    assert not Path("drift.db").exists()
    assert "2026-03-06" in drift(f"history --db {postgres_url}").stdout


def test_check_describes_the_monitor_and_stores_nothing(drift, monitor):
    before = set(Path().iterdir())
    result = drift("check loans.yaml")
    assert re.search(r"region\s+feature \(categorical\)", result.stdout)
    assert "2,800 rows" in result.stdout
    assert "shift" in result.stdout
    assert set(Path().iterdir()) == before


def test_check_reads_the_source_too_if_the_reference_has_its_own(drift, monitor):
    loans().to_parquet("training.parquet")
    loans().drop(columns=["age", "region"]).to_parquet("loans.parquet")
    monitor.write_text(re.sub("reference: .*", "reference: {source: {path: training.parquet}}", monitor.read_text()))
    assert re.findall(r"no column '(\w+)'", drift("check loans.yaml", code=1).stderr) == ["age", "region"]


def test_a_rolling_reference_is_checked_before_a_given_window(drift, monitor):
    monitor.write_text(re.sub("reference: .*", "reference: {rolling: 7}", monitor.read_text()))
    assert "1,400 rows" in drift("check loans.yaml --end 2026-03-03").stdout
    assert "--refit" in drift("refit loans.yaml", code=1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.yaml", "cannot read missing.yaml"),
        ("run loans.parquet", "loans.parquet"),
        ("run loans.yaml --start 2/3/2026", "is not a date"),
        ("run loans.yaml --start 2026-03-02 --end 2026-03-02", "end is excluded"),
        ("run loans.yaml --db mysql://drift:hunter2@127.0.0.1/drift", "Postgres or SQLite"),
        ("run loans.yaml --db postgresql://drift:hunter2@127.0.0.1:PORT/drift", "refused"),
        ("history loans", "no history at drift.db"),
        ("history loans --db loans.yaml", "not a database"),
    ],
)
def test_errors_name_their_cause_and_no_password(drift, monitor, line, message):
    result = drift(line.replace("PORT", str(free_port())), code=1)
    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert result.stdout == ""
