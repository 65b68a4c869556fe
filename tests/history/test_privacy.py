"""Personal values stay at the source, and the migration takes out those that the first format held."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from drift_tasks import Baseline, Monitor
from drift_tasks.engine.storage import unpack
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.personal import identifies, names_people
from drift_tasks.report.html import write_report
from tests.history.format_1.customers import FILE
from tests.support import browser
from tests.support.customers import MONITOR, PERSONAL, all_text_in, customers, spelled
from tests.support.pipeline import Pipeline
from tests.support.stored_results import day, days

VALUES = "select metric, feature, chunk_index, n_rows, value, upper_threshold, status from drift_measurements"


def pipeline_in(folder, url, frame):
    (folder / "customers.yaml").write_text(MONITOR)
    pipeline = Pipeline(folder, url).write(frame, "customers.parquet")
    pipeline.monitor = Monitor.from_yaml(folder / "customers.yaml")
    return pipeline


def report_of(url, folder):
    with History(url) as history:
        write_report(history, "customers", folder / "report.html")
    page = (folder / "report.html").read_text()
    page = page[page.index("<body") :]
    return page + "".join(map(browser.unpack, pd.Series([page]).str.findall(r"H4sI[\w+/=]{20,}")[0]))


def test_nothing_personal_is_stored_sent_logged_or_shown_but_its_novelty_is_measured(tmp_path, db_url, caplog):
    caplog.set_level("DEBUG", "drift_tasks")
    pipeline = pipeline_in(tmp_path, db_url, customers())
    outcome = pipeline.run(0, span=days(5, 6))
    said = all_text_in(db_url) + str(pipeline.digests()) + caplog.text + str(outcome) + report_of(db_url, tmp_path)
    assert PERSONAL.findall(said) == []
    assert 'new category "west"' in pipeline.digests()[0]["text"]
    unseen = pipeline.frame(metric="unseen_rate", segment="", end=day(6)).set_index("feature").value
    assert list(unseen[["mail_to", "full_name", "phone", "remark"]]) == pytest.approx([1 / 3] * 4)
    assert pipeline.frame().segment.nunique() == 3
    if db_url.startswith("sqlite"):
        assert (tmp_path / "history.db").stat().st_mode & 0o077 == 0


def share_of_known(reference, chunk):
    return chunk.mail_to.isin(reference.mail_to).mean()


def test_metrics_that_keep_rows_keep_nothing_personal():
    frame = customers()
    monitor = Monitor(timestamp="at", metrics=["domain_classifier", share_of_known])
    stored = monitor.fit(frame[frame["at"] < day(5)]).to_bytes()
    assert PERSONAL.findall(spelled(unpack(stored))) == []
    found = Baseline.from_bytes(stored, monitor).score(frame[frame["at"] >= day(5)]).to_frame()
    assert list(found.query("metric == 'share_of_known'").value) == pytest.approx([2 / 3, 1])


def test_a_crowd_of_values_is_hidden_whatever_its_name_and_the_guess_can_be_overruled():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "who": [f"p{one}" for one in random.zipf(1.1, 20_000) % 5000],
            "customer": [f"firm {one}" for one in random.integers(30, size=20_000)],
        }
    )
    frame["kind"] = random.choice(["a", "b"], len(frame))
    assert Monitor().fit(frame).personal == ["who", "customer"]
    assert Monitor(personal={"customer": False, "kind": True}).fit(frame).personal == ["who", "kind"]


@pytest.mark.parametrize(
    "value",
    [
        "a.b+c@example.co.uk",
        "+49 151 12345678",
        "(212) 555-0100",
        "0151/1234567",
        "123-45-6789",
        "4111 1111 1111 1111",
        "DE89 3704 0044 0532 0130 00",
        "192.0.2.7",
        "123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_values_that_identify(value):
    assert identifies(value)


@pytest.mark.parametrize(
    "value", ["JFK", "1.10.2", "10115", "2026-01-01 10:00", "50000-100000", "gmail.com", "model@v2", "+1"]
)
def test_values_that_do_not(value):
    assert not identifies(value)


def test_column_names():
    assert all(map(names_people, ["email", "E-Mail", "billingPhone", "customer_id", "last_name", "ip_address"]))
    assert not any(map(names_people, ["customer_age", "email_domain", "product_name", "zip", "hotel", "user_agent"]))


@pytest.fixture
def first_format(db_url):
    """The URL of a database with the rows of customers.sqlite."""
    if db_url.startswith("sqlite"):
        Path(shutil.copy(FILE, db_url.removeprefix("sqlite:///"))).chmod(0o644)
        return db_url
    written, tables = sa.create_engine(f"sqlite:///file:{FILE}?mode=ro&uri=true", poolclass=sa.NullPool), sa.MetaData()
    tables.reflect(written, only=lambda name, _: name != "drift_schema_version")
    with sa.create_engine(db_url, poolclass=sa.NullPool).begin() as connection, written.connect() as source:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "drift_tasks.history:migrations")
        command.upgrade(config, "0001")
        connection.exec_driver_sql("set timezone = 'UTC'")
        for table in tables.sorted_tables:
            if rows := source.execute(table.select()).mappings().all():
                connection.execute(table.insert(), rows)
        for table in ("drift_chunks", "drift_notices"):
            connection.exec_driver_sql(f"select setval('{table}_id_seq', 100)")
    return db_url


def test_the_migration_cleans_all_keeps_every_measurement_and_scores_on_without_the_reference(first_format, tmp_path):
    def measurements():
        with sa.create_engine(first_format, poolclass=sa.NullPool).connect() as connection:
            return sorted(map(str, connection.exec_driver_sql(VALUES)))

    before = measurements()
    assert len(PERSONAL.findall(all_text_in(first_format))) > 200
    History(first_format).close()
    assert measurements() == before
    assert PERSONAL.findall(all_text_in(first_format) + report_of(first_format, tmp_path)) == []
    if first_format.startswith("sqlite"):
        file = tmp_path / "history.db"
        assert (PERSONAL.findall(file.read_text("latin-1")), file.stat().st_mode & 0o077) == ([], 0)

    frame = customers()
    pipeline = pipeline_in(tmp_path, first_format, frame[frame["at"] >= day(5)])
    stored = pipeline.frame().set_index(["segment", "metric", "feature"]).drop("phone", level="feature")
    pipeline.run(0, span=days(5, 6), catch_up=True)
    again = pipeline.frame(end=day(6)).set_index(["segment", "metric", "feature"]).loc[stored.index]
    pd.testing.assert_frame_equal(again[["value", "status"]], stored[["value", "status"]])
    rates = ["missing_rate", "unseen_rate"]  # whose limits are sharper than they were
    pd.testing.assert_series_equal(*(rows.upper_threshold.drop(rates, level="metric") for rows in (again, stored)))

    assert 'new category "west"' in stored.note["", "unseen_rate", "region"]
    assert (len(pipeline.baselines()), PERSONAL.findall(all_text_in(first_format))) == (1, [])
    with History(first_format) as history:
        assert queries.monitor(history, "customers").failure is None


def test_a_baseline_of_the_first_format_serves_another_budget(first_format, tmp_path):
    frame = customers()
    pipeline = pipeline_in(tmp_path, first_format, frame[frame["at"] >= day(5)])
    before = pipeline.frame(metric="kolmogorov_smirnov", feature="amount").upper_threshold
    pipeline.monitor = pipeline.monitor.model_copy(update={"false_alarm_rate": 0.2})
    pipeline.run(0, span=days(5))
    assert (pipeline.frame(metric="kolmogorov_smirnov", feature="amount").upper_threshold < before).all()
