"""The overview, a monitor, a feature and an incident as HTML, for Airflow and for the standalone report alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup

from drift_tasks.history.store import History
from drift_tasks.report import feature_page, incident_page, monitor_page, timeline
from drift_tasks.report.markup import render
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.state import State, states_of
from drift_tasks.report.timeline import Tally
from drift_tasks.report.view import MOST_CHUNKS, USUAL_CHUNKS, View

_RANGES = {30: "30", USUAL_CHUNKS: str(USUAL_CHUNKS), 365: "365", MOST_CHUNKS: "All"}


def overview(history: History, monitors: Sequence[Any], site: Site) -> Markup:
    """These rows of `queries.monitors`, most urgent first."""
    states = states_of(history, monitors, site.now, site.fates)
    return render("overview.html", states=sorted(states, key=lambda state: state.urgency), site=site)


@dataclass
class MonitorPages:
    """Every view of one selection."""

    selection: Selection
    site: Site

    def __post_init__(self) -> None:
        self._menus: dict[View, dict[str, Any]] = {}
        self._segments: dict[str, dict[str, int]] = {}

    def render(self, view: View) -> Markup:
        selection, site = self.selection, self.site
        shared: dict[str, Any] = {
            "view": view,
            "site": site,
            "link": site.link,
            "selection": selection,
            "state": self._state,
        }
        if view.incident and selection.chunks and (content := incident_page.content(selection, site, view)):
            return render("incident.html", **shared, **content)
        shared |= self._feature_menu(view.but(feature=""))
        shared |= {**self._segment_menu(view), "ranges": _RANGES}
        columns = shared["columns"]
        if view.incident or not selection.tallies.get(view.segment) or view.feature not in ("", *columns):
            return render("nothing.html", **shared)
        if view.feature:
            return render("feature.html", **shared, **feature_page.content(selection, site, view))
        return render("monitor.html", **shared, **monitor_page.content(selection, site, view, columns))

    def _feature_menu(self, whole: View) -> dict[str, Any]:
        """The same on each of a segment's pages, of which a report has hundreds."""
        if whole not in self._menus:
            troubles = timeline.columns_worst_first(self.selection.tallies.get(whole.segment, ()))
            links = {name: link for name in troubles if (link := self.site.link(whole.but(feature=name)))}
            columns = {name: troubles[name] for name in links}
            options = render("options.html", troubles=columns, links=links)
            self._menus[whole] = {"columns": columns, "n_columns": len(troubles), "feature_options": options}
        return self._menus[whole]

    def _segment_menu(self, view: View) -> dict[str, Any]:
        if view.feature not in self._segments:
            self._segments[view.feature] = timeline.worst_first(self._tallies_of[view.feature], "segment")
        troubles = self._segments[view.feature]
        links = {name: link for name in sorted(troubles) if (link := self.site.link(view.but(segment=name)))}
        options = render("options.html", troubles=troubles, links=links) if len(links) > 1 else ""
        return {"segments": troubles, "segment_options": options}

    @cached_property
    def _tallies_of(self) -> dict[str, list[Tally]]:
        """By feature; all of them under ""."""
        found = defaultdict(list)
        for tally in (tally for tallies in self.selection.tallies.values() for tally in tallies):
            for name in {"", tally.feature}:
                found[name].append(tally)
        return found

    @cached_property
    def _state(self) -> State:
        return states_of(self.selection.history, [self.selection.monitor], self.site.now, self.site.fates)[0]
