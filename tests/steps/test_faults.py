"""After a fault and a retry, history is that of a clean run, the alert has arrived, and nothing staged is left."""

import errno
import signal

import pytest

from drift_tasks import DriftError, steps
from drift_tasks.alerts.delivery import DeliveryError
from tests.support.pipeline import (
    STEPS,
    Pipeline,
    before_call,
    loans,
    on_days,
    run_in_step,
    run_until_killed,
    run_with_little_disk,
)

DAYS = (0, 2)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    frame = loans()
    frame.loc[on_days(frame, 1, 2), "amount"] += 20
    pipeline = Pipeline(tmp_path_factory.mktemp("clean")).write(frame)
    pipeline.run(*DAYS)
    assert len(pipeline.messages()) == 1
    return pipeline


def assert_as_if_clean(pipeline, clean):
    assert pipeline.rows().equals(clean.rows())
    assert pipeline.baselines() == clean.baselines()
    assert pipeline.messages() == clean.messages()
    assert pipeline.staged_files() == []


def exit_codes(processes, target, *calls):
    children = [processes.Process(target=target, args=arguments, daemon=True) for arguments in calls]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
    return [child.exitcode for child in children]


@pytest.mark.parametrize(
    ("step", "target", "number"),
    [
        ("extract", "drift_tasks.sources.staging.Staging.put", 2),  # some pieces are staged
        ("fit_on_reference", "drift_tasks.history.bulk.insert", 2),  # inside the transaction
        ("chunk_and_validate", "drift_tasks.sources.staging.Staging.open", 2),
        ("compute_drift", "drift_tasks.history.bulk.insert", 4),  # inside the second window's transaction
        ("alert", "tests.support.pipeline.Pipeline._receive", 1),  # stored, and not sent
    ],
    ids=STEPS,
)
def test_a_process_is_killed(make, clean, processes, db_url, step, target, number):
    pipeline, position = make(db_url=db_url, **clean.settings), STEPS.index(step)
    run = pipeline.plan(*DAYS)
    handover = pipeline.perform(run, STEPS[:position])
    call = (pipeline, DAYS, run.run_id, step, handover, target, number)
    assert exit_codes(processes, run_until_killed, call) == [-signal.SIGKILL]
    pipeline.perform(run, STEPS[position:], handover)
    assert_as_if_clean(pipeline, clean)


def test_postgres_restarts_during_a_write(make, clean, postgres_server, postgres_url):
    def restart():
        postgres_server.stop()
        postgres_server.start()

    pipeline = make(db_url=postgres_url, **clean.settings)
    run = pipeline.plan(*DAYS)
    handover = pipeline.perform(run, STEPS[:3])
    with (
        before_call("drift_tasks.history.bulk.insert", 4, restart),
        pytest.raises(Exception, match="connection") as lost,
    ):
        steps.compute_drift(run, handover)
    assert not isinstance(lost.value, DriftError)
    assert pipeline.frame().chunk_start.nunique() == 1
    pipeline.perform(run, STEPS[3:], handover)
    assert_as_if_clean(pipeline, clean)


def test_the_staging_disk_fills_up(make, clean, processes, postgres_url):
    """A limit on the size of files stands in for the disk: the kernel refuses a write partway through."""
    pipeline = make(db_url=postgres_url, **clean.settings)
    assert exit_codes(processes, run_with_little_disk, (pipeline, DAYS, "run", 50_000)) == [errno.EFBIG]
    assert [file.name for file in pipeline.staged_files()] == ["owner"]
    pipeline.run(*DAYS, run_id="run")
    assert_as_if_clean(pipeline, clean)


def flip_bits(file):
    content = bytearray(file.read_bytes())
    content[::500] = bytes(byte ^ 1 for byte in content[::500])
    file.write_bytes(content)


DAMAGE = {
    "flipped data": ("*.data", flip_bits),
    "half the data": ("*.data", lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])),
    "flipped indexes": ("*-r*", flip_bits),
    "all lost": ("*", lambda file: file.unlink()),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("position", [1, 3], ids=["before fitting", "before scoring"])
def test_damaged_staged_files_are_extracted_again(make, clean, reads, damage, position):
    pipeline = make(**clean.settings)
    run = pipeline.plan(*DAYS)
    handover = pipeline.perform(run, STEPS[:position])
    pattern, spoil = DAMAGE[damage]
    for file in pipeline.staged_files():
        if file.match(pattern):
            spoil(file)
    pipeline.perform(run, STEPS[position:], handover)
    assert len(reads) > 1
    assert_as_if_clean(pipeline, clean)


def test_the_same_windows_twice_at_once_on_a_new_database(make, clean, processes, db_url):
    pipeline = make(db_url=db_url, **clean.settings)
    call = (pipeline, DAYS, processes.Barrier(2))
    assert exit_codes(processes, run_in_step, call, call) == [0, 0]
    assert_as_if_clean(pipeline, clean)


def test_a_message_that_could_not_be_sent_goes_with_the_next_run(make, clean):
    def down(digest):
        raise ConnectionError("the server is down")

    pipeline = make(**clean.settings)
    run = pipeline.plan(*DAYS)
    with pytest.raises(DeliveryError):
        steps.alert(run, pipeline.perform(run, STEPS[:4]), {"inbox": down})
    assert pipeline.staged_files() == []
    pipeline.run(3)
    assert pipeline.messages() == clean.messages()
