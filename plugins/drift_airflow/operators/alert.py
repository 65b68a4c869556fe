"""The step that tells people."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk.observability.stats import Stats

from drift_airflow.channels import Callbacks, as_list, callback_channels, check_configured_channels, configured_channels
from drift_airflow.links import page_url
from drift_airflow.operators.step import DriftStepOperator
from drift_tasks.errors import DataError

if TYPE_CHECKING:
    from drift_tasks.steps import Handover, Run

OUTCOME_KEY = "drift_outcome"


class DriftAlertOperator(DriftStepOperator):
    """Sends the run's digest and whatever earlier runs could not send. With `fail_on_drift` it is also a gate.

    :param on_drift_callback: a function, a notifier or a list. Each gets the context, with the digest as `drift`.
    """

    step = "alert"
    _run: "Run | None" = None

    def __init__(self, *, on_drift_callback: Callbacks = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.on_drift_callback = as_list(on_drift_callback, "on_drift_callback")

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        from drift_tasks import steps
        from drift_tasks.alerts.delivery import DeliveryError

        alerts = self.monitor.alerts
        channels = configured_channels(alerts) | callback_channels(self.on_drift_callback, "on_drift_callback", context)
        undelivered = None
        try:
            outcome = steps.alert(run, handover, channels, page_url(str(self.monitor.name)))
        except DeliveryError as error:
            undelivered, outcome = error, steps.alert(replace(run, notify=False), handover, {})
        # Pushed before any failure, so that neither a channel nor the gate holds up the asset event.
        context["ti"].xcom_push(OUTCOME_KEY, outcome)
        self._run = run
        if not run.notify:
            return outcome
        for finding in ("drifting", "faults", "began"):
            name, tags = self.stat(finding)
            Stats.gauge(name, len(outcome[finding]), tags=tags)
        with self.blaming("channel"):
            check_configured_channels(alerts)
            if undelivered:
                raise undelivered
        with self.blaming("request"):
            if alerts.fail_on_drift and outcome["blocks"]:
                raise DataError(f"{outcome['summary']} The task fails because alerts.fail_on_drift is set.")
        return outcome

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from drift_airflow.lineage import quality_of

        return self._run and quality_of(self._run)
