import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import MEASUREMENT, Summary
from drift_tasks.history import queries, tables, windows
from drift_tasks.history.store import History
from tests.support.stored_results import day, days, monitor_with, realized, row, store, table_of


def stored(history, name="loans", **filters):
    return queries.measurements(history, name, columns=MEASUREMENT.names, **filters)


def summaries_of(history, feature):
    with history.reading() as connection:
        return connection.scalars(sa.select(tables.summaries.c.data).filter_by(feature=feature)).all()


def count(history, table):
    with history.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_rows_come_back_exactly(history):
    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.none() | st.floats(allow_nan=False))
    @example('a"b,\n\\.\n\\N', 5e-324)
    @example("", float("inf"))
    @example("NULL", 0.1 + 0.2)
    def check(text, value):
        rows = [row(text, "alert", note=text, segment=text, value=value, n_rows=2**40)]
        store(history, days(1), rows, [Summary(text, 0, text, {"shares": {text: 0.5}})])
        assert stored(history) == table_of(days(1), rows)
        assert summaries_of(history, text) == [{"shares": {text: 0.5}}]

    check()


def test_values_that_postgres_refuses_do_not_fail_a_run(history):
    summary = Summary("", 0, "amount", {"quantiles": [float("nan"), 1.0, float("inf")]})
    store(history, days(1), [row(status="alert", note="new category a\0b", severity=float("inf"))], [summary])
    assert stored(history)["note"].to_pylist() == ["new category a\ufffdb"]
    assert summaries_of(history, "amount") == [{"quantiles": [None, 1.0, None]}]


def test_the_documented_relation_answers_plain_sql(history):
    store(history, days(1, 2), [row(), row("age", "alert")])
    columns = "monitor, segment, chunk_index, chunk_start, chunk_end, n_rows, metric, feature, value, "
    columns += "lower_threshold, upper_threshold, sampling_error, p_value, status, note"
    query = f"select {columns} from drift_measurements where status = 'alert' and chunk_start >= '2026-03-01 12:00'"
    with history.reading() as connection:
        [found] = connection.exec_driver_sql(query)
    assert (found.monitor, found.chunk_index, found.feature, found.value) == ("loans", 1, "age", 0.15)


def test_a_window_replaces_itself_and_nothing_else(history):
    for number in (3, 1, 2):
        store(history, days(number), [row(), row("age")], [Summary("", 0, "age", {})])
    store(history, days(2), [row()], monitor=monitor_with("other"))
    store(history, days(2), [row(status="alert")])
    assert stored(history)["status"].to_pylist() == ["ok", "ok", "alert", "ok", "ok"]
    assert (count(history, tables.results), count(history, tables.summaries)) == (6, 2)
    assert [one.window for one in history.windows("loans")] == [days(1), days(2), days(3)]


def test_a_new_schedule_replaces_only_the_very_same_chunks(history):
    for number in (1, 2, 3):
        store(history, days(number), [row()])
    store(history, days(1, 2), [row(status="alert")])
    assert stored(history)["status"].to_pylist() == ["alert", "alert", "ok"]


def test_windows_that_do_not_line_up_with_periods_can_be_stored_backwards(history):
    monitor = Monitor(name="loans", timestamp="at", schedule="0 6 * * *", chunk={"period": "day"})
    for number in (3, 2, 1):
        window = Window(day(number) + timedelta(hours=6), day(number + 1) + timedelta(hours=6))
        table = table_of(days(number), [row()])
        history.replace_window(monitor, window, table, baseline_id="b1", run_id="run", notify=False)
    assert stored(history)["chunk_start"].to_pylist() == [day(1), day(2), day(3)]


def test_chunks_cut_by_size_replace_their_whole_window(history):
    monitor = Monitor(name="loans", timestamp="at", chunk={"size": 10})

    def store_at(number, *hours):
        moments = [day(number) + timedelta(hours=hour) for hour in hours]
        rows = [row(chunk_index=i, chunk_start=moment, chunk_end=moment) for i, moment in enumerate(moments)]
        table = pa.Table.from_pylist(rows, MEASUREMENT)
        history.replace_window(monitor, days(number), table, baseline_id="b1", run_id="run", notify=False)

    store_at(2, 0, 0)
    store_at(1, 0, 5, 23)
    store_at(1, 7)
    assert stored(history)["chunk_start"].to_pylist() == [day(1) + timedelta(hours=7), day(2), day(2)]


def test_a_failed_write_leaves_the_old_window_and_no_outbox_entry(history, monkeypatch):
    store(history, days(1), [row()])
    before, post = stored(history), windows._post
    monkeypatch.setattr(windows, "_post", lambda *given: (post(*given), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        store(history, days(1), [row(status="alert")])
    assert (stored(history), count(history, tables.outbox)) == (before, 0)


def test_writers_of_one_window_take_turns_and_readers_see_one_of_them(history, db_url):
    features = [f"f{number:03}" for number in range(300)]
    start = threading.Barrier(4)

    def write(writer):
        with History(db_url) as own:
            start.wait()
            for _ in range(3):
                store(own, days(1), [row(feature, value=writer) for feature in features])
                seen = stored(own)
                assert (seen["feature"].to_pylist(), len(seen["value"].unique())) == (features, 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert (count(history, tables.results), count(history, tables.chunks)) == (300, 1)


def test_a_write_that_a_postgres_crash_cuts_off_can_be_retried(postgres_server, postgres_url, monkeypatch):
    with History(postgres_url) as history:
        store(history, days(1), [row()])
        insert_rows = windows._insert_rows

        def crash(*given):
            postgres_server.stop()
            postgres_server.start()
            insert_rows(*given)

        with monkeypatch.context() as patch, pytest.raises(sa.exc.OperationalError):
            patch.setattr(windows, "_insert_rows", crash)
            store(history, days(1), [row(status="alert")])
        assert stored(history)["status"].to_pylist() == ["ok"]
        store(history, days(1), [row(status="alert")])
        assert stored(history)["status"].to_pylist() == ["alert"]


def test_late_labels_replace_only_the_rows_that_need_them(history):
    target = row("repaid", "no_data", metric="chi2", needs_target=True)
    store(history, days(1), [row(), target, realized("no_data")], [Summary("", 0, "amount", {"quantiles": [1]})])
    late = table_of(days(1), [row(value=99.0), {**target, "status": "ok"}, realized("alert")])
    for _ in range(2):
        summaries = [Summary("", 0, "repaid", {"shares": {"1": 1}}), Summary("", 0, "amount", {"quantiles": [2]})]
        history.replace_targets(monitor_with(), days(1), late, summaries, notify=False)

    assert stored(history)["status"].to_pylist() == ["ok", "ok", "alert"]
    assert stored(history, feature="amount") == table_of(days(1), [row()])
    assert summaries_of(history, "amount") == [{"quantiles": [1]}]
    assert summaries_of(history, "repaid") == [{"shares": {"1": 1}}]
    assert [(chunk.status, chunk.n_alerts) for chunk in queries.chunks(history, "loans")] == [("alert", 1)]


def test_measurements_can_be_filtered(history):
    store(history, days(1, 4), [row(), row("age", "alert"), row("age", segment="region=north")])
    found = stored(history, start=day(2), end=day(4), feature="age", segment="", status=["alert", "error"])
    assert found["chunk_start"].to_pylist() == [day(2), day(3)]
    assert stored(history, "unknown") == MEASUREMENT.empty_table()
