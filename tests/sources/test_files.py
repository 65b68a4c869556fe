import gzip
import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drift_tasks.config import Monitor
from drift_tasks.errors import ConfigError, DataError
from drift_tasks.sources.files import csv_files
from tests.support.reading import days, moment, reading, values

CLEAN = "at,amount,count,zip,paid\n2026-01-01,1234.5,1,01234,true\n2026-01-02,,,NA,\n2026-01-03,-0.25,3,99999,false\n"
EXPECTED = {
    "at": [moment(1), moment(2), moment(3)],
    "amount": [1234.5, None, -0.25],
    "count": [1, None, 3],
    "zip": ["01234", "NA", "99999"],
    "paid": [True, None, False],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234,5", "1.234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Loans, as of March\n\n" + CLEAN,
    "long title": "Loans, all\nfrom, to\nby, for\n" + GERMAN,
    "padded title": "Loans;;;;\n;;;;\n" + GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "header case": CLEAN.replace("at,amount", " AT ,Amount "),
    "spaces": CLEAN.replace(",", ", "),
    "empty column": CLEAN.replace("\n", ",\n"),
    "words for null": CLEAN.replace(",,,", ",NA,NULL,"),
    "accounting": CLEAN.replace("1234.5", "$1234.5").replace("-0.25", "($0.25)"),
    "trailing signs": GERMAN.replace("1234,5", "1 234,5 €").replace("-0,25", "0,25-"),
    "percent": CLEAN.replace("-0.25", "-25%"),
    "units": CLEAN.replace("paid\n", "paid\n,EUR,pieces,,\n"),
    "no last line end": CLEAN.rstrip(),
}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("variant", AS_SAVED)
def test_csv_as_people_save_it(tmp_path, variant):
    file = save(tmp_path / "a.csv", AS_SAVED[variant])
    assert values(file, columns=list(EXPECTED)) == EXPECTED
    assert values(file, continuous=["amount"]) == EXPECTED
    if variant != "long title":  # which only a known name tells from a table
        assert reading(file, timestamp=None).to_table().num_columns == 5


def test_other_formats_give_the_same_rows(tmp_path):
    rows = pa.table(EXPECTED).to_pylist()
    lines = "".join(json.dumps({k: v for k, v in row.items() if v is not None}, default=str) + "\n" for row in rows)
    for name, content in {
        "a.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
        "a.jsonl": lines,
        "a[1].ndjson.gz": gzip.compress(lines.encode()),
        "a.json": json.dumps(rows, default=str),
        "a.parquet": EXPECTED,
        "parquet": EXPECTED,
        "export.txt": CLEAN,
    }.items():
        assert values(save(tmp_path / name, content)) == EXPECTED, name
        assert values(tmp_path / name, days(3), ["count"]) == {"at": [moment(3)], "count": [3]}, name


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_setting(tmp_path, encoding):
    file = save(tmp_path / "a.csv", "at,city\n2026-01-01,Köln\n".encode(encoding))
    with pytest.raises(DataError, match="set the source's encoding"):
        values(file)
    assert values({"path": str(file), "encoding": encoding})["city"] == ["Köln"]


def test_an_ambiguous_mark_is_settled_by_the_file_or_the_setting(tmp_path):
    file = save(tmp_path / "a.csv", "at;x\n2026-01-01;1.234\n")
    with pytest.raises(DataError, match=r"'x' of a.csv holds '1.234'.*decimal"):
        values(file)
    assert [values({"path": str(file), "decimal": mark})["x"] for mark in ".,"] == [[1.234], [1234]]
    assert values(save(file, "at;x;y\n2026-01-01;1.234;0,5\n"), columns=["x"])["x"] == [1234]
    assert values(save(file, "at,x\n2026-01-01,1.234\n"))["x"] == [1.234]


def test_the_value_that_makes_a_column_text_is_named(tmp_path):
    rows = reading(save(tmp_path / "a.csv", CLEAN + "2026-01-04,about 5,4,1,true\n"))
    assert rows.to_table()["amount"].type == pa.string()
    assert rows.notes == ["The column 'amount' of a.csv holds 'about 5', and is text in windows with such a word."]


def test_types_and_date_order_come_from_the_whole_source(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "_HEAD_BYTES", 100)
    save(tmp_path / "1.csv", "at,x,y\n" + "02/01/2026,1,\n" * 200 + '03/01/2026,1.5,"a\nb"\n')
    with pytest.raises(DataError, match=r"'at'.*timestamp_format"):
        values(tmp_path, days(2))
    save(tmp_path / "2.csv", "at\n13/01/2026\n")
    table = reading(tmp_path, days(2)).to_table()
    assert (table.num_rows, table.schema.types[1:]) == (200, [pa.float64(), pa.string()])


