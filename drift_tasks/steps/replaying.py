"""What people would have been told under other settings. All work is done on a copy of the monitor's history."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from drift_tasks import steps
from drift_tasks.alerts.composing import FEW_ROWS, compose
from drift_tasks.alerts.digest import Digest, State
from drift_tasks.alerts.news import Notice
from drift_tasks.alerts.replaying import News, news_by_window
from drift_tasks.alerts.tracking import stored_chunks
from drift_tasks.config import Monitor, Window
from drift_tasks.config.alerts import Alerts
from drift_tasks.config.periods import gaps, hull
from drift_tasks.config.schedule import local_time, recheck_start
from drift_tasks.history import actions, baselines, copying, incident_ids, queries
from drift_tasks.history.store import History
from drift_tasks.history.windows import StoredWindow
from drift_tasks.steps.plan import jobs_for
from drift_tasks.steps.rejudging import copy_results, with_readings
from drift_tasks.steps.run import Run

_WARM_UP = 60
"""So many windows before the first are judged again too, since incidents and pooled verdicts look back."""


class NewsLine(NamedTuple):
    """One piece of news."""

    period: Window
    state: State
    subject: str


@dataclass(frozen=True)
class Replay:
    digests: list[Digest]
    told: list[NewsLine]
    told_by_history: list[NewsLine] | None
    """What the stored results give under the alert settings of their last run. None if there are none."""
    n_stored: int
    n_judged_again: int
    n_read: int
    """How many windows were taken as they are, judged again from their readings, and scored from the source."""
    n_kept: int
    """Those of the last kind whose rows are gone, so that their stored results had to do."""


def replay(run: Run, history: History | None) -> Replay:
    """The run's own history is an empty one to work in. The other is only read."""
    monitor, name = run.monitor, str(run.monitor.name)
    wanted = [job.window for job in jobs_for(monitor, run.windows)]
    span = hull(wanted) or run.span
    with History(run.history_url) as copy:
        current, judged = _copy(history, copy, monitor, span) if history and history.listed(name) else ([], [])
        lacking = set(wanted).difference(current, judged)
        n_kept = _score(run, copy, history, lacking) if lacking else 0
        news = _news(copy, monitor, monitor.alerts, span)
        digests = _digests(copy, monitor, news)
    return Replay(
        digests,
        _told(news),
        _told_by(history, monitor, span) if history else None,
        n_stored=len(set(current).intersection(wanted)),
        n_judged_again=len(set(judged).intersection(wanted)),
        n_read=len(lacking),
        n_kept=n_kept,
    )


def _copy(history: History, copy: History, monitor: Monitor, span: Window) -> tuple[list[Window], list[Window]]:
    """Returns the windows whose results stand as they are, and those that were judged again."""
    name = str(monitor.name)
    described = {one.id: one.description for one in queries.baselines(history, name)}
    serving = {key for key, description in described.items() if baselines.serves(description, monitor)}

    def is_current(one: StoredWindow) -> bool:
        return (one.fingerprint.settings or described[one.baseline_id]["settings_hash"]) == monitor.settings_hash

    alike = [one for one in history.windows(name) if one.chunking == str(monitor.chunking)]
    sound = [one for one in alike if one.window.end <= span.end and one.baseline_id in serving and not one.is_stale]
    before = [one.window for one in sound if one.window.end <= span.start]
    inside = [one.window for one in alike if span.start < one.window.end <= span.end]
    detailed = [*before[-_WARM_UP:], *inside]
    outdated = {one.window for one in sound if not is_current(one)}
    judged = with_readings(history, monitor, outdated.intersection(detailed))
    copying.copy_chunks(history, copy, monitor, {*before, *inside})
    copy_results(history, copy, monitor, set(detailed), judged)
    return [one.window for one in sound if one.window not in outdated], list(judged)


def _score(run: Run, copy: History, history: History | None, lacking: set[Window]) -> int:
    """From the source. Returns how many stored windows were kept, since their rows are gone."""
    if history:
        copying.copy_baselines(history, copy, str(run.monitor.name))
    n_kept = 0
    for span in gaps(sorted(set(run.windows) - lacking, key=lambda window: window.start), hull(lacking) or run.span):
        part = replace(run, span=span)
        handover = steps.chunk_and_validate(part, steps.fit_on_reference(part, steps.extract(part)))
        n_kept += steps.compute_drift(part, handover)["kept"]
    return n_kept


def _news(history: History, monitor: Monitor, settings: Alerts, span: Window) -> list[News]:
    name = str(monitor.name)
    with history.reading() as connection:
        chunks = [chunk for chunk in stored_chunks(connection, name) if chunk.window_end <= span.end]
        done, issued = actions.in_force(connection, name), incident_ids.issued(connection, name)
    recheck = span.end - recheck_start(monitor, span.end)
    found = news_by_window(name, chunks, settings, recheck, done, issued.values())
    return [news for news in found if news.window_end > span.start]


def _digests(copy: History, monitor: Monitor, news: list[News]) -> list[Digest]:
    digests: list[Digest] = []
    warnings: list[Notice] = []
    with copy.reading() as connection:
        for one in news:
            run_id, told = f"replay of {local_time(one.own[0].window_start, monitor.zone)}", one.told + warnings
            digests.append(compose(connection, monitor, one.changes, one.incidents, one.own, told, run_id=run_id))
            warnings += [Notice(0, FEW_ROWS, one.window_end, 1, True, None)] if digests[-1].has_few_rows else []
    return digests


def _told_by(history: History, monitor: Monitor, span: Window) -> list[NewsLine] | None:
    if not history.windows(str(monitor.name), span):
        return None
    rules = history.listed(str(monitor.name)).alerts
    return _told(_news(history, monitor, monitor.alerts.model_copy(update=rules), span))


def _told(news: list[News]) -> list[NewsLine]:
    return [
        NewsLine(Window(one.own[0].window_start, one.window_end), change.state, change.subject)
        for one in news
        for change in one.changes
    ]
