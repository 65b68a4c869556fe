"""Tasks that run after the steps, however those ended. As teardowns they cannot turn a failed run green."""

import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset
from airflow.sdk.exceptions import AirflowSkipException

from drift_airflow.channels import Callbacks, as_list, callback_channels, configured_channels
from drift_airflow.links import page_url
from drift_airflow.operators.alert import OUTCOME_KEY, DriftAlertOperator
from drift_airflow.operators.base import FAILURE_KEY, DriftTask, Failure
from drift_airflow.run_request import RunRequest, request_run
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.alerts.delivery import Channel

_KILLED = Failure(cause="monitor", message="it ended without an error message, as a task does that is killed")


class _Teardown(DriftTask):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.as_teardown()

    def steps_that_ran(self, context: Any) -> tuple[list[Any], list[dict[str, Any]]]:
        """The tasks upstream that ran, nearest first, and the instances of them that failed.

        The others are left out because they may still hold XComs from before the run was cleared.
        """
        instances = context["ti"].get_task_breadcrumbs(self.dag_id, context["run_id"])
        ran = [instance for instance in instances if instance["state"] in ("success", "failed")]
        ran_ids = {instance["task_id"] for instance in ran}
        tasks = {task.task_id: task for task in self.relatives(upstream=True) if task.task_id in ran_ids}
        return list(tasks.values()), [one for one in ran if one["state"] == "failed" and one["task_id"] in tasks]


class DriftCleanUpOperator(_Teardown):
    """After a failed step, says that the monitor broke and removes the staged data.

    :param on_broken_callback: like `on_drift_callback`, with the reason as `exception` in the context
    """

    is_name_guessed = False
    """Set for a file whose name for its monitor is unknown or taken. No monitor of that name is added to history."""

    def __init__(self, *, on_broken_callback: Callbacks = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.on_broken_callback = as_list(on_broken_callback, "on_failure_callback")

    def work(self, context: Any) -> None:
        tasks, failed = self.steps_that_ran(context)
        if not failed and any(isinstance(task, DriftAlertOperator) for task in tasks):
            return  # the alert step has cleaned up
        dag_run = context["dag_run"]
        found = self.find_run_request(context, tasks)
        try:
            if failed:
                self._report(failed[0], found[0] if found else self._own_request(dag_run), context)
        finally:
            if found:
                from drift_tasks import steps

                with suppress(ConfigError):  # the set-up was refused, as the report says
                    steps.clean_up(found[0].to_run(self.monitor, context))

    def _own_request(self, dag_run: Any) -> RunRequest:
        try:
            return request_run(self.monitor, dag_run, self.task_id)
        except ConfigError:  # its span may be what was wrong
            return request_run(self.monitor, dag_run, self.task_id, end=dag_run.run_after - self.monitor.delay)

    def _report(self, failed: dict[str, Any], request: RunRequest, context: Any) -> None:
        from drift_tasks import steps
        from drift_tasks.alerts.delivery import DeliveryError
        from drift_tasks.history.secrets import scrub

        task_id = failed["task_id"]
        failure = context["ti"].xcom_pull(task_id, key=FAILURE_KEY, map_indexes=failed["map_index"]) or _KILLED
        message = f"The task {task_id} failed: {failure['message']}"
        context = {**context, "exception": RuntimeError(message)}
        callbacks = callback_channels(self.on_broken_callback, "on_failure_callback", context)
        if failure["cause"] == "channel":
            self._send_at_once("An alert could not be sent", message, request, callbacks)
        elif failure["cause"] == "monitor":
            channels = configured_channels(self.monitor.alerts) | (callbacks or self._drift_callbacks(context))
            try:
                run = request.to_run(self.monitor, context)
                steps.report_failure(
                    run, message, channels, page_url(str(self.monitor.name)), must_be_listed=self.is_name_guessed
                )
            except DeliveryError:
                raise
            except Exception as error:  # history, and with it the outbox, may be the very thing that broke
                self.log.warning(
                    "The failure is not recorded in history: %s", scrub(f"{type(error).__name__}: {error}")
                )
                self._send_at_once("The monitor is broken", message, request, channels)

    def _drift_callbacks(self, context: Any) -> dict[str, "Channel"]:
        alerts = (task for task in self.relatives(upstream=True) if isinstance(task, DriftAlertOperator))
        return callback_channels(next((task.on_drift_callback for task in alerts), []), "on_drift_callback", context)

    def _send_at_once(self, title: str, message: str, request: RunRequest, channels: dict[str, "Channel"]) -> None:
        """Send without the outbox. A retry repeats the message on the channels that worked."""
        from drift_tasks.alerts.delivery import DeliveryError
        from drift_tasks.alerts.digest import Digest, Item
        from drift_tasks.history.secrets import scrub

        name, digest_id = str(self.monitor.name), uuid.uuid5(uuid.NAMESPACE_OID, request.run_id + title).hex
        item = Item(
            state="opened", kind="broken", title=title, when=f"run {request.run_id}", lines=message.splitlines()
        )
        digest = Digest(id=digest_id, monitor=name, run_id=request.run_id, period="", items=[item], url=page_url(name))
        problems = []
        for channel, send in channels.items() if request.notify else ():
            try:
                send(digest)
            except Exception as error:
                problems.append(scrub(f"{channel}: {type(error).__name__}: {error}"))
        if problems:
            raise DeliveryError(f"could not report the failure. {'; '.join(problems)}")


class DriftAssetOperator(_Teardown):
    """After the alert step, emits an event of the asset `alerts.asset` if drift began. Otherwise it is skipped."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not self.monitor.alerts.asset:
            raise ConfigError(f"the monitor {self.monitor.name} has no alerts.asset")
        self.outlets = [Asset(self.monitor.alerts.asset), *self.outlets]

    def work(self, context: Any) -> None:
        tasks, _ = self.steps_that_ran(context)
        found = self.find_run_request(context, (task for task in tasks if isinstance(task, DriftAlertOperator)))
        outcome = found and context["ti"].xcom_pull(found[1], key=OUTCOME_KEY)
        if not (found and outcome and outcome["began"]):
            raise AirflowSkipException("No drift began in this run, or the run notifies nobody.")
        request, clear_number = found[0], context["dag_run"].clear_number
        # Only a task that succeeds emits, so a retry has to emit again and a cleared task must not.
        if "asset_state_store" in context:  # from Airflow 3.3 on; clearing discards the task's own state
            emitted = context["asset_state_store"][self.outlets[0]]
            if emitted.get(request.run_id, clear_number) != clear_number:
                raise AirflowSkipException("The event was emitted before this task was cleared.")
            emitted.set(request.run_id, clear_number)
        context["outlet_events"][self.outlets[0]].extra = {
            "monitor": self.monitor.name,
            "start": request.span.start.isoformat(),
            "end": request.span.end.isoformat(),
            "began": outcome["began"],
            "summary": outcome["summary"],
        }
