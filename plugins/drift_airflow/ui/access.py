"""Which monitors a user may see. Routes reach history only through here."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import Depends, HTTPException
from sqlalchemy import URL

from drift_airflow import settings
from drift_airflow.ui.fates import fates_of
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.fates import Fate, fate_of_file


@dataclass(frozen=True)
class Visible:
    history: History
    monitors: list[Any]
    """Rows of `queries.monitors`."""

    def fates(self, monitors: list[Any]) -> dict[str, Fate | None]:
        """A file that can be read from here names the line that is wrong, which an import error may not."""
        fates = fates_of({monitor.name: monitor.dag_id for monitor in monitors if monitor.dag_id})
        for monitor in monitors:
            if (fate := fates.get(monitor.name)) and fate.kind == "broken":
                fates[monitor.name] = fate_of_file(monitor) or fate
        return fates

    def monitor(self, name: str) -> Any:
        """One answer for a monitor that is missing and for one that is forbidden, so that neither gives itself away."""
        for monitor in self.monitors:
            if monitor.name == name:
                return monitor
        raise HTTPException(404, "No monitor of this name has run, or you may not read its DAG.")


def dag_id_of(monitor: Any) -> str:
    """A monitor that has only run outside Airflow belongs to the DAG that `drift_dag` would make for it."""
    return monitor.dag_id or f"drift_{monitor.name}"


def _visible(user: GetUserDep) -> Visible:
    readable = get_auth_manager().get_authorized_dag_ids(user=user)
    history = _history(settings.history_url())
    return Visible(history, [monitor for monitor in queries.monitors(history) if dag_id_of(monitor) in readable])


@lru_cache(maxsize=1)
def _history(url: URL) -> History:
    return History(url, create=False)


VisibleDep = Annotated[Visible, Depends(_visible)]
