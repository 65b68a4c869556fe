"""One column."""

from typing import Any

from drift_tasks.history.rollup import MULTIVARIATE
from drift_tasks.report import cards, timeline
from drift_tasks.report.charts import distributions
from drift_tasks.report.incidents import incidents_in, tell
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.view import View


def content(selection: Selection, site: Site, view: View) -> dict[str, Any]:
    name = view.feature
    track, summaries = selection.track(view.segment, [name]).marked(name), selection.summaries(view.segment, name)
    shapes = cards.comparison(selection, site, view)
    if distributions.can_draw_over_time(summaries):
        usual = selection.reference_summaries(view.segment, name)[selection.ids[-1]]
        figure = distributions.over_time(track, summaries, usual)
        shapes.insert(0, cards.Card("Distribution over time", "Click a chunk to compare it.", figure))
    incidents = [one for one in incidents_in(selection, view.segment, (name, *MULTIVARIATE)) if one.is_open]
    told = tell(selection, incidents, view.segment)
    metrics = timeline.metrics_of(name, selection.tallies[view.segment])
    return {
        "open": [one for one in told if one.name == name or any(name in (pair.x, pair.y) for pair in one.pairs)],
        "acceptances": [action for action in selection.acceptances if action.name == name][-1:],
        "pair": cards.changed_pair(selection, site, view),
        "shapes": shapes,
        "metrics": [cards.metric(track, metric, name) for metric in metrics],
    }
