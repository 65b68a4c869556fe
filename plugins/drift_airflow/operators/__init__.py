"""One thin operator for each step, and two that run after them however they ended."""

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
]
