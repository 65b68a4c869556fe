"""An Airflow of its own on loopback, for the demo and for tests. Importing this does not import Airflow."""

from drift_airflow.local.stack import LocalAirflow, LocalAirflowError

__all__ = ["LocalAirflow", "LocalAirflowError"]
