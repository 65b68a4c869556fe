"""What all of a monitor's tasks share: finding each other, and telling a final failure from one worth a retry."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, TypedDict

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.log import mask_secret, redact

from drift_airflow.links import MonitorLink
from drift_airflow.monitors import MonitorLike, load_monitor
from drift_airflow.run_request import RunRequest
from drift_tasks.config import Monitor
from drift_tasks.errors import DriftError

REQUEST_KEY = "drift_run"
FAILURE_KEY = "drift_failure"

Cause = Literal["monitor", "channel", "request"]
"""Why a task failed: the monitor broke, a channel did, or it was asked for (the gate, a manual run's wrong span)."""


class Failure(TypedDict):
    cause: Cause
    message: str


class DriftTask(BaseOperator):
    """A task of one monitor, given as a `Monitor` or as the path of its YAML file."""

    operator_extra_links = (MonitorLink(),)
    shallow_copy_attrs: Sequence[str] = ("monitor", "on_drift_callback", "on_broken_callback")
    ui_color = "#dcebf7"
    cause: Cause = "monitor"
    """What a failure at this point of the task would mean."""

    def __init__(
        self,
        *,
        monitor: MonitorLike,
        retries: int | None = 3,
        retry_delay: timedelta | float = timedelta(minutes=2),
        **kwargs: Any,
    ) -> None:
        super().__init__(retries=retries, retry_delay=retry_delay, **kwargs)
        self.monitor = load_monitor(monitor, self.dag.fileloc if self.has_dag() else None)

    def work(self, context: Any) -> Any:
        raise NotImplementedError

    def execute(self, context: Any) -> Any:
        for source in filter(None, self.monitor.sources):
            mask_secrets_in(source.url.get_secret_value() if source.url else source.path or "")
        try:
            return self.work(context)
        except DriftError as error:
            self._record_failure(context, str(error))
            raise AirflowFailException(str(error)) from None
        except Exception as error:
            self._record_failure(context, f"{type(error).__name__}: {error}")
            raise

    @contextmanager
    def blaming(self, cause: Cause) -> Iterator[None]:
        """Say what it means if the block raises."""
        self.cause = cause
        yield
        self.cause = "monitor"

    def relatives(self, *, upstream: bool) -> list[Any]:
        """This monitor's other tasks on one side, nearest first."""
        found: dict[str, Any] = {}
        ring: list[Any] = [self]
        while ring:
            neighbours = (other for task in ring for other in task.get_direct_relatives(upstream))
            new = {task.task_id: task for task in neighbours if task.task_id not in found}
            found.update(sorted(new.items()))
            ring = list(new.values())
        return [task for task in found.values() if _monitor_name(task) == self.monitor.name]

    def find_run_request(self, context: Any, tasks: Iterable[Any]) -> tuple[RunRequest, str] | None:
        """The first run request that one of the tasks holds, and that task's id. Mapped tasks are passed over."""
        for task in tasks:
            if isinstance(task, DriftTask) and (stored := context["ti"].xcom_pull(task.task_id, key=REQUEST_KEY)):
                return RunRequest.model_validate(stored), task.task_id
        return None

    def _record_failure(self, context: Any, message: str) -> None:
        from drift_tasks.history.secrets import scrub

        context["ti"].xcom_push(FAILURE_KEY, Failure(cause=self.cause, message=scrub(str(redact(message)))))


def _monitor_name(task: Any) -> str | None:
    monitor = getattr(task, "partial_kwargs", vars(task)).get("monitor")
    return monitor.name if isinstance(monitor, Monitor) else None


def mask_secrets_in(url: str) -> None:
    """Airflow masks the passwords of its connections, but does not know those in a monitor's URLs."""
    if "://" in url:
        from drift_tasks.sources.stores import secrets_in

        for secret in secrets_in(url):
            mask_secret(secret)
