import logging
import shlex

import pytest
from typer.testing import CliRunner

from drift_tasks.cli import app
from tests.support.pipeline import loans, on_days

MONITOR = """\
name: loans
source: {path: loans.parquet}
timestamp: at
reference: {start: 2026-02-16, end: 2026-03-02}
features: [amount, age, region]
"""


@pytest.fixture
def drift(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DRIFT_DB_URL", raising=False)
    logger = logging.getLogger("drift_tasks")
    monkeypatch.setattr(logger, "handlers", [])

    def drift(line, code=0, **options):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, **options)
        assert result.exit_code == code, result.stderr
        return result

    yield drift
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def monitor(tmp_path):
    """loans.yaml, whose amounts rise on 4 and 5 March."""
    frame = loans()
    frame.loc[on_days(frame, 2, 3), "amount"] += 20
    frame.to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "loans.yaml").write_text(MONITOR)
    return tmp_path / "loans.yaml"
