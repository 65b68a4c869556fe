"""What Airflow's `apache_airflow_provider` entry point reports."""

from typing import Any


def _option(description: str, default: str = "", kind: str = "string") -> dict[str, Any]:
    return {"description": description, "version_added": None, "type": kind, "example": None, "default": default}


def provider_info() -> dict[str, Any]:
    options = {
        "folder": _option("Holds the SQLite history and the staging folder. Empty means drift/ in Airflow's home."),
        "staging_url": _option("The folder or object store URL through which tasks pass data to each other."),
        "staging_conn_id": _option("The connection of that object store."),
        "shared_disk": _option("Whether all workers and the API server see the same local files.", "False", "boolean"),
    }
    return {
        "package-name": "airflow-provider-drift",
        "name": "Drift",
        "description": "Data and model drift monitoring: one YAML file becomes a DAG.",
        "config": {"drift": {"description": "Drift monitoring.", "options": options}},
    }
