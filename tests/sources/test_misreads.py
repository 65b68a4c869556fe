"""Files and times that were once read wrongly without a word."""

import os
import traceback
from datetime import timedelta
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from drift_tasks import ConfigError, DataError, DriftError
from drift_tasks.errors import UnfinishedFileError
from tests.support.pipeline import MODEL, Pipeline, loans, on_days
from tests.support.reading import days, execute, moment, values


def save(frame, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    savers = {
        ".parquet": frame.to_parquet,
        ".csv": partial(frame.to_csv, index=False),
        ".jsonl": partial(frame.to_json, orient="records", lines=True, date_format="iso", double_precision=15),
    }
    savers[file.suffix](file)
    return file


def daily(folder, reference, new, suffixes, **settings):
    """The results of day 0, from one file for the reference and one for that day."""
    save(reference[on_days(reference, -14, -1)], folder / f"data/old{suffixes[0]}")
    save(new[on_days(new, 0)], folder / f"data/new{suffixes[-1]}")
    pipeline = Pipeline(folder, source={"path": str(folder / "data")}, **settings)
    pipeline.run(0)
    return pipeline.frame().set_index(["segment", "metric", "feature"])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("role", ["categorical", "segments"])
def test_version_1_10_is_not_1_1(tmp_path, suffix, role):
    old = loans().assign(region=lambda rows: np.where(rows.id % 2, "1.1", "2.0"))
    new = old.replace({"region": {"1.1": "1.10"}})
    found, expected = (daily(tmp_path / one, old, new, [one], **{role: ["region"]}) for one in (suffix, ".parquet"))
    assert found.note["", "unseen_rate", "region"].startswith('new category "1.10"')
    pd.testing.assert_frame_equal(found[["value", "status", "note"]], expected[["value", "status", "note"]])


def test_categories_that_the_reference_has_as_numbers_keep_their_meaning_in_text(tmp_path):
    old = loans().assign(region=lambda rows: np.where(rows.id % 2, 2.5, 3.0))
    new = old.assign(region=old.region.map("{:.2f}".format))
    assert set(daily(tmp_path, old, new, [".parquet", ".csv"], categorical=["region"]).status) == {"ok"}


@pytest.mark.parametrize("segments", [[], ["region"]], ids=str)
def test_one_word_among_booleans_is_a_new_level(tmp_path, segments):
    old = loans().assign(region=lambda rows: rows.id % 3 == 0)
    new = old.astype({"region": object})
    new.loc[new[on_days(new, 0)].index[0], "region"] = "Unknown"
    found = daily(tmp_path, old, new, [".csv"], segments=segments).drop("region=Unknown", errors="ignore")
    assert (set(found.status), found.value["", "unseen_rate", "region"]) == ({"ok"}, 1 / 200)


@pytest.mark.parametrize("mark", [",", "\t", " "])
@pytest.mark.parametrize("timestamp", ["at", None])
def test_a_table_as_r_writes_it(tmp_path, mark, timestamp):
    lines = ['"at" "x" "kind"', '"1" 2026-01-01 1.5 "a"', '"2" 2026-01-02 NA "b"', '"3" 2026-01-03 3 "a"']
    (tmp_path / "r.csv").write_text("\n".join(lines).replace(" ", mark) + "\n")
    found = values(tmp_path / "r.csv", timestamp=timestamp)
    assert (list(found), found["x"], found["kind"]) == (["at", "x", "kind"], [1.5, None, 3], ["a", "b", "a"])


def test_a_header_that_lacks_a_cell_for_no_clear_reason_is_refused(tmp_path):
    (tmp_path / "r.csv").write_text("at,x\nFiat,2026-01-01,1\nFord,2026-01-02,2\nKia,2026-01-03,3\n")
    with pytest.raises(DataError, match="has 3 cells, and the header has 2"):
        values(tmp_path / "r.csv", timestamp=None)


@pytest.mark.parametrize(("sign", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
@pytest.mark.parametrize("path", ["t", "t/data", "t/data/k=1", "t/**/*.parquet", "."])
def test_the_folder_of_a_table_format_is_not_read_as_plain_parquet(tmp_path, sign, kind, path):
    save(loans(), tmp_path / "t/data/k=1/part.parquet")
    assert values(tmp_path / path)
    (tmp_path / "t" / sign).parent.mkdir()
    (tmp_path / "t" / sign).write_text("{}")
    with pytest.raises(ConfigError, match=f"{kind} table"):
        values(tmp_path / path)


def test_labels_do_not_take_the_epoch_unit_of_the_source(tmp_path):
    frame = loans()
    seconds = frame["at"].dt.as_unit("s").astype("int64")
    save(frame[["id", "repaid"]].assign(known=seconds + 3 * 86400), tmp_path / "labels.parquet")
    labels = {"source": {"path": str(tmp_path / "labels.parquet")}, "key": "id", "timestamp": "known"}
    pipeline = Pipeline(tmp_path, timestamp_format="epoch_ms", labels=labels, **MODEL)
    pipeline.write(frame.drop(columns="repaid").assign(at=1000 * seconds)).run(0, 3)
    assert list(pipeline.frame(metric="label_coverage").value) == [1, 0, 0, 0]


def test_a_source_may_have_a_format_and_a_zone_of_its_own(tmp_path):
    (tmp_path / "a.csv").write_text("at,x\n02/01/2026 01:00,1\n")
    source = {"path": str(tmp_path / "a.csv"), "timestamp_format": "%d/%m/%Y", "timezone": "Europe/Berlin"}
    assert values(source, timestamp_format="epoch_s", timezone="America/New_York")["at"] == [moment(2)]


@pytest.mark.parametrize(("zone", "hour"), [(None, 12), ("America/New_York", 17)])
def test_sparks_times_are_instants_unless_the_source_says_otherwise(tmp_path, zone, hour):
    pq.write_table(
        pa.table({"at": [moment(2, 12)]}),
        tmp_path / "a.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    source = {"path": str(tmp_path / "a.parquet"), "timezone": zone}
    assert values(source, days(2), timezone="America/New_York")["at"] == [moment(2, hour)]


def test_mysqls_timestamp_is_an_instant_and_its_datetime_is_local(mariadb_url):
    execute(
        mariadb_url,
        "create table times (at timestamp(6) null, wall datetime); set time_zone = '+00:00';"
        "insert into times values ('2026-01-02 23:30:00.25', '2026-01-02 12:00'), ('2026-01-03', null), (null, null)",
    )
    source = {"url": mariadb_url, "table": "times"}
    assert values(source, days(2), timezone="America/New_York")["at"] == [moment(2, 23.5) + timedelta(seconds=0.25)]
    assert values(source, days(2), timestamp="wall", timezone="America/New_York")["wall"] == [moment(2, 17)]


@pytest.mark.parametrize("kind", [".parquet", ".csv", "postgres", "sqlite"])
def test_where_picks_the_same_rows_from_files_and_databases(tmp_path, request, kind):
    frame = loans(0, 3).assign(seen=lambda rows: rows["at"].dt.tz_localize(None))
    if kind.startswith("."):
        source = {"path": str(save(frame, tmp_path / f"loans{kind}"))}
    else:
        url = request.getfixturevalue("postgres_url") if kind == "postgres" else f"sqlite:///{tmp_path}/a.db"
        frame.to_sql("loans", sa.create_engine(url, poolclass=sa.NullPool), index=False)
        source = {"url": url, "table": "loans"}
    where = """(region like 'n%' or "age" > 45) and seen >= '2026-03-03 12:00:00' -- a comment"""
    expected = frame[((frame.region == "north") | (frame.age > 45)) & (frame.seen >= "2026-03-03 12:00")]
    assert sorted(values(source | {"where": where}, columns=["id"])["id"]) == sorted(expected.id)
    with pytest.raises(ConfigError, match="nothing"):
        values(source | {"where": "nothing > 1"})


@pytest.mark.parametrize(
    ("where", "expected"),
    [("amount > 97", [98, 99]), ("amount = 7", [7]), ("amount * 2 < 3", [0, 1]), ("amount = 'unknown'", [50])],
)
@pytest.mark.parametrize("spelling", ["{}", "{},00 €"])
def test_where_takes_a_stray_word_among_numbers_as_missing_unless_it_names_it(tmp_path, where, expected, spelling):
    lines = [f"2026-01-01 10:00;{row};{'unknown' if row == 50 else spelling.format(row)}" for row in range(100)]
    (tmp_path / "a.csv").write_text("\n".join(["at;id;amount", *lines]))
    assert values({"path": str(tmp_path / "a.csv"), "where": where}, columns=["id"])["id"] == expected


def test_a_locked_table_is_given_up_and_is_worth_a_retry(postgres_url):
    execute(postgres_url, "create table loans (at timestamptz)")
    with sa.create_engine(postgres_url, poolclass=sa.NullPool).begin() as holder:
        holder.exec_driver_sql("lock table loans")
        with pytest.raises(OSError, match="lock"):
            values({"url": postgres_url, "table": "loans", "timeout": "1s"}, days(1))


def test_any_source_that_hangs_is_given_up(tmp_path, monkeypatch):
    silent, other_end = os.pipe()
    monkeypatch.setattr(pq, "read_metadata", lambda file: os.read(silent, 1))
    with pytest.raises(TimeoutError, match="no rows for 1 s"):
        values({"path": str(save(loans(), tmp_path / "a.parquet")), "timeout": "1s"})
    os.close(other_end)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_file_that_ends_too_early_is_worth_a_retry(tmp_path, suffix):
    file = save(loans(), tmp_path / f"a{suffix}")
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(UnfinishedFileError):
        values(file)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "at,email,x\n2026-01-01,a,1\n2026-01-02,Ada Byron,ada@example.com,1\n2026-01-03,b,2\n"),
        ("a.csv", "at,x\n2026-01-01,1\nada@example.com,2\n"),
        ("a.csv", "2026-01-01,Ada Byron,ada@example.com\n2026-01-02,b,c\n"),
        ("a.jsonl", '{"at": "2026-01-01", "who": "Ada Byron", "at": "ada@example.com"}\n'),
    ],
    ids=["a cell too many", "a row that slipped", "no header", "a repeated key"],
)
def test_errors_quote_nobodys_values(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(DriftError) as raised:
        values(tmp_path / name)
    assert "ada" not in str(raised.value).lower().replace("a.csv", "")


@pytest.mark.parametrize("fault", [None, "missing", "damaged", "lost"])
def test_a_signature_is_in_no_error(tmp_path, fault, caplog):
    class Files(SimpleHTTPRequestHandler):
        served = 0

        def do_GET(self):
            Files.served += 1
            self.send_error(500) if fault == "lost" and Files.served > 1 else super().do_GET()

    (tmp_path / "a.csv").write_text("at,x\n2026-01-01,1" + (",2\n" if fault == "damaged" else "\n"))
    signature = "s3cret" + "%2Bsignature"
    with HTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/{'b' if fault == 'missing' else 'a'}.csv?v=1&sig={signature}"
        try:
            said = str(values(url)["x"])
        except Exception as error:
            said = "".join(traceback.format_exception(error))
        server.shutdown()
    assert (said == "[1]", "s3cret" in said + caplog.text) == (fault is None, False)
