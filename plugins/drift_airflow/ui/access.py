"""Which monitors a user may see and act on. Routes reach history only through here."""

import hmac
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.models.dag import DagModel
from fastapi import Depends, HTTPException
from sqlalchemy import URL

from drift_airflow import settings
from drift_airflow.ui.fates import fates_of
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.fates import Fate, fate_of_file


@dataclass(frozen=True)
class Visible:
    user: BaseUser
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

    def may_edit(self, monitor: Any) -> bool:
        dag_id = dag_id_of(monitor)
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(method="PUT", details=details, user=self.user)

    def token(self, monitor: Any) -> str:
        """Another site can make a browser send its login cookie, but can neither read nor work out this."""
        signed = f"drift form {monitor.name} {self.user.get_id()}"
        return hmac.new(conf.get_mandatory_value("api", "secret_key").encode(), signed.encode(), "sha256").hexdigest()

    def is_own_token(self, monitor: Any, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.token(monitor).encode())


def dag_id_of(monitor: Any) -> str:
    """A monitor that has only run outside Airflow belongs to the DAG that `drift_dag` would make for it."""
    return monitor.dag_id or f"drift_{monitor.name}"


def _visible(user: GetUserDep) -> Visible:
    readable = get_auth_manager().get_authorized_dag_ids(user=user)
    history = _history(settings.history_url())
    return Visible(user, history, [monitor for monitor in queries.monitors(history) if dag_id_of(monitor) in readable])


@lru_cache(maxsize=1)
def _history(url: URL) -> History:
    return History(url, create=False)


VisibleDep = Annotated[Visible, Depends(_visible)]
