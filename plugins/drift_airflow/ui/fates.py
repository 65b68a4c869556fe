"""What only Airflow knows of a monitor: that its file is broken or its DAG gone, and which task failed."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from drift_airflow.folder import INVALID_TAG
from drift_airflow.links import airflow_path
from drift_airflow.operators.step import TAG
from drift_tasks.report.fates import Fate


def fates_of(dag_ids: Mapping[str, str]) -> dict[str, Fate | None]:
    """By monitor, given each one's DAG. One in a sound DAG of someone else's is left out: only its file can tell."""

    def tagged(tag: str) -> set[str]:
        return set(session.scalars(select(DagTag.dag_id).where(DagTag.name == tag)))

    fates: dict[str, Fate | None] = {}
    with create_session() as session:
        query = select(DagModel.dag_id, DagModel.is_stale, DagModel.has_import_errors, DagModel.description)
        dags = {dag.dag_id: dag for dag in session.execute(query.where(DagModel.dag_id.in_(set(dag_ids.values()))))}
        ours, invalid = tagged(TAG), tagged(INVALID_TAG)
    for name, dag in ((name, dags[dag_id]) for name, dag_id in dag_ids.items() if dag_id in dags):
        if dag.is_stale and dag.has_import_errors:
            fates[name] = Fate(
                "broken",
                f"The file of the DAG {dag.dag_id} cannot be imported. Airflow's list of import errors says why.",
            )
        elif dag.is_stale:
            fates[name] = Fate("removed", f"Airflow no longer has the DAG {dag.dag_id}.")
        elif dag.dag_id in ours & invalid:
            fates[name] = Fate("broken", str(dag.description))
        elif dag.dag_id in ours and dag.dag_id == f"drift_{name}":
            fates[name] = None
    return fates


def failure_links(monitor: Any) -> dict[str, str]:
    """The run that broke a monitor, and the log of its first failed task. A run outside Airflow has neither."""
    run = {"dag_id": monitor.dag_id, "run_id": (monitor.failed_run_id or "").rpartition("#")[0]}  # see run_request.py
    with create_session() as session:
        if not session.scalar(select(DagRun.id).filter_by(**run)):
            return {}
        failed = select(TaskInstance.task_id).filter_by(**run, state="failed").order_by(TaskInstance.end_date)
        task_id = session.scalar(failed.limit(1))
    address = f"{airflow_path()}/dags/{quote(run['dag_id'])}/runs/{quote(run['run_id'], safe='')}"
    return {"Open the run": address} | ({"Read its log": f"{address}/tasks/{quote(task_id)}"} if task_id else {})
