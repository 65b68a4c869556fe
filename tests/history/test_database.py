import multiprocessing
import random
import traceback

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from drift_airflow.local.processes import free_port
from drift_tasks.errors import ConfigError
from drift_tasks.history import queries, tables
from drift_tasks.history.database import SCHEMA_VERSION, VERSION_TABLE
from drift_tasks.history.secrets import scrub
from drift_tasks.history.store import History
from tests.support.stored_results import days, monitor_with, row, store


def execute(url, *statements):
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    engine.dispose()


def test_migrations_give_the_tables_that_the_code_expects(history):
    with history.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        differing = {index.name for _, index in compare_metadata(context, tables.metadata)}
        without_segment = {"drift_results_by_chunk", "drift_reference_results_by_feature"}
        assert differing == (set() if connection.engine.name == "sqlite" else without_segment)
        assert context.get_current_revision() == SCHEMA_VERSION


def test_a_segment_with_a_very_long_name_is_stored(history):
    segment = f"note={random.Random(0).randbytes(5_000).hex()}"
    store(history, days(1), [row(segment=segment)])
    assert queries.measurements(history, "loans", segment=segment).num_rows == 1


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_first_runs_that_race_migrate_once(db_url):
    processes = multiprocessing.get_context("fork")
    start = processes.Barrier(5)

    def first_run(number):
        start.wait()
        with History(db_url) as history:
            history.register(monitor_with(f"m{number}"))

    runs = [processes.Process(target=first_run, args=(number,)) for number in range(5)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert [run.exitcode for run in runs] == [0] * 5
    with History(db_url) as history:
        assert len(queries.monitors(history)) == 5


def test_another_programs_migrations_are_left_alone(db_url):
    execute(db_url, "create table alembic_version (version_num text)", "insert into alembic_version values ('theirs')")
    with History(db_url) as history, history.reading() as connection:
        assert connection.exec_driver_sql("select * from alembic_version").all() == [("theirs",)]


def test_a_newer_schema_is_refused(history, db_url):
    execute(db_url, f"update {VERSION_TABLE} set version_num = '9999'")
    with pytest.raises(ConfigError, match="newer release"):
        History(db_url)


def test_a_reader_creates_nothing(db_url, tmp_path):
    with pytest.raises(ConfigError, match="there is no history"):
        History(db_url, create=False)
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    file = tmp_path / "loans.csv"
    file.write_text("a,b\n" * 100)
    with pytest.raises(ConfigError, match=r"loans\.csv: file is not a database"):
        History(f"sqlite:///{file}")
    assert file.read_text() == "a,b\n" * 100


def test_the_documented_rights_are_enough(postgres_url):
    url = sa.make_url(postgres_url)
    user = f"user_{url.database}"
    execute(url, f"create role {user} login password 'theirs'", "revoke create on schema public from public")
    theirs = url.set(username=user, password="theirs")
    with pytest.raises(ConfigError, match="permission denied for schema public"):
        History(theirs)
    execute(url, f"create schema drift authorization {user}", f"alter role {user} set search_path = drift")
    with History(theirs) as history:
        store(history, days(1), [row()])
    execute(url, "select 1 / count(*) from drift.drift_measurements")


@pytest.mark.parametrize(
    ("address", "error", "message"),
    [
        ("postgresql://drift:hunter2@127.0.0.1:{port}/postgres", ConfigError, "authentication failed"),
        ("postgres://drift:hunter2@127.0.0.1:{closed}/postgres", sa.exc.OperationalError, "refused"),
        ("postgresql://drift@127.0.0.1:{port}/postgres?password=hunter2", ConfigError, "authentication failed"),
        ("postgresql://drift:a@hunter2/b@127.0.0.1:{port}/postgres", ConfigError, "%40"),
        ("postgresql://drift:hunter2/postgres", ConfigError, "cannot be read"),
        ("host=127.0.0.1 password=hunter2", ConfigError, "cannot be read"),
        ("mysql://drift:hunter2@127.0.0.1/drift", ConfigError, "Postgres or SQLite"),
        ("sqlite://", ConfigError, "needs a file"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(postgres_server, caplog, address, error, message):
    with pytest.raises(error, match=message) as caught:
        History(address.format(port=postgres_server.port, closed=free_port()))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize(
    "message",
    [
        "cannot reach postgresql://me:hunter2@db/loans",
        "cannot reach postgresql://me:a@b/hunter2@db/loans",
        "404 for https://hooks.example/services/T0/B0/hunter2",
        "Max retries exceeded with url: /services/hunter2 (Caused by a timeout)",
        "host=db password='a hunter2' user=me",
        "{'api_key': 'hunter2'}",
        "Authorization: Bearer hunter2hunter2",
    ],
)
def test_stored_errors_hold_no_secret(message):
    assert "hunter2" not in scrub(message)
    assert scrub(message)[:7] == message[:7]
