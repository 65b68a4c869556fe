"""Causes are the same however a window comes to be scored, and reach the message."""

from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest

from drift_tasks.alerts.causes import Explained, cause_lines
from drift_tasks.engine.explain.causes import Causes, Slice
from drift_tasks.history import causes, queries
from drift_tasks.history.store import History
from tests.support.pipeline import MODEL, day, loans, on_days


def stored(pipeline):
    with History(pipeline.db_url) as history:
        chunks = queries.chunks(history, "loans")
        with history.reading() as connection:
            found = causes.of_chunks(connection, [chunk.id for chunk in chunks])
    return {(chunk.chunk_start - day(0)).days: found[chunk.id] for chunk in chunks if chunk.id in found}


def test_the_message_names_the_rows_and_shares_store_the_same(make):
    frame = loans(last=2)
    frame.loc[on_days(frame, 1) & (frame.region == "south"), ["amount", "age"]] = None
    whole, shared = make(frame), make(frame)
    whole.run(0)
    whole.live(1)
    assert list(stored(whole)) == [1]
    [digest] = whole.digests()
    assert 'Rows affected in age and amount: those where region is "south"' in digest["text"].replace(
        "amount and age", "age and amount"
    )
    assert "SQL: \"region\" = 'south'" in digest["text"]

    shared.fan_out(0, 1)
    assert stored(shared) == stored(whole)


def test_an_item_names_a_columns_rows_once():
    def incident(metric, scope, words):
        finding = SimpleNamespace(metric=metric, feature="age", status="alert")
        return Explained([finding], Causes({"age": Slice("age", scope, words)}, []))

    item = [
        incident("zero_rate", "unknown", "too few rows"),
        incident("missing_rate", "everywhere", "everywhere"),
        incident("kolmogorov_smirnov", "slice", 'region is "south"'),
    ]
    assert cause_lines(item) == ["Rows affected in age: everywhere"]


def test_labels_that_come_late_bring_their_causes(make):
    frame = loans(last=3, rows_a_day=600)
    frame["repaid"] = frame.repaid.mask(on_days(frame, 0) & (frame.age >= 42), 1 - frame.repaid)
    labels = frame[["id", "repaid"]].assign(came=frame["at"] + pd.Timedelta(days=2))
    settings = {"labels_frame": labels, "labels": {"key": "id", "timestamp": "came"}, **MODEL}
    daily, at_once = (make(frame.drop(columns="repaid"), **settings) for _ in range(2))
    for number in range(3):
        daily.live(number)
    at_once.run(0, 2)
    split = stored(daily)[0].splits[0]
    assert split.concept.low > 0.1 and split.rows.where.startswith('"age" >= 4')
    assert "to concept drift" in daily.digests()[-1]["text"] and split.rows.where in daily.digests()[-1]["text"]
    assert stored(daily) == stored(at_once)


@pytest.mark.parametrize("has_zone", [True, False])
def test_a_time_of_day_picks_the_same_rows_in_any_session(make, has_zone):
    frame = loans(last=2)
    local = frame["at"].dt.tz_convert("Asia/Tokyo")
    frame["amount"] = frame.amount.mask((frame["at"] >= day(-1)) & (local.dt.hour >= 18))
    frame["at"] = frame["at"] if has_zone else local.dt.tz_localize(None)
    pipeline = make(frame, timezone="Asia/Tokyo", reference={"start": "2026-02-17", "end": "2026-02-28"})
    pipeline.run(0)
    [where] = {one.slices["amount"].where for one in stored(pipeline).values()}
    session = duckdb.connect().execute("set timezone = 'America/Denver'")
    assert (session.execute(f"select {where} as named from frame").df().named == (local.dt.hour >= 18)).all()
