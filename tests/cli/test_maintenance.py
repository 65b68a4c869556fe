"""A monitor's name, state and end, and what the command leaves on the machine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

from drift_tasks import Monitor
from drift_tasks.history import tables
from drift_tasks.history.store import History
from tests.support.pipeline import loans

RUN = "run loans.yaml --start 2026-03-02 --end 2026-03-06"


def states(drift):
    return {row["name"]: (row["state"], row["failure"]) for row in json.loads(drift("history --format json").stdout)}


def test_without_a_start_it_catches_up(drift, monitor):
    drift("run loans.yaml --end 2026-03-03")
    found = drift("run loans.yaml --end 2026-03-08 --fail-on-drift", 3)
    assert "1 chunk, and 4 earlier that were missed or had changed. Drift in amount" in found.stderr
    assert found.stdout.count("alert") == 2


def test_a_second_monitor_of_one_name_is_refused_and_a_moved_file_is_not(drift, monitor):
    drift(RUN)
    before = drift("history loans --format csv").stdout
    Path("team").mkdir()
    shutil.copy("loans.yaml", "team")
    loans(rows_a_day=50).to_parquet("team/loans.parquet")
    refusal = drift("run team/loans.yaml --end 2026-03-06", 1).stderr
    assert f"{monitor} and {monitor.parent / 'team/loans.yaml'}" in refusal
    assert (drift("history loans --format csv").stdout, states(drift)["loans"][1]) == (before, None)
    monitor.rename("moved.yaml")
    drift(RUN.replace("loans.yaml", "moved.yaml"))


def test_the_state_follows_the_file_and_the_latest_run(drift, monitor):
    sound = monitor.read_text()
    drift(RUN)
    monitor.write_text(sound + "  oops: [\n")
    assert states(drift)["loans"][0] == "Broken"
    assert "loans.yaml, line 6" in states(drift)["loans"][1]
    monitor.write_text(sound)
    Path("loans.parquet").rename("gone")
    drift(RUN, 1)
    assert states(drift)["loans"][0] != "Broken"
    drift("run loans.yaml --end 2026-03-07", 1)
    assert states(drift)["loans"][0] == "Broken"
    monitor.write_text(sound.replace("name: loans", "name: credit"))
    assert states(drift)["loans"][0] == "Removed"
    monitor.unlink()
    assert states(drift)["loans"][0] == "Removed"


def test_delete_asks_and_leaves_nothing_of_that_monitor_only(drift, monitor, db_url):
    def counts():
        with History(db_url) as history, history.reading() as connection:
            return [
                connection.scalar(sa.select(sa.func.count()).select_from(one)) for one in tables.metadata.sorted_tables
            ]

    Path("other.yaml").write_text(monitor.read_text().replace("name: loans", "name: other"))
    drift(f"{RUN} --db {db_url}".replace("loans.yaml", "other.yaml"))
    of_other = counts()
    drift(f"{RUN} --db {db_url}")
    assert "Did you mean 'loans'?" in drift(f"delete loan --yes --db {db_url}", 1).stderr
    assert "results of 4 windows?" in drift(f"delete loans --db {db_url}", 1, input="n\n").stderr
    assert counts() != of_other
    drift(f"delete loans --db {db_url}", input="y\n")
    assert counts() == of_other


def test_a_connection_string_is_refused_and_not_shown(drift, monitor):
    result = drift(RUN, 1, env={"DRIFT_DB_URL": "host=db dbname=drift password=hunter2"})
    assert "write a URL" in result.stderr
    assert "hunter2" not in result.output + str(list(Path().iterdir()))


def test_a_url_as_conn_id_is_refused_and_not_shown(drift, monitor):
    monitor.write_text(
        monitor.read_text().replace("path: loans.parquet", "table: t, conn_id: 'postgres://u:hunter2@db/x'")
    )
    result = drift(RUN, 1)
    assert "source.conn_id: write the name of an Airflow connection" in result.stderr
    assert "hunter2" not in result.output


def test_the_rows_of_a_killed_command_are_removed_by_the_next(drift, monitor):
    Path("staging").mkdir()
    dying = "import os, drift_tasks.cli, drift_tasks.steps as s; s.compute_drift = lambda *_: os.kill(os.getpid(), 9)"
    command = [sys.executable, "-c", f"{dying}; drift_tasks.cli.app()", *RUN.split(), "--staging", "staging"]
    assert subprocess.run(command, capture_output=True).returncode == -9
    assert list(Path("staging").rglob("*.data"))
    drift(f"{RUN} --staging staging")
    assert list(Path("staging").iterdir()) == []


def test_ranking_by_performance_is_in_the_order_of_python(drift, shared):
    hotels = pd.read_parquet(shared / "data/hotel_rates.parquet")
    hotels = hotels.assign(predicted=hotels.historical_adr, arrival_date=pd.to_datetime(hotels.arrival_date))
    hotels.to_parquet("hotels.parquet")
    Path("hotels.yaml").write_text(
        "{name: hotels, source: {path: hotels.parquet}, timestamp: arrival_date, schedule: weekly, "
        "prediction: predicted, target: avg_price_per_room, reference: {start: 2016-07-04, end: 2016-12-05}}"
    )
    drift("run hotels.yaml --start 2016-12-05 --end 2017-02-27")
    ranked = pd.DataFrame(json.loads(drift("rank hotels --by performance --format json").stdout))
    reference, rest = (
        hotels[hotels.arrival_date.between(*span, "left")]
        for span in [("2016-07-04", "2016-12-05"), ("2016-12-05", "2017-02-27")]
    )
    expected = Monitor.from_yaml("hotels.yaml").fit(reference).score(rest).rank("performance")
    assert list(ranked.feature) == list(expected.feature)
    assert list(ranked.correlation) == pytest.approx(list(expected.correlation))
