"""Who is told what: incidents, digests and their delivery."""

from drift_tasks.alerts.digest import Digest

__all__ = ["Digest"]
