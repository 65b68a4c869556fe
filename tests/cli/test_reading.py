import csv
import io
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from rich.text import Text

from drift_tasks.history.store import History
from tests.support.stored_results import days, row, store

AWKWARD = "=[bold]x[/] \x1b[2J"
DOCUMENTED = "monitor segment chunk_index chunk_start chunk_end n_rows metric feature value lower_threshold"
DOCUMENTED += " upper_threshold sampling_error p_value status note"


@pytest.fixture(autouse=True)
def forty_days(tmp_path):
    with History(f"sqlite:///{tmp_path / 'drift.db'}") as history:
        for number in range(1, 41):
            rows = [row("amount", "alert" if number > 37 else "ok"), row("age"), row(AWKWARD)]
            store(history, days(number), rows)


def test_csv_and_json_hold_every_row_and_nothing_else(drift):
    from_csv = list(csv.DictReader(io.StringIO(drift("history loans --format csv").stdout)))
    from_json = json.loads(drift("history loans --format json").stdout)
    assert len(from_csv) == len(from_json) == 120
    assert set(DOCUMENTED.split()) <= set(from_csv[0]) == set(from_json[0])
    assert [float(line["value"]) for line in from_csv] == [line["value"] for line in from_json]
    assert (from_json[0]["chunk_start"], from_json[0]["p_value"]) == ("2026-03-01T00:00:00+00:00", None)
    assert (from_json[0]["feature"], from_csv[0]["feature"]) == (AWKWARD, f"'{AWKWARD}")


def test_the_table_shows_the_latest_rows_and_names_as_text(drift):
    result = drift("history loans")
    assert result.stdout.count("kolmogorov_smirnov") == 100
    assert "Only the latest 100 rows" in result.stderr
    assert "[bold]x[/]" in result.stdout
    assert "\x1b" not in result.stdout


def test_on_a_narrow_terminal_only_the_notes_wrap(drift, tmp_path):
    with History(f"sqlite:///{tmp_path / 'drift.db'}") as history:
        store(history, days(41), [row(note="median 120 → 185, " * 10)])
    lines = drift("history loans --limit 1", env={"COLUMNS": "80", "FORCE_COLOR": "1"}).stdout
    lines = Text.from_ansi(lines).plain.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[1].split()[:3] == ["2026-04-10", "kolmogorov_smirnov", "amount"]
    assert "".join(lines).count("185") == 10


@pytest.mark.parametrize(
    ("options", "n_rows"),
    [
        ("--status alert", 3),
        ("--feature age --feature amount --start 2026-03-02 --end 2026-03-04", 4),
        ("--limit 7", 7),
        ("--metric chi2", 0),
    ],
)
def test_filters(drift, options, n_rows):
    assert len(json.loads(drift(f"history loans --format json {options}").stdout)) == n_rows


@pytest.mark.parametrize("command", ["history", "rank", "report", "export", "prune --before 2026-04-01"])
def test_a_mistyped_name(drift, command):
    assert "Did you mean 'loans'?" in drift(f"{command} lones", code=1).stderr


def test_rank(drift):
    assert json.loads(drift("rank loans --format json").stdout)[0]["feature"] == "amount"
    assert "performance" in drift("rank loans --by performance", code=1).stderr


def test_report(drift, monitor):
    drift("run loans.yaml --start 2026-03-02 --end 2026-03-06 --db real.db")
    drift("report loans --db real.db --output page.html")
    assert "amount" in Path("page.html").read_text()


def test_prune_asks_first(drift):
    assert "10 of the 40 windows" in drift("prune loans --before 2026-03-11", code=1, input="n\n").stderr
    assert "Deleted 10 chunks" in drift("prune loans --before 2026-03-11 --yes").stderr
    assert json.loads(drift("history loans --format json").stdout)[0]["chunk_start"].startswith("2026-03-11")


def test_export_replaces_no_file_unasked(drift):
    drift("export loans -o all.parquet")
    assert pq.read_table("all.parquet").num_rows == 120
    assert "--force" in drift("export loans -o all.parquet", code=1).stderr
    assert "--format csv" in drift("export loans -o all.csv", code=1).stderr


@pytest.mark.parametrize("filters", ["", "--feature age", "--status alert", "--end 2026-03-10"])
@pytest.mark.parametrize("limit", [1, 4, 500])
def test_a_limit_gives_the_last_rows_of_the_whole_list(drift, filters, limit):
    whole = json.loads(drift(f"history loans --format json {filters}").stdout)
    assert json.loads(drift(f"history loans --format json {filters} --limit {limit}").stdout) == whole[-limit:]
