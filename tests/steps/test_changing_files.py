"""Rows that were left in their file may be others by the next step. A window is never scored on a mix."""

import pyarrow.parquet as pq
import pytest

from drift_tasks import steps
from drift_tasks.errors import DataError
from drift_tasks.sources.files import parquet
from tests.support.pipeline import MODEL, STEPS, loans, on_days

FRAME = loans(last=1)
REFERENCE, DAY = FRAME[~on_days(FRAME, 0)], FRAME[on_days(FRAME, 0)]
CORRECTED = DAY[::-1].iloc[30:].assign(amount=lambda frame: frame.amount + 5)


@pytest.fixture(autouse=True)
def every_row_group_is_large(monkeypatch):
    monkeypatch.setattr(parquet, "_IN_PLACE_ROWS", 0)
    monkeypatch.setattr(parquet, "_IN_PLACE_ROWS_A_COLUMN", 0)


@pytest.fixture
def pipelines(make):
    """Two on the same files, with a history each."""
    first = make(REFERENCE, labels_frame=FRAME[["id", "repaid"]], labels={"key": "id"}, **MODEL)
    first = first.like(source={"path": str(first.folder / "loans*.parquet")}).write(DAY, "loans today.parquet")
    return first, make(**first.settings)


def test_files_that_stay_the_same_give_the_rows_of_copies(pipelines, reads, monkeypatch):
    pipeline, copying = pipelines
    pipeline.run(0)
    assert len(reads) == 1
    monkeypatch.setattr(parquet, "_IN_PLACE_ROWS", 10**9)
    copying.run(0)
    assert pipeline.rows().equals(copying.rows())


@pytest.mark.parametrize("position", [1, 3], ids=["before fitting", "before scoring"])
def test_a_corrected_file_is_scored_with_its_own_labels(pipelines, position):
    pipeline, later = pipelines
    run = pipeline.plan(0)
    handover = pipeline.perform(run, STEPS[:position])
    pipeline.write(CORRECTED, "loans today.parquet").perform(run, STEPS[position:], handover)
    later.run(0)
    assert pipeline.rows().equals(later.rows())
    assert pipeline.staged_files() == []


@pytest.mark.parametrize("computed_after", [[1], []], ids=["between shares", "before a lost share"])
def test_shares_are_all_of_the_same_rows(pipelines, computed_after):
    pipeline, later = pipelines
    run = pipeline.plan(0)
    handover = pipeline.perform(run, STEPS[:3])
    steps.compute_drift(run, handover, share=(0, 2))
    pipeline.write(CORRECTED, "loans today.parquet")
    for index in computed_after:
        steps.compute_drift(run, handover, share=(index, 2))
    steps.store_shares(run, handover, 2)
    later.run(0)
    assert pipeline.rows().equals(later.rows())


def test_a_damaged_page_is_named_as_bad_data(pipelines):
    pipeline, _ = pipelines
    file = pipeline.folder / "loans today.parquet"
    amount = pq.read_metadata(file).row_group(0).column(list(DAY).index("amount"))
    with file.open("r+b") as content:
        content.seek(amount.data_page_offset)
        content.write(b"\xff" * 20)
    with pytest.raises(DataError, match=r"loans today\.parquet cannot be read as parquet"):
        pipeline.run(0)
    assert len(pipeline.rows()) == 0
