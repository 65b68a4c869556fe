import sqlite3
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

from drift_airflow.local import LocalAirflow
from drift_airflow.local.sqlite import CONNECT_ARGS


def backfill_beside_a_scheduler(path, connect_args):
    """Airflow reads and then writes within a savepoint. The other process tries to write in between."""
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as other:
        other.executescript("pragma journal_mode = wal; create table runs (name)")
        engine = sa.create_engine(f"sqlite:///{path}", connect_args=connect_args, poolclass=sa.NullPool)
        with Session(engine) as session, session.begin(), session.begin_nested():
            session.execute(sa.text("select * from runs")).all()
            with suppress(sqlite3.OperationalError):  # with a timeout, it waits for its turn
                other.execute("insert into runs values ('scheduled')")
            session.execute(sa.text("insert into runs values ('backfill')"))
        return other.execute("select name from runs").fetchall()


def test_a_savepoint_that_reads_first_can_still_write(tmp_path):
    assert backfill_beside_a_scheduler(tmp_path / "ours.db", CONNECT_ARGS) == [("backfill",)]
    with pytest.raises(sa.exc.OperationalError, match="locked"):
        backfill_beside_a_scheduler(tmp_path / "plain.db", {"timeout": 60})


def test_a_home_that_moves_to_another_database_drops_what_is_for_sqlite(tmp_path):
    for url, has_it in ((None, True), ("postgresql://127.0.0.1/airflow", False)):
        LocalAirflow(tmp_path, database_url=url)
        assert ("CONNECT_ARGS" in (tmp_path / "airflow.cfg").read_text()) == has_it
