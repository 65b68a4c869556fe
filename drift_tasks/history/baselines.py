"""Stored baselines. The functions that write expect the monitor's lock to be held."""

from datetime import timedelta
from typing import TYPE_CHECKING

import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.errors import ConfigError
from drift_tasks.history import bulk
from drift_tasks.history.tables import baselines, fits, now, reference_results, reference_summaries

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

# How long after its last use a run, with its retries, may still come back for a rolling baseline.
_IN_USE = timedelta(days=2)


def find(connection: sa.Connection, monitor: Monitor, rolling: Window | None) -> str | None:
    found = connection.scalar(sa.select(fits.c.baseline_id).filter_by(**_fit(monitor, rolling)))
    if found and rolling:
        connection.execute(baselines.update().filter_by(monitor=monitor.name, id=found).values(used_at=now()))
    return found


def save(connection: sa.Connection, monitor: Monitor, baseline: "Baseline", rolling: Window | None) -> None:
    from drift_tasks.engine.baseline import FORMAT_VERSION

    name = str(monitor.name)
    delete(connection, name, [baseline.id])
    reference = rolling or monitor.reference_window
    settings = {"settings": monitor.fit_settings(), "settings_hash": monitor.settings_hash}
    described = ("columns", "features", "notes", "n_rows", "problem", "min_chunk_sizes")
    connection.execute(
        baselines.insert().values(
            monitor=name,
            id=baseline.id,
            format_version=FORMAT_VERSION,
            fitted_at=now(),
            used_at=now(),
            rolling=rolling is not None,
            reference_start=reference and reference.start,
            reference_end=reference and reference.end,
            description=settings | {key: getattr(baseline, key) for key in described},
            state=baseline.to_bytes(),
        )
    )
    connection.execute(fits.delete().filter_by(**_fit(monitor, rolling)))
    connection.execute(fits.insert().values(baseline_id=baseline.id, **_fit(monitor, rolling)))

    summaries = baseline.reference.summaries
    if rolling:  # its chunks are the earlier windows, which history has already
        summaries = [summary for summary in summaries if summary.chunk_index is None]
        _release_rolling(connection, monitor, rolling)
    else:
        bulk.insert(connection, reference_results, baseline.reference.table, monitor=name, baseline_id=baseline.id)
    bulk.insert(connection, reference_summaries, bulk.summary_table(summaries), monitor=name, baseline_id=baseline.id)


def load(connection: sa.Connection, monitor: Monitor, baseline_id: str) -> "Baseline":
    from drift_tasks.engine.baseline import FORMAT_VERSION, Baseline

    query = sa.select(baselines.c.format_version, baselines.c.state).filter_by(monitor=monitor.name, id=baseline_id)
    stored = connection.execute(query).first()
    if stored is None or stored.state is None:
        raise ConfigError(
            f"baseline {baseline_id} of {monitor.name} is no longer stored; run the window from its start"
        )
    if stored.format_version > FORMAT_VERSION:
        raise ConfigError(
            f"baseline {baseline_id} of {monitor.name} was fitted by a newer release (format {stored.format_version}; "
            f"this one knows {FORMAT_VERSION}). Upgrade airflow-provider-drift, or refit."
        )
    return Baseline.from_bytes(stored.state, monitor)


def delete(connection: sa.Connection, name: str, baseline_ids: list[str]) -> None:
    for column in (baselines.c.id, reference_results.c.baseline_id, reference_summaries.c.baseline_id):
        connection.execute(column.table.delete().filter_by(monitor=name).where(column.in_(baseline_ids)))


def _fit(monitor: Monitor, rolling: Window | None) -> dict[str, str]:
    span = f"/{rolling.start.timestamp():.0f}/{rolling.end.timestamp():.0f}" if rolling else ""
    return {"monitor": str(monitor.name), "fit_key": monitor.settings_hash + span}


def _release_rolling(connection: sa.Connection, monitor: Monitor, newest: Window) -> None:
    """Drop the state of rolling baselines that neither a run nor late labels need. A rerun fits them again."""
    lookback = monitor.labels.lookback if monitor.labels else timedelta(0)
    spent = (
        baselines.c.monitor == monitor.name,
        baselines.c.rolling,
        baselines.c.state.is_not(None),
        baselines.c.used_at < now() - _IN_USE,
        # The reference's length is a margin: the window that a baseline scored begins where its reference ends.
        baselines.c.reference_end < newest.start - lookback,
    )
    spent_ids = sa.select(baselines.c.id).where(*spent)
    connection.execute(fits.delete().filter_by(monitor=monitor.name).where(fits.c.baseline_id.in_(spent_ids)))
    connection.execute(baselines.update().where(*spent).values(state=None))
