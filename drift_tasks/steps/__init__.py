"""The pipeline as plain functions: extract → fit_on_reference → chunk_and_validate → compute_drift → alert.

Every step may be run again. Each works out from history what is left to do, and extracts again what staging has
lost. A `DriftError` needs a person; any other error is worth a retry.
"""

from drift_tasks.steps.alerting import alert, clean_up, report_failure
from drift_tasks.steps.gating import batch_source, gate
from drift_tasks.steps.preparing import chunk_and_validate, extract, fit_on_reference
from drift_tasks.steps.run import Handover, Run
from drift_tasks.steps.scoring import compute_drift, store_shares

__all__ = [
    "Handover",
    "Run",
    "alert",
    "batch_source",
    "chunk_and_validate",
    "clean_up",
    "compute_drift",
    "extract",
    "fit_on_reference",
    "gate",
    "report_failure",
    "store_shares",
]
