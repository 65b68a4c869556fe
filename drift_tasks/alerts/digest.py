"""One run's message, in each format. Names and values come from users' data, and stay text in all of them."""

import html
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

State = Literal["opened", "worse", "ongoing", "resolved"]

STATE_LABELS: dict[State, str] = {"opened": "New", "worse": "Worse", "ongoing": "Reminder", "resolved": "Resolved"}
SMALL_CHUNK = "small chunk"  # how the engine's warning in a note begins
_SUBJECT_LENGTH = 150
_SLACK_TEXT_LENGTH = 3000
_MOST_LINKS = 5


class Finding(BaseModel, frozen=True):
    """A measurement behind an item."""

    chunk_start: datetime
    segment: str
    metric: str
    feature: str
    value: float | None
    lower_threshold: float | None
    upper_threshold: float | None
    severity: float
    status: str
    note: str


class Item(BaseModel, frozen=True):
    """Incidents that look like one cause."""

    state: State
    kind: str
    """broken, unscored, or the kind of its first incident."""
    title: str
    when: str = ""
    lines: list[str] = []
    names: list[str] = []
    """The columns and checks that it is about."""
    where: dict[str, str] = {}
    """For each column that changed only in some rows, the SQL condition that picks those."""
    findings: list[Finding] = []
    """The worst of its measurements."""
    is_withdrawn: bool = False
    """Of a resolved item: the alert was false, as scoring the complete rows has shown."""
    is_accepted: bool = False
    """Of a resolved item: someone made the change the new normal."""
    incidents: list[str] = []
    """The ids of its incidents, the main one first."""
    url: str | None = None
    """The page of the main one."""

    @property
    def label(self) -> str:
        return "Withdrawn" if self.is_withdrawn else "Accepted" if self.is_accepted else STATE_LABELS[self.state]


class Digest(BaseModel, frozen=True):
    id: str
    """The same each time that this message is sent, so that a receiver can drop a repeat."""
    monitor: str
    run_id: str
    period: str
    items: list[Item]
    """Worst first."""
    performance: str = ""
    still_open: list[str] = []
    """The open incidents that no item is about."""
    ended: list[str] = []
    """The ids of all incidents that are now over, also those that no item shows."""
    drift_began: bool = False
    has_few_rows: bool = False
    """Set in the first message whose findings rest on fewer rows than recommended."""
    is_blip: bool = False
    """All its news is of single chunks that are only just past their limits."""
    commands: list[str] = []
    """How to acknowledge, snooze or accept its first open incident."""
    url: str | None = None

    @property
    def subject(self) -> str:
        first, *rest = self.items
        lead = "" if first.state == "opened" else f"{first.label}: "
        more = sum(item.state != "resolved" for item in rest)
        tail = (f" (+{more} more)" if more else "") + (f", {self.period}" if self.period else "")
        return shorten(f"[{self.monitor}] {lead}{first.title}", _SUBJECT_LENGTH - len(tail)) + tail

    @property
    def text(self) -> str:
        paragraphs = [self._heading, *(_as_text(item, "  - ") for item in self.items), *self._closing, *self._how]
        links = [f"Incident: {item.url}" for item in self.items[:1] if item.url]
        links += [f"Charts: {self.url}"] if self.url else []
        return "\n\n".join(filter(None, [*paragraphs, "\n".join(links)])) + "\n"

    @property
    def html(self) -> str:
        import jinja2

        templates = jinja2.Environment(loader=jinja2.PackageLoader("drift_tasks.alerts"), autoescape=True)
        page = templates.get_template("digest.html")
        return page.render(digest=self, closing=self._closing)

    @property
    def slack(self) -> dict[str, Any]:
        """The body for an incoming webhook. Only the links are Markdown."""
        blocks: list[dict[str, Any]] = [{"type": "header", "text": _slack_text(self._heading, _SUBJECT_LENGTH)}]
        paragraphs = [*(_as_text(item, "• ") for item in self.items), *self._closing, *self._how]
        blocks += [{"type": "section", "text": _slack_text(text, _SLACK_TEXT_LENGTH)} for text in paragraphs]
        if self.url:
            pages = [(item.url, f"Incident {item.incidents[0]}") for item in self.items[:_MOST_LINKS] if item.url]
            links = (
                f"<{html.escape(url, quote=False)}|{text}>" for url, text in [*pages, (self.url, "Open the charts")]
            )
            blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": " · ".join(links)}})
        return {"text": html.escape(self.subject, quote=False), "blocks": blocks}

    def brief(self) -> Digest:
        """Only the titles, for a channel that will not take the whole."""
        items = [item.model_copy(update={"lines": [], "findings": [], "where": {}}) for item in self.items]
        return self.model_copy(update={"items": items, "performance": "", "still_open": [], "commands": []})

    def to_dict(self) -> dict[str, Any]:
        """The body for a plain webhook."""
        return {"subject": self.subject, "text": self.text, **self.model_dump(mode="json")}

    def __str__(self) -> str:
        return self.text

    @property
    def _heading(self) -> str:
        return ", ".join(filter(None, [self.monitor, self.period]))

    @property
    def _closing(self) -> list[str]:
        still_open = f"Still open: {listing(self.still_open, 8)}." if self.still_open else ""
        small = "Some of this was measured on fewer rows than recommended." if self.has_few_rows else ""
        blip = "This is only just past its limit. If it passes, no message of its own will say so." * self.is_blip
        return [sentence for sentence in (self.performance, still_open, small, blip) if sentence]

    @property
    def _how(self) -> list[str]:
        return ["\n  ".join(["To act on it:", *self.commands])] if self.commands else []


def shorten(text: str, length: int) -> str:
    """One line without control characters, so that a name cannot pass for a mail header or another item."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text[: 4 * length]).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def listing(names: list[str], most: int = 3) -> str:
    shown = [shorten(name, 60) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _as_text(item: Item, bullet: str) -> str:
    head = f"{item.label}: {item.title}" + (f" ({item.when})" if item.when else "")
    head += f" [{item.incidents[0]}]" if item.incidents and item.state != "resolved" and item.kind != "broken" else ""
    return "\n".join([head, *(bullet + line for line in item.lines)])


def _slack_text(text: str, length: int) -> dict[str, Any]:
    escaped = html.escape(text, quote=False)
    return {
        "type": "plain_text",
        "text": escaped if len(escaped) <= length else escaped[: length - 1] + "…",
        "emoji": False,
    }
