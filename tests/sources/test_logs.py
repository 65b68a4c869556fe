"""Prediction logs as they are written, and the training sets that go with them."""

import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from drift_tasks import DataError
from tests.support.pipeline import MODEL, Pipeline, assert_same_results, loans, on_days
from tests.support.reading import days, execute, moment, reading, values

LINES = [
    {"at": "2026-01-01T10:00:00Z", "request": {"inputs": {"age": 31, "a/b": 0.5}, "id": "x"}, "vector": [1, 2.5]},
    {"at": "2026-01-01T11:00:00Z", "request": {"inputs": {"age": None}, "id": "y"}, "vector": [None]},
    {"at": "2026-01-01T12:00:00Z", "request": None, "vector": None},
]
KINDS = ["jsonl", "parquet", "duckdb", "postgres"]


def write_log(lines, kind, folder, request):
    file = folder / f"log.{kind}"
    if kind == "jsonl":
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(lines), file)
    elif kind == "duckdb":
        with duckdb.connect(file) as database:
            database.from_arrow(pa.Table.from_pylist(lines)).create("scored")
        return {"url": f"duckdb:///{file}", "table": "scored"}
    else:
        url = request.getfixturevalue("postgres_url")
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            columns = "at timestamptz, request jsonb" + ", vector real[]" * ("vector" in lines[0])
            fill = f"create table scored as select * from json_to_recordset(%s) as t({columns})"
            connection.exec_driver_sql(fill, (json.dumps(lines),))
        return {"url": url, "table": "scored"}
    return {"path": str(file)}


@pytest.mark.parametrize("kind", KINDS)
def test_nested_fields_are_columns_and_arrays_are_lists(tmp_path, request, kind):
    source = write_log(LINES, kind, tmp_path, request)
    assert values(source, days(1)) == {
        "at": [moment(1, hour) for hour in (10, 11, 12)],
        "request.inputs.age": [31, None, None],
        "request.inputs.a/b": [0.5, None, None],
        "request.id": ["x", "y", None],
        "vector": [[1, 2.5], [None], None],
    }
    rows = reading(source, days(1), ["Request.Inputs.Age", "request.inputs.agee"])
    assert rows.to_table().drop_columns("at").to_pydict() == {"Request.Inputs.Age": [31, None, None]}
    assert rows.absent == ["request.inputs.agee"]
    ignoring = values(source, days(1), ignore=["request.inputs"])
    assert "request.id" in ignoring and "request.inputs.age" not in ignoring


@pytest.mark.parametrize("kind", ["jsonl", *(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:])])
def test_a_nested_log_gives_the_history_of_a_flat_table(tmp_path, request, kind):
    frame = loans(-14, 1).sort_values("at")
    lines = [
        {"at": row.at.isoformat(), "request": {"age": row.age, "region": row.region}} for row in frame.itertuples()
    ]
    nested = Pipeline(tmp_path, source=write_log(lines, kind, tmp_path, request), features=None)
    flat = Pipeline(tmp_path, f"sqlite:///{tmp_path}/flat.db", features=None)
    flat.write(frame[["at", "age", "region"]].rename(columns={"age": "request.age", "region": "request.region"}))
    for pipeline in (nested, flat):
        pipeline.run(0)
    assert {"request.age", "request.region"} <= set(nested.frame().feature)
    assert_same_results(nested, flat)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_the_timestamp_and_the_condition_of_a_file_may_be_nested(tmp_path, request, kind):
    lines = [{"meta": {"at": f"2026-01-0{day}", "shop": shop}, "x": day} for day in (1, 2) for shop in "ab"]
    source = write_log(lines, kind, tmp_path, request) | {"where": """"meta.shop" = 'b'"""}
    result = values(source, days(2), ["x"], timestamp="meta.at")
    assert (result["meta.at"], result["x"]) == ([moment(2)], [2])


def test_text_is_taken_for_json_where_the_monitor_names_a_field(tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    execute(url, """create table t (at, body); insert into t values ('2026-01-01', '{"x": 1}'), ('2026-01-01', '{')""")
    assert values({"url": url, "table": "t"}, days(1), ["body.x"])["body.x"] == [1, None]
    assert values({"url": url, "table": "t"}, days(1))["body"] == ['{"x": 1}', "{"]


def test_lists_of_other_lengths_and_types_pass_staging_in_small_batches(tmp_path, staging):
    wide = pa.FixedSizeListArray.from_arrays(pa.array(np.zeros(3000 * 4096, np.float32)), 4096)
    pq.write_table(pa.table({"at": [moment(1)] * 3000, "v": wide}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"at": [moment(1)] * 2, "v": [[0.5], None]}), tmp_path / "2.parquet")
    rows = reading(f"{tmp_path}/*.parquet", days(1))
    assert max(batch.nbytes for batch in rows) <= 32 * 2**20
    staging.write(rows, {"day": days(1)}, in_place=True)
    staged = staging.open("day").column("v")
    assert (len(staged[0]), staged[-2:].to_pylist()) == (4096, [[0.5], None])


@pytest.mark.parametrize("features", [None, ["amount", "age", "region"]])
def test_a_training_set_without_times_serves_as_the_reference(tmp_path, features):
    frame = loans(-14, 3, 1000).drop(columns="id")
    frame.loc[on_days(frame, 2), "amount"] += 10
    reference = {"source": {"path": str(tmp_path / "train.parquet")}}
    pipeline = Pipeline(tmp_path, reference=reference, features=features, **MODEL).write(frame[on_days(frame, 0, 2)])
    pipeline.write(frame[on_days(frame, -14, -1)].drop(columns="at"), "train.parquet")
    for number in range(3):
        pipeline.live(number)
    alerts = pipeline.frame(status="alert")
    assert set(alerts.chunk_start.dt.day) == {4} and "amount" in set(alerts.feature)
    assert set(pipeline.frame(metric="row_count").status) == {"no_data"}
    assert len(pipeline.messages()) == 1
    with pytest.raises(DataError, match="by_weekday"):
        pipeline.like(reference=reference | {"by_weekday": True}).run(0)


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz", "log.db"])
def test_an_emoji_that_was_cut_in_half_costs_only_itself(tmp_path, name):
    texts = ["whole \U0001f600", "cut \ud83d", "\ude00 cut", r"C:\ud83d"]
    lines = [json.dumps({"at": "2026-01-01", "request": {"text": text}}) for text in texts]
    source, mark = tmp_path / name, "\ufffd"
    if name == "log.db":
        source, mark = {"url": f"sqlite:///{source}", "table": "t"}, "?"
        rows = ", ".join(f"('2026-01-01', '{json.dumps({'text': text})}')" for text in texts)
        execute(source["url"], f"create table t (at, request); insert into t values {rows}")
    else:
        with pa.output_stream(source) as file:
            file.write("\n".join(lines).encode())
    found = values(source, columns=["request.text"])["request.text"]
    assert found == [texts[0], f"cut {mark}", f"{mark} cut", texts[3]]
