"""Scored chunks: one table of measurements, and the summaries that charts are drawn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from drift_tasks.engine.chunks.chunking import Cut
from drift_tasks.engine.explain import priority
from drift_tasks.engine.records import ORDER, Summary
from drift_tasks.engine.storage import pack, unpack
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
    _source: tuple[pa.Table, Cut] | None = None

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each segment, chunk, metric and feature. Times are in the monitor's zone."""
        frame = self.table.to_pandas()
        for name in ("chunk_start", "chunk_end"):
            frame[name] = frame[name].dt.tz_convert(self.baseline.monitor.timezone)
        return frame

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

    @property
    def data(self) -> pa.Table | None:
        """The scored rows, if they were in memory."""
        return self._source[0] if self._source else None

    def chunk_rows(self, index: int) -> pa.Table:
        if not self._source:
            raise DataError("these results do not hold their rows")
        data, cut = self._source
        start, end = cut.offsets[index : index + 2].tolist()
        if isinstance(cut.positions, slice):
            return data.slice(cut.positions.start + start, end - start)
        return data.take(cut.positions[start:end])

    def to_bytes(self) -> bytes:
        return pack([self.table, self.summaries, self.notes])

    @classmethod
    def combine(cls, baseline: "Baseline", shares: Sequence["Results | bytes"]) -> "Results":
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
