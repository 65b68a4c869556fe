"""The standalone report: a monitor's pages in one file that needs no server and no network."""

import base64
import hashlib
from datetime import datetime, timezone
from os import PathLike
from pathlib import Path

from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.markup import ASSETS, POLICY, pack, render
from drift_tasks.report.pages import MonitorPages, csv_pieces
from drift_tasks.report.selection import Selection
from drift_tasks.report.timeline import is_performance, moment_text
from drift_tasks.report.view import MOST_CHUNKS, View

_MOST_FEATURE_PAGES = 300


def write_report(
    history: History,
    name: str,
    output: str | PathLike[str],
    start: datetime | None = None,
    end: datetime | None = None,
) -> None:
    """Write the chunks that reach into [start, end)."""
    now = datetime.now(timezone.utc)
    selection = Selection(history, queries.monitor(history, name), start, end, MOST_CHUNKS)
    addresses = {view: f"#{view.query}" for view in _views(selection)}
    pages = MonitorPages(selection, now, addresses.get)
    scripts = [ASSETS[file].read_text(encoding="utf-8") for file in ("plotly.js", "drift.js")]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    document = render(
        "report.html",
        title=name,
        policy=f"{POLICY}; script-src " + " ".join(f"'sha256-{digest}'" for digest in hashes),
        style=ASSETS["drift.css"].read_text(encoding="utf-8"),
        scripts=scripts,
        views={view.query: pages.render(view) for view in addresses},
        csv=pack(csv_pieces(selection)),
        written=f"{moment_text(now, selection.zone)} ({selection.zone})",
    )
    file = Path(output)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(document, encoding="utf-8", newline="\n")


def _views(selection: Selection) -> list[View]:
    """The monitor and each segment; then, worst first, each feature, and within a segment those that alert there."""
    monitors = [View(), *(View(tally.segment) for tally in selection.tallies)]
    features = (
        View(tally.segment, tally.feature)
        for tally in sorted(selection.tallies, key=lambda tally: (tally.segment != "", -tally.troubles, tally[:3]))
        if tally.feature and not is_performance(tally.metric) and (tally.troubles or not tally.segment)
    )
    return [*dict.fromkeys(monitors), *list(dict.fromkeys(features))[:_MOST_FEATURE_PAGES]]
