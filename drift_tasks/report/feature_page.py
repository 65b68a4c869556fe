"""One column."""

from typing import Any

from drift_tasks.report import cards, timeline
from drift_tasks.report.charts import distributions
from drift_tasks.report.incidents import incidents_in, tell
from drift_tasks.report.selection import Selection
from drift_tasks.report.site import Site
from drift_tasks.report.view import View


def content(selection: Selection, site: Site, view: View) -> dict[str, Any]:
    name = view.feature
    track = selection.track(view.segment, [name])
    scored, reference = track.by_check(), selection.reference_track(view.segment, [name]).by_check()
    summaries = selection.summaries(view.segment, name)
    shapes = []
    if distributions.can_draw(summaries):
        shapes = [cards.comparison(selection, site, view, track, summaries)]
    if distributions.can_draw_over_time(summaries):
        usual = selection.reference_summaries(view.segment, name)[selection.ids[-1]]
        figure = distributions.over_time(track, summaries, usual)
        shapes.insert(0, cards.Card("Distribution over time", "Click a chunk to compare it.", figure))
    own = [one for one in incidents_in(selection, view.segment, name) if one.is_open]
    metrics = timeline.metrics_of(name, selection.tallies[view.segment])
    return {
        "open": tell(selection, own, view.segment),
        "pair": cards.changed_pair(selection, site, view),
        "shapes": shapes,
        "metrics": [cards.metric(scored, reference, metric, name) for metric in metrics],
    }
