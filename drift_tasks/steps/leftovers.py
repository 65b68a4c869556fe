"""Removes what killed runs have staged. That is safe even by mistake, since a step extracts again what it misses."""

import json
import logging
import re
import time

from drift_tasks.sources.staging import Staging
from drift_tasks.steps.run import Run

log = logging.getLogger(__name__)

_OWNER = "owner"
_LONGEST_RUN_SECONDS = 2 * 86_400
_OTHER_MONITORS_FOLDERS = 5  # each costs a question to the scheduler


def note_owner(run: Run, staging: Staging) -> None:
    if not staging.has(_OWNER):
        staging.put(_OWNER, json.dumps([run.owner, time.time()]).encode())


def remove_leftovers(run: Run, staging: Staging) -> None:
    """Of this monitor's runs, and of a few others, since a monitor that is removed runs no more."""
    folders = [folder for folder in staging.siblings() if re.fullmatch(r".+-[0-9a-f]{16}", folder.name)]
    own = [folder for folder in folders if folder.name[:-17] == run.monitor.name]
    others = [folder for folder in folders if folder not in own][:_OTHER_MONITORS_FOLDERS]
    for folder in own + others:
        if note := folder.note(_OWNER):
            owner, begun = json.loads(note)
            is_left = time.time() - begun > _LONGEST_RUN_SECONDS or run.has_ended(owner)
        else:
            is_left = folder in own
        if is_left:
            log.info("Removing %s, which an earlier run has left in staging.", folder.name)
            folder.remove()
