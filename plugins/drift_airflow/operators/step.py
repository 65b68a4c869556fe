"""The base of the five operators: it finds the run that a step belongs to."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk.observability.stats import Stats
from pydantic import ValidationError

from drift_airflow import settings
from drift_airflow.operators.base import REQUEST_KEY, DriftTask
from drift_airflow.run_request import Moment, RunRequest, is_manual, last_end, request_run
from drift_tasks.config.base import problems_in
from drift_tasks.config.schedule import describe
from drift_tasks.errors import ConfigError, suggestion

if TYPE_CHECKING:
    from drift_tasks.steps import Handover, Run

TAG = "drift"
"""Marks the DAGs that hold nothing but a monitor."""

Flag = bool | str | None


class DriftStepOperator(DriftTask):
    """Runs one step. It joins the run of the monitor's nearest step upstream, unless it has a span of its own.

    :param start: the start of the span to score; default: that of the data interval
    :param end: the end of the span, which is excluded
    :param refit: fit a new baseline
    :param resume: skip the windows that other runs have stored with the same baseline
    :param replace: also replace results whose rows the source has dropped, or that were cut another way
    :param notify: send alerts, gate and emit the asset event; default: yes, unless the run is a backfill
    """

    template_fields: Sequence[str] = ("start", "end", "refit", "resume", "replace", "notify")
    step = "step"
    """Its name in Airflow's metrics."""

    def __init__(
        self,
        *,
        start: Moment = None,
        end: Moment = None,
        refit: Flag = None,
        resume: Flag = None,
        replace: Flag = None,
        notify: Flag = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.monitor.require_pipeline_settings()
        self.start = start
        self.end = end
        self.refit = refit
        self.resume = resume
        self.replace = replace
        self.notify = notify

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        raise NotImplementedError

    def work(self, context: Any) -> "Handover":
        with self.blaming("request" if is_manual(context["dag_run"]) else "monitor"):
            request, previous_task = self._find_request(context)
        if previous_task is None:
            request = request.model_copy(update={"history_file": settings.file_id(settings.history_url())})
        context["ti"].xcom_push(REQUEST_KEY, request.model_dump(mode="json"))
        run = request.to_run(self.monitor, context)
        quiet = "" if run.notify else ". It notifies nobody"
        self.log.info("The run of %s covers %s%s.", self.monitor.name, describe(run.span, self.monitor.zone), quiet)

        from drift_tasks import steps

        started = time.monotonic()
        try:
            return self.perform(run, (previous_task and context["ti"].xcom_pull(previous_task)) or {}, context)
        finally:
            name, tags = self.stat(f"{self.step}.duration")
            Stats.timing(name, timedelta(seconds=time.monotonic() - started), tags=tags)
            own_mapped_run = previous_task is None and context["ti"].map_index >= 0  # no later task can join it
            if own_mapped_run or not self.relatives(upstream=False):
                steps.clean_up(run)

    def stat(self, name: str) -> tuple[str, dict[str, str]]:
        """A metric's name and tags. The monitor is in both, since plain StatsD drops tags."""
        monitor = str(self.monitor.name)
        return f"drift.{monitor.replace('.', '_')}.{name}", {"monitor": monitor}

    def _find_request(self, context: Any) -> tuple[RunRequest, str | None]:
        _refuse_misspelt_params(context)
        start, end = _given(self.start), _given(self.end)
        joined = None if start or end else self.find_run_request(context, self.relatives(upstream=True))
        ends_at = last_end(self.monitor, context["dag"])
        request, task_id = joined or (
            request_run(self.monitor, context["dag_run"], self.task_id, start, end, ends_at),
            None,
        )
        flags = {name: _given(getattr(self, name)) for name in ("refit", "resume", "replace", "notify")}
        try:
            return RunRequest(
                **dict(request) | {name: flag for name, flag in flags.items() if flag is not None}
            ), task_id
        except ValidationError as error:
            raise ConfigError(*problems_in(error)) from None


def _refuse_misspelt_params(context: Any) -> None:
    """Airflow accepts any key in a run's conf, so `start_date` would quietly score yesterday."""
    dag, dag_run = context["dag"], context["dag_run"]
    if is_manual(dag_run) and TAG in dag.tags:
        hints = {key: suggestion(key, dag.params) for key in dag_run.conf or {} if key not in dag.params}
        if problems := [f"the DAG has no param {key!r}.{hint}" for key, hint in hints.items() if hint]:
            raise ConfigError(*problems)


def _given(value: Any) -> Any:
    """None for what a template makes of a param that is not set."""
    return None if value in ("", "None") else value
