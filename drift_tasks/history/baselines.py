"""Stored baselines. The functions that write expect the monitor's lock to be held."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from drift_tasks.config import Monitor, Window
from drift_tasks.config.monitor import measuring_settings
from drift_tasks.config.parts import Limits
from drift_tasks.config.source import Place
from drift_tasks.engine.records import SIGNS
from drift_tasks.errors import ConfigError
from drift_tasks.history import bulk
from drift_tasks.history.tables import baselines, fits, now, reference_results, reference_summaries

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

# How long after its last use a run, with its retries, may still come back for a rolling baseline.
_IN_USE = timedelta(days=2)


class SpentError(ConfigError):
    """The baseline's state is no longer stored."""


def reads_same_sources(description: dict[str, Any], monitor: Monitor, place: Place | None = None) -> bool:
    """Whether a baseline was fitted for the monitor's files or tables, wherever those have moved since."""
    same_name = place is None or place.name in description.get("place_names", [place.name])
    return same_name and monitor.hash_with_sources(description["settings"]) == description["settings_hash"]


def serves(description: dict[str, Any], monitor: Monitor) -> bool:
    """Whether it has all that the monitor measures. How that is judged makes no difference, but for the signs."""
    rule = monitor.threshold
    if description.get("lacks_signs") and (rule == "calibrated" or (isinstance(rule, Limits) and rule.worse_by)):
        return False
    measures_same = measuring_settings(description["settings"]) == measuring_settings(monitor.fit_settings())
    return measures_same and reads_same_sources(description, monitor)


def find(connection: sa.Connection, monitor: Monitor, rolling: Window | None, place: Place | None) -> str | None:
    in_force = baselines.c.id.in_(sa.select(fits.c.baseline_id).filter_by(monitor=monitor.name))
    for found, description in connection.execute(_of_reference(monitor, rolling).where(in_force)).all():
        if serves(description, monitor):
            if place and "places" not in description:  # format 1 did not note any
                add_place(connection, monitor, found, place)
            elif place and place.address not in description["places"]:
                return None
            if rolling:
                connection.execute(baselines.update().filter_by(monitor=monitor.name, id=found).values(used_at=now()))
            return found
    return None


def rows_before(connection: sa.Connection, monitor: Monitor, rolling: Window | None, place: Place) -> int:
    """How many rows this reference had when it was last fitted, under any settings."""
    described = (description for _, description in connection.execute(_of_reference(monitor, rolling)).all())
    return next((one["n_rows"] for one in described if reads_same_sources(one, monitor, place)), 0)


def add_place(connection: sa.Connection, monitor: Monitor, baseline_id: str, place: Place) -> None:
    """Note that the baseline's data is found there too."""
    own = {"monitor": monitor.name, "id": baseline_id}
    description = connection.execute(sa.select(baselines.c.description).filter_by(**own)).scalar_one()
    connection.execute(baselines.update().filter_by(**own).values(description=_with_place(description, place)))


def _with_place(description: dict[str, Any], place: Place | None) -> dict[str, Any]:
    known = {"places": place.address, "place_names": place.name} if place else {}
    return description | {key: sorted({*description.get(key, []), one}) for key, one in known.items()}


def spend(connection: sa.Connection, monitor: Monitor, baseline: "Baseline") -> None:
    """A rolling baseline has scored its window. Late labels need a little of it, and a rerun fits it again."""
    connection.execute(fits.delete().filter_by(monitor=monitor.name, baseline_id=baseline.id))
    state = baseline.for_labels().to_bytes() if monitor.labels else None
    connection.execute(baselines.update().filter_by(monitor=monitor.name, id=baseline.id).values(state=state))


def retire_rolling(connection: sa.Connection, name: str, changed: Window) -> None:
    """The rolling baselines that were fitted on these rows are no longer in force."""
    ids = sa.select(baselines.c.id).filter_by(monitor=name, rolling=True)
    ids = ids.where(baselines.c.reference_start < changed.end, baselines.c.reference_end > changed.start)
    connection.execute(fits.delete().filter_by(monitor=name).where(fits.c.baseline_id.in_(ids)))


def _of_reference(monitor: Monitor, rolling: Window | None) -> sa.Select:
    """The baselines of the same span, newest first."""
    span = rolling or monitor.reference_window
    query = sa.select(*baselines.c["id", "description"]).filter_by(monitor=monitor.name, rolling=rolling is not None)
    query = query.filter_by(reference_start=span and span.start, reference_end=span and span.end)
    return query.order_by(baselines.c.fitted_at.desc())


def save(
    connection: sa.Connection, monitor: Monitor, baseline: "Baseline", rolling: Window | None, place: Place | None
) -> None:
    from drift_tasks.engine.baseline import FORMAT_VERSION

    name = str(monitor.name)
    delete(connection, name, [baseline.id])
    reference = rolling or monitor.reference_window
    settings: dict[str, Any] = {"settings": monitor.fit_settings(), "settings_hash": monitor.settings_hash}
    # Signs of breakage are fitted only under thresholds that let them run.
    signs = set(SIGNS).intersection(baseline.fit.default_metrics)
    settings["lacks_signs"] = bool(signs) and signs.isdisjoint(baseline.metrics)
    described = ("columns", "known_columns", "features", "notes", "n_rows", "problem", "min_chunk_sizes")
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
            description=_with_place(settings | {key: getattr(baseline, key) for key in described}, place),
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
        raise SpentError(f"baseline {baseline_id} of {monitor.name} is no longer stored; run the window from its start")
    if stored.format_version > FORMAT_VERSION:
        raise ConfigError(
            f"baseline {baseline_id} of {monitor.name} was fitted by a newer release (format {stored.format_version}; "
            f"this one knows {FORMAT_VERSION}). Upgrade airflow-provider-drift, or refit."
        )
    return Baseline.from_bytes(stored.state, monitor, stored_id=baseline_id)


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
