"""Trains a candidate model when drift begins in the flights. `alerts.asset` in examples/flights.yaml starts it."""

from datetime import datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, get_current_context, task

DRIFT = Asset("flights_drift")
DATA = Path(__file__).parents[1] / "data" / "flights"


@task
def retrain() -> dict[str, Any]:
    from drift_airflow.examples import flights

    finding = get_current_context()["triggering_asset_events"][DRIFT][-1].extra
    print(finding["summary"])
    return flights.retrain(DATA, datetime.fromisoformat(str(finding["end"])))


with DAG("retrain_flights", schedule=DRIFT, doc_md=__doc__):
    retrain()
