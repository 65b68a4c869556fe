import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import in_airflow

pytestmark = pytest.mark.airflow

ROOT = Path(__file__).parents[2]
NUMERIC = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "duckdb", "plotly"}


def modules_after(code, airflow):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], env=airflow.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_parsing_the_examples_and_loading_the_plugin_import_no_numeric_library(airflow):
    code = f"""
import pathlib, runpy
from importlib.metadata import entry_points
for file in pathlib.Path({str(ROOT / "dags")!r}).glob("*.py"):
    runpy.run_path(str(file))
[plugin] = entry_points(group="airflow.plugins", name="drift")
plugin.load()
"""
    modules = modules_after(code, airflow)
    assert {"drift_airflow.factory", "drift_airflow.plugin"} <= modules
    assert not modules & (NUMERIC | {"drift_tasks.history.store"})
    assert not (airflow.home / "drift").exists()


def test_drift_tasks_and_the_package_root_import_no_airflow(airflow):
    code = """
import importlib, pkgutil, drift_airflow, drift_tasks
for module in pkgutil.walk_packages(drift_tasks.__path__, "drift_tasks."):
    if "migrations" not in module.name and "__main__" not in module.name:
        importlib.import_module(module.name)
"""
    modules = modules_after(code, airflow)
    assert "drift_tasks.steps.alerting" in modules
    assert "airflow" not in modules


def test_airflow_lists_the_provider(airflow):
    assert "airflow-provider-drift" in airflow.cli("providers", "list", "--output", "json").stdout


def test_airflow_runs_no_file_of_the_plugins_folder_by_itself(call):
    code = f"""
from airflow._shared.module_loading import find_path_from_directory
result = [path for path in find_path_from_directory({str(ROOT / "plugins")!r}, ".airflowignore", "glob")]
"""
    assert call(in_airflow.evaluate, code) == []


def test_bad_files_are_reported_and_take_no_other_dag_down(project):
    project.monitor("monitors/good.yaml")
    project.monitor("monitors/team/nested.yml", schedule="hourly")
    project.monitor("monitors/a copy.yaml", name="good")
    project.monitor("monitors/file.yaml", name="typo", schedule="weekly", featurs=["age"])
    project.monitor("monitors/incomplete.yaml", reference=None)
    project.monitor("monitors/never.yaml", schedule="0 0 30 2 *")
    project.monitor("monitors/asset.yaml", alerts={"asset": "airflow://reserved"})
    project.monitor("monitors/..data/good.yaml")
    (project.folder / "monitors/not yaml.yaml").write_text("name: [unclosed")
    (project.folder / "monitors/team/good.yaml").write_bytes(b"\x80\x81")
    project.dag('drift_dags("monitors", tags=["risk"])')

    dags, errors = project.parse()

    assert errors == []
    assert {dag_id for dag_id, dag in dags.items() if dag.tags == {"drift", "risk"}} == {"drift_good", "drift_nested"}
    reasons = {dag_id: dag.doc for dag_id, dag in dags.items() if "invalid" in dag.tags}
    assert len(reasons) == 7
    assert ("never fires" in reasons["drift_never"], dags["drift_never"].cron) == (True, "0 0 * * *")
    assert "alerts.asset: Asset scheme 'airflow' is reserved" in reasons["drift_asset"]
    assert "Did you mean 'features'?" in reasons["drift_typo"]
    assert dags["drift_typo"].cron == "0 0 * * 1"
    assert "incomplete.yaml: reference is required" in reasons["drift_incomplete"]
    assert "not yaml.yaml, line" in reasons["drift_not_yaml"]
    assert "a copy.yaml: the name 'good' is already used by good.yaml" in reasons["drift_good_invalid"]
    assert "good.yaml is not UTF-8" in reasons["drift_good_2"]


def test_one_name_in_two_folders_is_refused_naming_both(project):
    files = [project.monitor(f"{team}/loans.yaml") for team in "ab"]
    project.dag('drift_dags("a"); drift_dags("b")')
    dags, errors = project.parse()
    assert (errors, dags["drift_loans"].tags) == ([], {"drift"})
    assert all(str(file) in dags["drift_loans_invalid"].doc for file in files)


def test_one_name_in_two_dags_is_refused_when_the_second_runs_and_breaks_nothing(project):
    files = [project.monitor("a/loans.yaml", source={"path": "../loans.parquet"}), project.monitor(features=["age"])]
    project.dag("""
        for name, file in {"first": "a/loans.yaml", "second": "loans.yaml"}.items():
            with DAG(name):
                drift_task_group(file, start="2024-02-05", end="2024-02-06", on_failure_callback=on_failure)
    """)
    assert [project.run(dag_id=name).state for name in ("first", "second")] == ["success", "failed"]
    [(_, message)] = project.notes
    assert all(str(file) in message for file in files)
    assert project.query("select dag_id, failure from drift_monitors") == [("first", None)]


def test_the_dag_of_a_bad_file_fails_once_and_says_why(project):
    project.monitor(featurs=["{{ 7*7 }}"])
    project.dag('drift_dags(".", on_failure_callback=on_failure, default_args=AT_ONCE)')

    run = project.run()

    assert (run.state, run.tries["extract"]) == ("failed", 1)
    assert project.notes == [
        ["failure", "The task extract failed: loans.yaml: unknown key 'featurs'. Did you mean 'features'?"]
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('drift_dag("nowhere.yaml")', "cannot read"),
        ('drift_dags("nowhere")', "there is no folder"),
        ('drift_dags(".", dag_id="one")', "takes no dag_id"),
        ('drift_dag("loans.yaml", fan_out=0)', "fan_out must be a whole number from 1 to 256"),
        ('drift_dag("loans.yaml", on_drift_callback="team@example.com")', "on_drift_callback takes a function"),
        ('drift_dag("loans.yaml", on_failure_callback=[BaseNotifier])', "on_failure_callback takes a function"),
    ],
)
def test_a_wrong_argument_is_refused_when_the_file_is_parsed(project, code, message):
    project.monitor()
    project.dag(code)
    assert message in project.parse()[1][0]
