import json
from pathlib import Path

import duckdb
import pytest

from tests.support.pipeline import loans, on_days


@pytest.fixture
def broken(drift, monitor):
    """The north's amounts come in cents on 4 March."""
    frame = loans()
    frame.loc[on_days(frame, 2) & (frame.region == "north"), "amount"] *= 100
    frame.to_parquet("loans.parquet")
    drift("run loans.yaml --start 2026-03-03 --end 2026-03-06")
    return frame[on_days(frame, 2)]


def test_explain_gives_a_condition_to_paste(drift, broken):
    first, *_ = json.loads(drift("explain loans.yaml --end 2026-03-05 --format json").stdout)
    named = duckdb.from_df(broken).filter(first["where"]).df()
    assert first["feature"] == "amount" and set(named.id) == set(broken.id[broken.amount > 1000])
    assert first["n_rows"] == len(named)
    told = drift("explain loans.yaml --end '2026-03-05 13:00'").stdout
    assert 'those where region is "north"' in told and f"SQL: {first['where']}" in told

    assert "2026-03-06: no alerts to explain" in drift("explain loans.yaml").stdout
    assert json.loads(drift("explain loans.yaml --format json").stdout) == []


def test_what_was_not_scored_is_refused(drift, broken):
    for line, reason in {
        "explain loans.yaml --end 2026-03-09": "pass --end '2026-03-06'",
        "explain loans.yaml --end 2026-03-01": "no scored window",
        "explain loans.yaml --end someday": "--end",
        "versions loans": "has no version",
        "versions lons": "Did you mean",
    }.items():
        assert reason in drift(line, code=1).stderr


def test_all_columns_finds_a_slice_that_does_not_alert(drift, monitor):
    frame = loans()
    few = frame[on_days(frame, 2) & (frame.region == "north") & (frame.age > frame.age.quantile(0.8))]
    frame.loc[few.index, "amount"] += 2.5 * frame.amount.std()
    frame.to_parquet("loans.parquet")
    drift("run loans.yaml --start 2026-03-03 --end 2026-03-06")
    before, line = Path("drift.db").read_bytes(), "explain loans.yaml --end 2026-03-05 --format json"
    assert json.loads(drift(line).stdout) == []

    first, *_ = json.loads(drift(f"{line} --all-columns").stdout)
    named = set(duckdb.from_df(frame[on_days(frame, 2)]).filter(first["where"]).df().id)
    assert (first["kind"], first["feature"]) == ("lead", "amount")
    assert len(named & set(few.id)) >= 0.8 * len(named | set(few.id))
    assert "no rows stand out" in drift("explain loans.yaml --all-columns").stdout
    assert Path("drift.db").read_bytes() == before

    frame[~on_days(frame, 2)].to_parquet("loans.parquet")
    assert "the source has 0 of the" in drift(f"{line} --all-columns", code=1).stderr
