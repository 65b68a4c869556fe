"""A monitor's runs, with measurements written out by hand, as seen by the person who gets the messages."""

from drift_tasks.alerts.delivery import deliver
from drift_tasks.alerts.outbox import announce
from drift_tasks.history import queries
from tests.support.stored_results import days, monitor_with, row, store

PAGE = "https://airflow.example/drift/loans?a=1&b=2"
# One letter for each day of a story.
DAYS = {
    ".": [row()],
    "x": [row(status="alert", note="median 120 → 185")],
    "X": [row(status="alert", note="median 120 → 900", severity=9.0)],
    "_": [row(status="no_data", n_rows=0)],
    "?": [row(status="no_data"), row("age")],
    "e": [row(status="error", note="the column is missing"), row("age")],
}


class OnCall:
    def __init__(self, history, name="loans", **alerts):
        self.history = history
        self.monitor = monitor_with(name, **alerts)
        self.inbox = []
        self.channels = {"inbox": self.inbox.append}

    def store(self, number, rows, summaries=(), notify=True):
        rows = DAYS[rows] if isinstance(rows, str) else rows
        store(self.history, days(number), rows, summaries, monitor=self.monitor, run_id=f"day {number}", notify=notify)

    def alert(self, number, notify=True):
        outcome = announce(self.history, self.monitor, f"day {number}", self.channels, notify=notify, page_url=PAGE)
        if notify:
            deliver(self.history, self.monitor, self.channels)
        return outcome

    def run(self, number, rows, summaries=(), notify=True):
        self.store(number, rows, summaries, notify)
        return self.alert(number, notify)

    def live_through(self, story, first=1, notify=True):
        for number, letter in enumerate(story, first):
            self.run(number, letter, notify=notify)
        return self.heard

    @property
    def heard(self):
        return [(int(digest.run_id[4:]), item.state) for digest in self.inbox for item in digest.items]

    @property
    def incidents(self):
        return [tuple(incident)[1:8] for incident in queries.incidents(self.history, self.monitor.name)]
