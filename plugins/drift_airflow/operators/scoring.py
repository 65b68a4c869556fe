"""The steps from the source to stored results. Each does whatever the steps before it have left undone."""

from typing import TYPE_CHECKING, Any

from drift_airflow.operators.step import DriftStepOperator

if TYPE_CHECKING:
    from drift_tasks.steps import Handover, Run


class DriftExtractOperator(DriftStepOperator):
    """Stages the rows of the run's windows, and those of the reference if a baseline has to be fitted."""

    step = "extract"

    def get_openlineage_facets_on_start(self) -> Any:
        from drift_airflow.lineage import inputs_of

        return inputs_of(self.monitor)

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        from drift_tasks import steps

        return steps.extract(run)


class DriftFitOperator(DriftStepOperator):
    """Fits and stores a baseline, unless history has one for these settings."""

    step = "fit_on_reference"

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        from drift_tasks import steps

        return steps.fit_on_reference(run, handover)


class DriftChunkOperator(DriftStepOperator):
    """Cuts the windows into chunks and checks them against the baseline."""

    step = "chunk_and_validate"

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        from drift_tasks import steps

        return steps.chunk_and_validate(run, handover)


class DriftComputeOperator(DriftStepOperator):
    """Scores the chunks and stores the results.

    :param n_shares: the number of tasks that divide the work
    :param share: which of them this is, from 0. The task that has none finishes their work.
    """

    step = "compute_drift"

    def __init__(self, *, n_shares: int = 1, share: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n_shares = n_shares
        self.share = share

    def perform(self, run: "Run", handover: "Handover", context: Any) -> "Handover":
        from drift_tasks import steps

        if self.n_shares == 1:
            return steps.compute_drift(run, handover)
        if self.share is None:
            return steps.store_shares(run, handover, self.n_shares)
        return steps.compute_drift(run, handover, share=(self.share, self.n_shares))
