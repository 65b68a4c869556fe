"""`drift gate`, and what else ends with exit code 3."""

from pathlib import Path

import pandas as pd
import pytest

from tests.support.pipeline import loans, on_days

FRAME = loans(rows_a_day=1000)
BATCH = FRAME[on_days(FRAME, 0)].drop(columns=["at", "repaid", "id"])
MONITOR = """\
name: loans
source: {path: loans.parquet}
timestamp: at
prediction: y_pred
score: y_score
target: repaid
"""
FIXED = "reference: {start: 2026-02-16, end: 2026-03-02}\n"


@pytest.fixture
def gate(drift):
    def gate(batch, code, settings=FIXED, file="batch.parquet"):
        Path("loans.yaml").write_text(MONITOR + settings)
        batch.to_parquet(file) if file.endswith("parquet") else batch.to_csv(file, index=False, sep=";")
        return drift(f"gate loans.yaml {file}", code).stdout

    FRAME.to_parquet("loans.parquet")
    return gate


@pytest.mark.parametrize("file", ["batch.parquet", "batch.csv"])
def test_a_sound_batch_passes_without_times_or_a_full_window_and_only_the_baseline_is_stored(gate, drift, file):
    assert gate(BATCH, 0, file=file).startswith("Passed")
    Path("loans.parquet").unlink()
    assert "a small change would not show" in gate(BATCH[:120], 0, file=file)
    assert "no measurements yet" in drift("history loans").stderr


@pytest.mark.parametrize(
    ("batch", "reason"),
    [
        (BATCH.assign(amount=BATCH.amount * 100), "- amount: "),
        (BATCH[:0], "the batch has no rows"),
        (BATCH.drop(columns="age"), "the batch lacks 'age'"),
        (BATCH.drop(columns="y_score"), "the batch lacks 'y_score'"),
        (BATCH.assign(age="old"), "changed its type"),
        (BATCH.assign(age=None), "age: "),
        (BATCH.assign(y_score=None, y_pred=None), "y_pred: null in 1,000 rows"),
        (BATCH.assign(y_score=BATCH.y_score.mask(BATCH.index == BATCH.index[7])), "y_score: null in 1 row"),
    ],
    ids=["drift", "no rows", "no feature", "no score", "retyped", "null feature", "null scores", "one null score"],
)
@pytest.mark.parametrize("metrics", ["", "metrics: [psi]"])
def test_what_blocks(gate, batch, reason, metrics):
    assert reason in gate(batch, 3, FIXED + metrics)


def test_a_muted_column_does_not_block(gate):
    assert gate(BATCH.assign(amount=BATCH.amount + 200), 0, FIXED + "alerts: {mute: [amount]}")


def test_a_rolling_reference_ends_before_the_batch_if_that_has_times(gate):
    assert gate(FRAME[on_days(FRAME, 3)], 0, "reference: {rolling: 7, by_weekday: true}")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frame: frame[~on_days(frame, 0)],
        lambda frame: frame.drop(columns="age"),
        lambda frame: frame.assign(y_score=frame.y_score.mask(frame.id % 2 == 0)),
    ],
    ids=["no rows", "no column", "null scores"],
)
def test_fail_on_drift_also_fails_on_broken_data(gate, drift, spoil):
    gate(BATCH, 0, FIXED + "alerts: {after: 3}")
    spoil(pd.read_parquet("loans.parquet")).to_parquet("loans.parquet")
    assert "No drift." not in drift("run loans.yaml --end 2026-03-03 --fail-on-drift", 3).stderr
