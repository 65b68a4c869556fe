import csv
import io
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drift_tasks.errors import ConfigError
from drift_tasks.history import maintenance, queries
from drift_tasks.history.spreadsheet import to_csv
from tests.support.on_call import OnCall
from tests.support.stored_results import day, days, monitor_with, row, store


def test_prune_takes_one_monitors_old_windows_and_incidents(history):
    on_call = OnCall(history)
    on_call.live_through("x....x")
    store(history, days(1), [row()], monitor=monitor_with("other"))
    assert maintenance.prune(history, "loans", day(5)) == 4
    assert queries.measurements(history, "loans")["chunk_start"].to_pylist() == [day(5), day(6)]
    assert [incident[2] for incident in on_call.incidents] == [day(6)]
    assert len(queries.measurements(history, "other")) == 1


def test_export_holds_every_row_once(history, tmp_path):
    store(history, days(1, 120), [row(), row("age", "alert")])
    assert maintenance.export(history, "loans", tmp_path / "loans.parquet") == 240
    assert pq.read_table(tmp_path / "loans.parquet") == queries.measurements(history, "loans")


def test_a_mistyped_monitor_is_refused(history, tmp_path):
    store(history, days(1), [row()])
    with pytest.raises(ConfigError, match="Did you mean 'loans'"):
        maintenance.prune(history, "loan", day(5))
    with pytest.raises(ConfigError, match="Did you mean 'loans'"):
        maintenance.export(history, "loan", tmp_path / "loan.parquet")
    assert not (tmp_path / "loan.parquet").exists()


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("a\n=1+1", "a\n'=1+1"),
        ("region=north", "region=north"),
        ('median -1 → "2", é', 'median -1 → "2", é'),
    ],
)
def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(text, cell):
    written = to_csv(pa.table({text: [text], "value": [-1.5]}))
    assert list(csv.reader(io.StringIO(written))) == [[cell, "value"], [cell, "-1.5"]]


def test_the_manuals_queries_find_rows(history):
    OnCall(history).live_through(".x")
    examples = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/history.md").read_text(), re.DOTALL)
    with history.reading() as connection:
        assert [len(connection.exec_driver_sql(query).all()) for query in examples] == [2, 1, 1]
