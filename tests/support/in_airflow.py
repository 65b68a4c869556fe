"""Functions for a process that has Airflow's environment, so that the tests' own process never imports Airflow."""

import os
from types import SimpleNamespace
from unittest.mock import patch


def enter(env):
    os.environ.clear()
    os.environ.update(env)


def evaluate(code):
    """Run the code, and return what it calls `result`."""
    names = {}
    exec(code, names)
    return names["result"]


def parse(file):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(file)
    dags = {
        dag_id: SimpleNamespace(tags=set(dag.tags), doc=dag.doc_md, cron=getattr(dag.timetable, "expression", None))
        for dag_id, dag in bag.dags.items()
    }
    return dags, list(bag.import_errors.values())


def run_dag(file, dag_id, env, options):
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session

    with patch.dict(os.environ, env):
        bag = DagBag(file)
        assert not bag.import_errors, bag.import_errors
        run = bag.dags[dag_id].test(**options)
    with create_session() as session:
        tasks = run.get_task_instances(session=session)
        events = session.query(AssetEvent).filter_by(source_dag_id=dag_id, source_run_id=run.run_id)
        return SimpleNamespace(
            state=str(run.state),
            states={task.task_id: task.state for task in tasks},
            tries={task.task_id: task.try_number for task in tasks},
            n_tasks=len(tasks),
            events=[event.extra for event in events],
        )
