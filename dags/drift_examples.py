"""Two monitors as Airflow DAGs. `drift-airflow examples` writes their data."""

from datetime import datetime

from drift_airflow import drift_dag

# The data ends years ago. Without end_date, unpausing a DAG would score yesterday and find no rows.
drift_dag("monitors/butterfly.yaml", start_date=datetime(2020, 3, 16), end_date=datetime(2020, 5, 18))
drift_dag("monitors/flights.yaml", start_date=datetime(2013, 2, 5), end_date=datetime(2014, 1, 1))