def test_hive_partitions_whose_schema_changes(tmp_path):
    save(tmp_path / "day=2/shop=a%2Fb/part.parquet", {"at": [moment(2)], "x": [1]})
    save(tmp_path / "day=10/shop=__HIVE_DEFAULT_PARTITION__/part.parquet", {"at": [moment(10)], "X": [0.5], "y": ["a"]})
    for clutter in ("_SUCCESS", "day=2/.part.parquet.crc", "_temporary/0/part.parquet", "README.md"):
        save(tmp_path / clutter, "no data")
    save(tmp_path / "day=3/empty.parquet", "")
    expected = {"at": [moment(2), moment(10)], "x": [1, 0.5], "shop": ["a/b", None], "y": [None, "a"]}
    for path in (tmp_path, tmp_path / "day=*", tmp_path / "**/*.parquet"):
        assert values(path) == expected
    assert values(tmp_path, days(10), ["day"]) == {"at": [moment(10)], "day": [10]}


def test_the_timestamp_may_be_a_partition(tmp_path):
    save(tmp_path / "date=2026-01-01/a.parquet", {"x": [1]})
    save(tmp_path / "date=2026-01-02/a.csv", "x\n2\n")
    for day in (1, 2):
        assert values(tmp_path, days(day), timestamp="date") == {"x": [day], "date": [moment(day)]}


TIMES = {
    "aware": lambda at: at,
    "naive": lambda at: at.replace(tzinfo=None),
    "date": lambda at: at.date(),
    "epoch": lambda at: int(at.timestamp()),
    "text": lambda at: f"{at:%d.%m.%Y %H:%M}",
}


@pytest.mark.parametrize("kind", TIMES)
def test_row_groups_outside_the_window_are_not_read(tmp_path, kind):
    times = [TIMES[kind](moment(1) + timedelta(hours=hour)) if hour % 24 else None for hour in range(72)]
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"at": times, "x": range(72)}), file, row_group_size=24, use_dictionary=False)
    content = bytearray(file.read_bytes())
    for group in (0, 2):
        start = pq.read_metadata(file).row_group(group).column(1).data_page_offset
        content[start : start + 20] = b"\xff" * 20
    file.write_bytes(content)
    rows = reading(file, days(2), ["x", "gone"])
    assert rows.to_table()["x"].to_pylist() == list(range(25, 48))
    assert (rows.undated, rows.absent) == (3, ["gone"])
    assert "'gone'" in rows.notes[0] and "3 rows" in rows.notes[1]
    with pytest.raises(DataError, match="cannot be read as parquet"):
        values(file, days(1))


def test_a_mistyped_column_gets_a_suggestion(tmp_path):
    rows = reading(save(tmp_path / "a.csv", CLEAN), columns=["amont"])
    assert rows.to_table().column_names == ["at"]
    assert rows.notes == ["The source has no column 'amont'. Did you mean 'amount'?"]


def test_parquet_with_views_dots_and_lists(tmp_path):
    content = {"at": ["2026-01-01", "2026-01-02"], "a.b": pa.array(["x", "y"], pa.string_view()), "l": [[1], [2]]}
    assert values(save(tmp_path / "a.parquet", content), days(2)) == {"at": [moment(2)], "a.b": ["y"], "l": [[2]]}


def test_no_rows_is_no_error(tmp_path):
    for name, content in {"a.csv": "at,x\n", "b.csv": "at,x", "c.csv": "\n", "d.jsonl": "\n"}.items():
        assert values(save(tmp_path / name, content), days(1), ["x"]) == {"at": [], "x": []}, name


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "att,x\n1,2\n", "no column 'at', the timestamp. Did you mean 'att'"),
        ("a.csv", "at,x,x\n2026-01-01,1,2\n", "more than one column named 'x'"),
        ("a.csv", "AT,At\n1,2\n", "could be 'AT' or 'At'"),
        ("a.csv", CLEAN + "2026-01-04,1\n", "row 5 of a.csv has 2 cells"),
        ("a.csv", ",".join(f"c{n}" for n in range(10_001)) + "\n", "10,001 columns; the limit is 10,000"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "a.csv.gz cannot be read"),
        ("a.parquet", CLEAN, "a.parquet cannot be read as parquet"),
        ("a.jsonl", '{"at": "2026-01-01"}\n{"at": \n', "a.jsonl cannot be read"),
        ("a.xlsx", b"PK\x03\x04\0\0", "a.xlsx is not text"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, words):
    with pytest.raises(DataError, match=words):
        values(save(tmp_path / name, content))


def test_paths_start_at_the_monitor_file(tmp_path):
    save(tmp_path / "team [a]/data/a.csv", CLEAN)
    monitor = Monitor.from_yaml(save(tmp_path / "team [a]/m.yaml", "source: {path: data/*.csv}"))
    assert values(monitor.source.location) == EXPECTED
    with pytest.raises(DataError, match="no file with data matches"):
        values(tmp_path / "*.csv")
    with pytest.raises(ConfigError, match=r"nowhere://me:\*\*\*@host/a.csv cannot be opened"):
        values("nowhere://me:secret@host/a.csv?signature=secret")
