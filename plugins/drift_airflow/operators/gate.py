"""The task that guards a batch."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike, fspath
from typing import Any

from drift_airflow.monitors import beside_dag_file
from drift_airflow.operators.base import DriftTask, mask_secrets_in
from drift_airflow.run_request import RunRequest
from drift_tasks.config import Window
from drift_tasks.errors import ConfigError, DataError


class DriftGateOperator(DriftTask):
    """Made by `drift_gate`. A blocked batch fails it at once, with the reasons."""

    template_fields: Sequence[str] = ("path", "where")

    def __init__(self, *, path: Any = None, where: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.monitor.require_pipeline_settings()
        if path is None and where is None:
            raise ConfigError("drift_gate needs path or where")
        self.path = fspath(path) if isinstance(path, PathLike) else path
        self.where = where

    def work(self, context: Any) -> dict[str, Any]:
        from drift_tasks import steps

        path = str(self.path or "")
        if self.path is not None and not path:  # it must not come to mean the whole source
            raise ConfigError("the gate's path is empty")
        if path and "://" not in path:
            path = str(beside_dag_file(path, self.dag.fileloc))
        mask_secrets_in(path)
        now = datetime.now(UTC)
        run = RunRequest(run_id=f"gate-{uuid.uuid4().hex}", span=Window(now, now), notify=False).to_run(
            self.monitor, context
        )
        # The monitor's page belongs to the DAG that scores it, not to each that it guards.
        run = replace(run, dag_id=None)
        verdict = steps.gate(run, steps.batch_source(self.monitor, path, self.where))
        if verdict.reasons:
            raise DataError(str(verdict))
        self.log.info("%s", verdict)
        return {"n_rows": verdict.n_rows, "summary": str(verdict)}
