"""The history of all monitors in one database."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.source import Place
from drift_tasks.engine.records import Summary
from drift_tasks.history import baselines, database, listing, windows
from drift_tasks.history.fingerprints import Fingerprint
from drift_tasks.history.origins import Origin
from drift_tasks.history.tables import fits
from drift_tasks.history.windows import StoredWindow

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline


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

    def __enter__(self) -> History:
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
        with database.writing(self.engine, str(monitor.name)) as connection:
            listing.ensure(connection, monitor)
            yield connection

    def register(
        self, monitor: Monitor, dag_id: str | None = None, origin: Origin | None = None, ends_at: datetime | None = None
    ) -> None:
        """List the monitor. Its DAG decides who may see it in Airflow; a run outside Airflow leaves that as it is."""
        with self.writing(monitor) as connection:
            listing.register(connection, monitor, dag_id, origin, ends_at)

    def listed(self, name: str) -> Any:
        """Its row of `drift_monitors`, if it has one."""
        with self.reading() as connection:
            return listing.get(connection, name)

    def find_baseline(self, monitor: Monitor, rolling: Window | None = None, place: Place | None = None) -> str | None:
        """The id of the baseline in force for what the monitor measures and, if given, this reference and place."""
        with self.writing(monitor) as connection:
            return baselines.find(connection, monitor, rolling, place)

    def save_baseline(
        self,
        monitor: Monitor,
        baseline: "Baseline",
        rolling: Window | None = None,
        place: Place | None = None,
        *,
        refit: bool = False,
    ) -> str:
        """Returns the id of the baseline in force: that of another run if it was first, unless this is a refit."""
        with self.writing(monitor) as connection:
            if not refit and (first := baselines.find(connection, monitor, rolling, place)):
                return first
            baselines.save(connection, monitor, baseline, rolling, place)
            return baseline.id

    def load_baseline(self, monitor: Monitor, baseline_id: str) -> "Baseline":
        with self.reading() as connection:
            return baselines.load(connection, monitor, baseline_id)

    def load_in_force(self, monitor: Monitor, baseline_id: str) -> "Baseline | None":
        """None if it is in force no longer, and so may no longer be whole."""
        with self.reading() as connection:
            is_in_force = connection.scalar(
                sa.select(fits.c.fit_key).filter_by(monitor=monitor.name, baseline_id=baseline_id)
            )
            return baselines.load(connection, monitor, baseline_id) if is_in_force else None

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
        fingerprint: Fingerprint | None = None,
        replace: bool = False,
    ) -> None:
        """Store a window in place of its earlier results. With `notify`, its troubles go to the outbox.

        Chunks that other settings have cut from the same rows stay, unless `replace` is set.
        """
        marks = {"baseline_id": baseline_id, "run_id": run_id, "fingerprint": fingerprint and fingerprint._asdict()}
        with self.writing(monitor) as connection:
            windows.replace(connection, monitor, window, table, summaries, marks, notify, replace)

    def replace_targets(
        self, monitor: Monitor, window: Window, table: pa.Table, summaries: Sequence[Summary] = (), *, notify: bool
    ) -> None:
        """Replace the rows of a stored window that depend on labels, and leave its other rows alone."""
        with self.writing(monitor) as connection:
            windows.replace_targets(connection, monitor, window, table, summaries, notify)

    def windows(self, name: str, span: Window | None = None, run_id: str | None = None) -> list[StoredWindow]:
        """The stored windows, oldest first: all, or those that overlap a span, or those that a run stored."""
        with self.reading() as connection:
            return windows.stored(connection, name, span, run_id)
