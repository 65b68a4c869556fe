"""Drift monitoring in Airflow: `drift_dag("monitors/loans.yaml")` turns a monitor into a DAG."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drift_airflow.factory import drift_dag, drift_gate, drift_task_group
    from drift_airflow.folder import drift_dags
    from drift_airflow.operators.alert import DriftAlertOperator
    from drift_airflow.operators.scoring import (
        DriftChunkOperator,
        DriftComputeOperator,
        DriftExtractOperator,
        DriftFitOperator,
    )
    from drift_airflow.operators.teardown import DriftAssetOperator, DriftCleanUpOperator

__all__ = [
    "DriftAlertOperator",
    "DriftAssetOperator",
    "DriftChunkOperator",
    "DriftCleanUpOperator",
    "DriftComputeOperator",
    "DriftExtractOperator",
    "DriftFitOperator",
    "drift_dag",
    "drift_dags",
    "drift_gate",
    "drift_task_group",
]

_HOMES = {
    "drift_dag": "factory",
    "drift_gate": "factory",
    "drift_task_group": "factory",
    "drift_dags": "folder",
    "DriftAlertOperator": "operators.alert",
    "DriftAssetOperator": "operators.teardown",
    "DriftCleanUpOperator": "operators.teardown",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use: importing Airflow creates its home folder, which the demo must not do.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'operators.scoring')}"), name)
