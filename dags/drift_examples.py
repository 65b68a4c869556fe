"""
An example monitor on data from the past, which `drift-airflow examples` writes.

Triggered as it is, it scores its last window. To see the drift, trigger it with these parameters:

- butterfly: `start` 2020-03-16, `end` 2020-05-25
- flights: `start` 2013-02-05, `end` 2013-02-16
"""

from datetime import datetime
from pathlib import Path

from drift_airflow import drift_dag

# Without end_date, unpausing one of these Airflow DAGs would score yesterday and find no rows.
drift_dag("examples/butterfly.yaml", start_date=datetime(2020, 3, 16), end_date=datetime(2020, 5, 18), doc_md=__doc__)
if (Path(__file__).parent / "examples/flights.yaml").exists():  # it needs the demo extra
    drift_dag("examples/flights.yaml", start_date=datetime(2013, 2, 5), end_date=datetime(2013, 12, 31), doc_md=__doc__)
