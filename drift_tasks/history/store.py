"""The history of all monitors in one database."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.engine.records import Summary
from drift_tasks.history import baselines, database, windows
from drift_tasks.history.tables import chunks, monitors

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline


@dataclass(frozen=True)
class StoredWindow:
    window: Window
    baseline_id: str


class History:
    """Each method is one transaction, and the writers of one monitor take turns.

    Opening brings the schema up to date. Readers pass `create=False`, so that a mistyped URL makes no empty history.
    """

    def __init__(self, url: str | sa.URL, *, create: bool = True) -> None:
        self.engine = database.make_engine(url, create)
        try:
            database.ensure_schema(self.engine, create)
        except Exception:
            self.close()
            raise

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return database.reading(self.engine)

    @contextmanager
    def writing(self, monitor: Monitor) -> Iterator[sa.Connection]:
        """A transaction that holds the monitor's lock, and in which the monitor is listed."""
        listed = {"name": monitor.name, "schedule": monitor.schedule, "timezone": monitor.timezone}
        with database.writing(self.engine, str(monitor.name)) as connection:
            query = sa.select(*monitors.c[tuple(listed)]).filter_by(name=monitor.name)
            stored = connection.execute(query).mappings().first()
            if stored != listed:
                statement = monitors.update().filter_by(name=monitor.name) if stored else monitors.insert()
                connection.execute(statement.values(listed))
            yield connection

    def register(self, monitor: Monitor, dag_id: str | None = None) -> None:
        """List the monitor. Its DAG decides who may see it in Airflow; a run outside Airflow leaves that as it is."""
        with self.writing(monitor) as connection:
            if dag_id:
                connection.execute(monitors.update().filter_by(name=monitor.name).values(dag_id=dag_id))

    def find_baseline(self, monitor: Monitor, rolling: Window | None = None) -> str | None:
        """The id of the baseline in force for these settings and, if the reference rolls, this reference window."""
        with self.writing(monitor) as connection:
            return baselines.find(connection, monitor, rolling)

    def save_baseline(
        self, monitor: Monitor, baseline: "Baseline", rolling: Window | None = None, *, refit: bool = False
    ) -> str:
        """Returns the id of the baseline in force: that of another run if it was first, unless this is a refit."""
        with self.writing(monitor) as connection:
            if not refit and (first := baselines.find(connection, monitor, rolling)):
                return first
            baselines.save(connection, monitor, baseline, rolling)
            return baseline.id

    def load_baseline(self, monitor: Monitor, baseline_id: str) -> "Baseline":
        with self.reading() as connection:
            return baselines.load(connection, monitor, baseline_id)

    def replace_window(
        self,
        monitor: Monitor,
        window: Window,
        table: pa.Table,
        summaries: Sequence[Summary] = (),
        *,
        baseline_id: str,
        run_id: str,
        notify: bool,
    ) -> None:
        """Store a window in place of every chunk that overlaps it. With `notify`, its troubles go to the outbox."""
        with self.writing(monitor) as connection:
            windows.replace(connection, monitor, window, table, summaries, baseline_id, run_id, notify)

    def replace_targets(
        self, monitor: Monitor, window: Window, table: pa.Table, summaries: Sequence[Summary] = (), *, notify: bool
    ) -> None:
        """Replace the rows of a stored window that depend on labels, and leave its other rows alone."""
        with self.writing(monitor) as connection:
            windows.replace_targets(connection, str(monitor.name), window, table, summaries, notify)

    def windows(self, name: str, span: Window | None = None, run_id: str | None = None) -> list[StoredWindow]:
        """The stored windows, oldest first: all, or those that overlap a span, or those that a run stored."""
        query = sa.select(*chunks.c["window_start", "window_end", "baseline_id"]).filter_by(monitor=name)
        if span:
            query = query.where(chunks.c.window_start < span.end, chunks.c.window_end > span.start)
        if run_id:
            query = query.filter_by(run_id=run_id)
        with self.reading() as connection:
            rows = connection.execute(query.distinct().order_by(chunks.c.window_start))
            return [StoredWindow(Window(start, end), baseline_id) for start, end, baseline_id in rows]
