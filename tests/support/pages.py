"""Pages as a server renders them, without one."""

import re
from zoneinfo import ZoneInfo

import plotly.graph_objects as go
from markupsafe import Markup

from drift_tasks.history import queries
from drift_tasks.report.pages import MonitorPages
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.view import View
from tests.support.browser import figures
from tests.support.stored_results import day


def select(history, view, name="loans"):
    monitor = queries.monitor(history, name)
    if view.incident:
        [incident] = [one for one in queries.incidents(history, name) if one.id == view.incident]
        return Selection.around(history, monitor, incident)
    return Selection(history, monitor, *view.span(ZoneInfo(monitor.timezone)), view.n_chunks)


def site(now=None, **options):
    return Site(now or day(1), lambda other: f"?{other.query}", "/", **options)


def page(history, name="loans", token=None, **choices):
    view = View(**choices)
    html = MonitorPages(select(history, view, name), site(token=token)).render(view)
    for figure in figures(html).values():
        go.Figure(figure)  # refuses any property that Plotly does not know
    return html


def text_of(html, section):
    """The words of the section with this id, up to the first end of a section."""
    return Markup(re.search(f'id="{section}".*?>(.*?)</section>', html, re.S)[1].replace("<", " <")).striptags()
