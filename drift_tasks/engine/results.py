"""Scored chunks: one table of measurements, and the summaries that charts are drawn from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from drift_tasks.engine.chunks.chunking import ChunkLayout
from drift_tasks.engine.explain import priority, telling
from drift_tasks.engine.explain.causes import CAUSES, CAUSES_BY_LABELS, Causes
from drift_tasks.engine.records import ORDER, PUBLIC_COLUMNS, Summary
from drift_tasks.engine.storage import pack, unpack
from drift_tasks.engine.versions import side_by_side
from drift_tasks.engine.wording import counted
from drift_tasks.errors import DataError

if TYPE_CHECKING:
    import pandas

    from drift_tasks.engine.baseline import Baseline


_SHOWN_ALERTS = 8


@dataclass(frozen=True, eq=False)
class Results:
    baseline: "Baseline"
    table: pa.Table
    summaries: list[Summary]
    notes: list[str]
    source: tuple[pa.Table, ChunkLayout] | None = None
    """The scored rows and their chunks, if they were in memory."""
    is_explained: bool = False

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each segment, chunk, metric and feature. Times are in the monitor's zone."""
        return self._local(self.table.select(PUBLIC_COLUMNS).to_pandas())

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A Plotly figure. The options are metric, feature, chunk and segment."""
        from drift_tasks.report.notebook import plot

        return plot(self, kind, **options)

    def rank(self, by: Literal["alerts", "performance"] = "alerts", metric: str | None = None) -> "pandas.DataFrame":
        """Features by how often they alert, or by how closely their drift goes with a performance metric's change."""
        if by not in ("alerts", "performance"):
            raise DataError(f"rank by alerts or by performance, not by {by!r}")
        if by == "alerts":
            return priority.by_alerts(self.table).to_pandas()
        return priority.by_performance(self.table, metric, self.baseline.reference.table).to_pandas()

    def versions(self) -> "pandas.DataFrame":
        """The model's versions side by side: their rows, alerts and mean performance."""
        return side_by_side(self.table, self.baseline.monitor.version).to_pandas()

    @property
    def lacks_causes(self) -> bool:
        """Whether there is something to explain that has not been, for which `Baseline.explained` needs the rows."""
        return not self.is_explained and bool(self.baseline.fit.explainer.notable(self.table))

    @cached_property
    def causes(self) -> dict[int, Causes]:
        """By the index of each chunk that has any. They are worked out when they are first asked for."""
        if self.lacks_causes and not self.source:
            raise DataError("these results do not hold their rows; score them with explain=True")
        stored = defaultdict(list)
        summaries = self.baseline.explained(self, self.data).summaries
        for one in sorted(summaries, key=lambda one: one.segment):
            if one.segment in (CAUSES, CAUSES_BY_LABELS) and one.chunk_index is not None:
                stored[one.chunk_index].append(one.data)
        return {chunk: Causes.from_stored(data) for chunk, data in stored.items()}

    def explain(self, *, all_columns: bool = False) -> "pandas.DataFrame":
        """One row for each cause of an alert: which rows, which relation, how harmful, and why performance fell.

        With `all_columns`, those that do not alert are searched too.
        """
        if all_columns and not self.source:
            raise DataError("these results do not hold their rows; use baseline.leads(results, data)")
        alerts = defaultdict(list)
        for row in self.table.filter(pa.compute.field("status") == "alert").to_pylist():
            alerts[row["chunk_index"]].append(row)
        rows = [one for chunk in sorted(alerts) for one in telling.records(self.causes.get(chunk), alerts[chunk])]
        rows += self.baseline.leads(self, self.data) if all_columns else []
        return self._local(pa.Table.from_pylist(rows, telling.CAUSE).to_pandas())

    def _local(self, frame: "pandas.DataFrame") -> "pandas.DataFrame":
        for name in ("chunk_start", "chunk_end"):
            frame[name] = frame[name].dt.tz_convert(self.baseline.monitor.timezone)
        return frame

    @property
    def data(self) -> pa.Table | None:
        """The scored rows, if they were in memory."""
        return self.source[0] if self.source else None

    def chunk_rows(self, index: int) -> pa.Table:
        if not self.source:
            raise DataError("these results do not hold their rows")
        data, layout = self.source
        start, end = layout.offsets[index : index + 2].tolist()
        if isinstance(layout.positions, slice):
            return data.slice(layout.positions.start + start, end - start)
        return data.take(layout.positions[start:end])

    def to_bytes(self) -> bytes:
        return pack([self.table, self.summaries, self.notes])

    @classmethod
    def combine(cls, baseline: "Baseline", shares: Sequence[Results | bytes]) -> Results:
        """The shares of one piece of work, put together as one call would have returned them."""
        parts = [share if isinstance(share, Results) else _from_bytes(baseline, share) for share in shares]
        table = pa.concat_tables(part.table for part in parts).sort_by(ORDER)
        return cls(baseline, table, [summary for part in parts for summary in part.summaries], parts[0].notes)

    def __repr__(self) -> str:
        statuses = Counter(self.table["status"].to_pylist())
        chunks = counted(len(self.table["chunk_index"].unique()), "chunk")
        lines = [f"Results for {chunks}: " + ", ".join(f"{count:,} {name}" for name, count in statuses.most_common())]
        alerts = self.table.filter(pa.compute.field("status") == "alert").sort_by([("severity", "descending")])
        worst: dict[tuple[str, str], dict[str, Any]] = {}
        for alert in alerts.slice(0, 1_000).to_pylist():
            worst.setdefault((alert["segment"], alert["feature"] or alert["metric"]), alert)
        for (segment, name), alert in list(worst.items())[:_SHOWN_ALERTS]:
            lines.append(
                f"  {name}{f' in {segment}' if segment else ''}, chunk {alert['chunk_index']}: {alert['note']}"
            )
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def _from_bytes(baseline: "Baseline", data: bytes) -> Results:
    table, summaries, notes = unpack(data)
    return Results(baseline, table, [Summary(**summary) for summary in summaries], notes)
