import re
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from drift_tasks import Monitor
from tests.support.pipeline import loans, on_days


def guessed(drift, arguments):
    return yaml.safe_load(drift(f"init {arguments} -o -").stdout)


def test_the_commands_that_init_prints_find_the_butterflys_drift(drift, shared):
    advice = drift(f"init {shared}/data/butterfly.parquet").stderr
    monitor = Monitor.from_yaml("butterfly.yaml")
    assert (monitor.timestamp, monitor.schedule, monitor.continuous) == ("ordered", "weekly", ["f1", "f2", "f3"])
    assert "'partition' is left out" in advice
    check, run = re.findall(r"^  drift (.*)", advice, re.M)
    assert "is valid" in drift(check).stderr
    assert re.findall(r"2,016\s+(\w+)", drift(run).stdout) == ["ok"] * 5 + ["alert"] * 5


def test_roles_and_types_are_spelled_out(drift):
    loans(rows_a_day=600).assign(region="north").to_csv("Loans 2026.csv", index=False)
    assert guessed(drift, "'Loans 2026.csv' --target repaid") == {
        "name": "Loans_2026",
        "source": {"path": "Loans 2026.csv"},
        "timestamp": "at",
        "timezone": "UTC",
        "schedule": "daily",
        "reference": {"start": "2026-02-16", "end": "2026-02-27"},
        "prediction": "y_pred",
        "score": "y_score",
        "target": "repaid",
        "features": ["amount", "age", "region"],
        "continuous": ["amount", "age"],
        "categorical": ["region"],
        "keys_and_dates": ["id"],
    }


def test_plain_names_are_roles_only_beside_a_prediction(drift):
    frame = loans().rename(columns={"y_score": "score", "repaid": "y"})
    others = {"credit": frame.assign(score=frame.score * 850, x=frame.age), "alone": frame.drop(columns="y_pred")}
    for name, rows in {"model": frame, **others}.items():
        rows.to_parquet(f"{name}.parquet")
        settings = guessed(drift, f"{name}.parquet")
        assert (settings.get("score"), settings.get("target")) == (("score", "y") if name == "model" else (None, None))


def test_a_key_that_only_the_training_set_has_is_not_watched(drift):
    loans().to_parquet("loans.parquet")
    loans().assign(row_key=lambda rows: rows.id.map("k{}".format)).to_parquet("training.parquet")
    assert guessed(drift, "loans.parquet --reference training.parquet")["keys_and_dates"] == ["id"]


def test_a_multiclass_model_with_a_reference_file(drift, shared):
    data = shared / "data"
    settings = guessed(drift, f"{data}/multiclass_analysis.parquet --reference {data}/multiclass_reference.parquet")
    assert settings["score"]["prepaid_card"] == "y_pred_proba_prepaid_card"
    assert (len(settings["score"]), settings["prediction"], settings["target"]) == (3, "y_pred", "y_true")
    assert settings["reference"] == {"source": {"path": f"{data}/multiclass_reference.parquet"}}


def test_the_reference_begins_with_the_first_full_local_day(drift):
    frame = loans()
    frame.assign(at=frame["at"] + timedelta(hours=18)).to_parquet("loans.parquet")
    assert guessed(drift, "loans.parquet")["reference"]["start"] == "2026-02-17"
    assert guessed(drift, "loans.parquet --timezone Asia/Dhaka")["reference"]["start"] == "2026-02-17"
    assert guessed(drift, "loans.parquet --timezone Pacific/Pago_Pago --schedule weekly")["schedule"] == "weekly"


def test_odd_names_survive_and_the_path_starts_at_the_written_file(drift):
    names = {"amount": "no", "age": "a: [b] #c", "region": "010"}
    loans().rename(columns=names).to_parquet("loans.parquet")
    drift("init loans.parquet -o monitors/loans.yaml")
    monitor = Monitor.from_yaml("monitors/loans.yaml")
    assert monitor.features[:3] == list(names.values())
    assert Path(monitor.source.location).samefile("loans.parquet")


def test_an_existing_file_is_kept(drift, monitor):
    before = monitor.read_text()
    assert "--force" in drift("init loans.parquet", code=1).stderr
    assert monitor.read_text() == before
    drift("init loans.parquet --force")
    assert "continuous" in monitor.read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.drop(columns="at"), "", "--timestamp"),
        (lambda frame: frame.head(0), "", "no rows"),
        (lambda frame: frame.assign(at="2026-03-02"), "", "single day"),
        (lambda frame: frame[on_days(frame, 0, 5)].assign(at="01/03/2026"), "", "timestamp.format"),
        (lambda frame: frame, "--target repayed", "Did you mean 'repaid'"),
        (lambda frame: frame, "--timezone Berlin", "not a time zone"),
    ],
)
def test_what_cannot_be_guessed_is_asked_for(drift, change, options, message):
    change(loans()).to_parquet("loans.parquet")
    assert re.search(message, drift(f"init loans.parquet {options}", code=1).stderr)
    assert not Path("loans.yaml").exists()


def test_the_suggested_run_leaves_out_a_last_window_that_is_not_full(drift):
    frame = loans(rows_a_day=600)
    frame[frame["at"] < frame["at"].max() - timedelta(hours=15)].to_parquet("loans.parquet")
    assert "--end 2026-03-09\n" in drift("init loans.parquet").stderr
