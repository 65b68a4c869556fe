"""The standalone report: a monitor's pages in one file that needs no server and no network."""

import base64
import hashlib
import math
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

from drift_tasks.errors import ConfigError, suggestion
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report import downloads
from drift_tasks.report.incidents import incidents_in
from drift_tasks.report.markup import ASSETS, POLICY, pack, render
from drift_tasks.report.pages import MonitorPages
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.timeline import columns_worst_first, is_performance, moment_text
from drift_tasks.report.view import FEATURES_ON_A_PAGE, MOST_CHUNKS, View

_MOST_FEATURE_PAGES = 260
_PAGES_KEPT_FOR_SEGMENTS = 60
_MOST_INCIDENT_PAGES = 30


def write_report(
    history: History,
    name: str,
    output: str | PathLike[str],
    start: datetime | None = None,
    end: datetime | None = None,
    segment: str | None = None,
) -> None:
    """Write the chunks that reach into [start, end): of all rows and of each segment, or of one segment alone."""
    now = datetime.now(UTC)
    selection = Selection(history, queries.monitor(history, name), start, end, MOST_CHUNKS)
    if segment and segment not in selection.tallies:
        raise ConfigError(f"{name} has no segment {segment!r} in these dates.{suggestion(segment, selection.tallies)}")
    features = _features(selection, segment)
    for one, names in features.items() if selection.chunks else ():
        selection.read_ahead(one, names)
    addresses = {view: f"#{view.query}" for view in _views(selection, features)}
    pages = MonitorPages(selection, Site(now, addresses.get))
    scripts = [ASSETS[file].read_text(encoding="utf-8") for file in ("plotly.js", "drift.js")]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    document = render(
        "report.html",
        title=name,
        policy=f"{POLICY}; script-src " + " ".join(f"'sha256-{digest}'" for digest in hashes),
        style=ASSETS["drift.css"].read_text(encoding="utf-8"),
        plotly=pack(scripts[:1]),
        script=scripts[1],
        views={view.query: pages.render(view) for view in addresses},
        csv_header=pack([downloads.HEADER]),
        csv={one: _csv(selection, one, names) for one, names in features.items() if selection.chunks},
        written=f"{moment_text(now, selection.zone)} ({selection.zone})",
    )
    file = Path(output)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(document, encoding="utf-8", newline="\n")


def _features(selection: Selection, only: str | None) -> dict[str, list[str]]:
    """For each segment, the first being the report's own, the features that get a page. Segments take turns."""
    own = only or ""
    troubles = {segment: columns_worst_first(tallies) for segment, tallies in selection.tallies.items()}
    others = [] if only else sorted(set(troubles) - {own})
    turns = sorted(
        (not count, rank, segment, name)
        for segment in others
        for rank, (name, count) in enumerate(troubles[segment].items())
    )
    chosen: dict[str, list[str]] = {segment: [] for segment in (own, *others)}
    chosen[own] = list(troubles.get(own, ()))[: _MOST_FEATURE_PAGES - min(len(turns), _PAGES_KEPT_FOR_SEGMENTS)]
    for *_, segment, name in turns[: _MOST_FEATURE_PAGES - len(chosen[own])]:
        chosen[segment].append(name)
    return chosen


def _views(selection: Selection, features: dict[str, list[str]]) -> list[View]:
    views = []
    for segment, names in features.items():
        n_pages = max(math.ceil(len(names) / FEATURES_ON_A_PAGE), 1)
        views += [View(segment, page=page + 1) for page in range(n_pages)] + [View(segment, name) for name in names]
    incidents = incidents_in(selection, next(iter(features))) if selection.chunks else []
    return views + [View(incident=one.row.id) for one in incidents if one.chunks][:_MOST_INCIDENT_PAGES]


def _csv(selection: Selection, segment: str, features: list[str]) -> dict[str, str]:
    cells = {tally.feature for tally in selection.tallies[segment] if is_performance(tally.metric)}
    pieces = downloads.csv_by_feature(selection, segment, {"", *cells, *features})
    return {feature: pack([lines]) for feature, lines in pieces.items()}
