"""`drift init` and `drift check` on tables, partitions and logs."""

import re
from pathlib import Path

import duckdb
import pytest
import yaml

from drift_tasks.cli import checking, drafting
from tests.support.pipeline import loans


def test_a_table_gets_a_monitor_that_runs_and_a_large_one_a_sample(drift, monkeypatch):
    frame = loans(-8, 2, 1200)  # noqa: F841
    with duckdb.connect("dwh.duckdb") as database:
        database.execute("""create schema scoring; set timezone = 'UTC';
            create table scoring.loans as select "at"::date as dt, * from frame;
            insert into scoring.loans (id) values (0)""")
    advice = drift("init scoring.loans --url duckdb:///dwh.duckdb -o monitors/loans.yaml").stderr
    written = yaml.safe_load(Path("monitors/loans.yaml").read_text())
    assert written["source"] == {"url": "duckdb:///../dwh.duckdb", "table": "scoring.loans", "partition": "dt"}
    assert (written["name"], written["timestamp"], written["features"]) == (
        "loans",
        "at",
        ["amount", "age", "region", "repaid"],
    )
    assert "12,000 rows" in advice
    _, run = re.findall(r"^  drift (.*)", advice, re.M)
    assert re.findall(r"1,200\s+(\w+)", drift(run).stdout) == ["ok"] * 5

    monkeypatch.setattr(checking, "_LARGE_WINDOW", 1000)
    Path("monitors/loans.yaml").write_text(
        Path("monitors/loans.yaml").read_text().replace("partition: dt", "timeout: 1m")
    )
    checked = drift("check monitors/loans.yaml")
    assert "about 1,200 rows. With sample: 200000" in checked.stdout
    assert "1 row of the source has no time" in checked.stderr
    assert "sample: 200000" in drift("init scoring.loans --url duckdb:///dwh.duckdb -o -").stdout


def test_a_password_is_not_written_down(drift):
    result = drift("init loans --url postgresql://me:hunter2@127.0.0.1/db", code=1)
    assert "--conn-id" in result.stderr and "hunter2" not in result.stderr


def test_folders_of_days_are_the_partition_or_else_the_timestamp(drift):
    frame = loans(-4, 2, 600).assign(dt=lambda rows: rows["at"].dt.strftime("%Y-%m-%d"))
    frame.to_parquet("timed", partition_cols=["dt"])
    frame.drop(columns="at").to_parquet("untimed", partition_cols=["dt"])
    frame.assign(dt="2026-09-01").to_parquet("exported", partition_cols=["dt"])
    frame.drop(columns=["at", "dt"]).to_parquet("train.parquet")
    timed, untimed, exported = (
        yaml.safe_load(drift(f"init {name} -o -").stdout) for name in ("timed", "untimed", "exported")
    )
    assert (timed["timestamp"], timed["source"]) == ("at", {"path": "timed", "partition": "dt"})
    assert (untimed["timestamp"], exported["source"]) == ("dt", {"path": "exported"})
    drift("init timed --reference train.parquet")
    assert "is valid" in drift("check timed.yaml").stderr


@pytest.mark.parametrize("kind", ["table", "folders"])
def test_the_day_of_loading_is_no_partition(drift, monkeypatch, kind):
    monkeypatch.setattr(drafting, "_SAMPLE_ROWS", 1000)
    frame = loans(-14, 2).assign(dt=lambda rows: rows["at"].dt.date)
    frame.loc[frame.index[-300], "dt"] = frame.dt.max()  # one row came a day late
    if kind == "table":
        with duckdb.connect("a.duckdb") as database:
            database.execute("create table loans as from frame")
    else:
        frame.to_parquet("lake", partition_cols=["dt"])
    data = "loans --url duckdb:///a.duckdb" if kind == "table" else "lake"
    assert "partition" not in yaml.safe_load(drift(f"init {data} -o -").stdout)["source"]
