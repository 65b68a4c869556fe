"""Which features to look at first. Both rankings read the whole data's rows, not the segments'."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtr

from drift_tasks.config.parts import MAIN_PERFORMANCE, PERFORMANCE
from drift_tasks.engine.metrics.base import REGISTRY, DriftMetric
from drift_tasks.errors import DataError, suggestion


def by_alerts(table: pa.Table) -> pa.Table:
    """Columns by the number of chunks in which any of their metrics alerts."""
    rows = _whole(table).filter((pc.field("feature") != "") & ~pc.field("metric").isin(PERFORMANCE))
    rows = rows.append_column("alert", pc.equal(rows["status"], "alert"))
    chunks = rows.group_by(["feature", "chunk"]).aggregate([("alert", "any")])
    ranked = chunks.group_by("feature").aggregate([("alert_any", "sum"), ([], "count_all")])
    ranked = ranked.select(["feature", "alert_any_sum", "count_all"]).rename_columns(["feature", "alerts", "chunks"])
    return ranked.sort_by([("alerts", "descending"), ("feature", "ascending")])


@np.errstate(all="ignore")
def by_performance(table: pa.Table, metric: str | None, reference: pa.Table) -> pa.Table:
    """Columns by the correlation of their drift with how far a performance metric is from its usual value.

    The usual value is the mean over the `reference` chunks or, without any, the median of these.
    """
    rows = _whole(table).filter(pc.field("value").is_valid())
    metric = _performance_metric(rows, metric)
    performance = rows.filter(pc.field("metric") == metric)
    values = performance["value"].to_numpy()
    usual = pc.mean(_whole(reference).filter(pc.field("metric") == metric)["value"]).as_py()
    changes = pa.table(
        {"chunk": performance["chunk"], "change": abs(values - (np.median(values) if usual is None else usual))}
    )
    drift_metrics = [name for name, kind in REGISTRY.items() if issubclass(kind, DriftMetric)]
    pairs = rows.filter(pc.field("metric").isin(drift_metrics)).join(changes, "chunk", join_type="inner")
    series = pairs.group_by(["feature", "metric"], use_threads=False).aggregate([("value", "list"), ("change", "list")])
    ranked = {}
    for each in series.sort_by("metric").to_pylist():
        chunks = len(each["value_list"])
        r = np.corrcoef(each["value_list"], each["change_list"])[0, 1] if chunks > 2 else np.nan
        if np.isfinite(r) and each["feature"] not in ranked:
            p_value = 2 * stdtr(chunks - 2, -abs(r) * np.sqrt((chunks - 2) / (1 - r**2)))
            ranked[each["feature"]] = (each["feature"], each["metric"], metric, r, p_value, chunks)
    if not ranked:
        raise DataError(f"ranking by {metric} needs three chunks or more that have both it and a drift metric")
    names = ["feature", "metric", "performance", "correlation", "p_value", "chunks"]
    ranking = pa.table(dict(zip(names, map(list, zip(*ranked.values(), strict=True)), strict=True)))
    return ranking.sort_by([("correlation", "descending"), ("feature", "ascending")])


def _whole(table: pa.Table) -> pa.Table:
    """With a `chunk` that is unique over windows."""
    rows = table.filter(pc.field("segment") == "")
    starts = rows["chunk_start"].cast(pa.int64()).fill_null(0)
    chunk = pc.binary_join_element_wise(starts.cast(pa.string()), rows["chunk_index"].cast(pa.string()), "/")
    return rows.append_column("chunk", chunk)


def _performance_metric(rows: pa.Table, wanted: str | None) -> str:
    single = rows.filter(pc.field("feature") == "")["metric"].unique().to_pylist()
    present = sorted(name for name in single if name in PERFORMANCE)
    if wanted:
        if wanted not in present:
            raise DataError(f"the results have no values of {wanted!r}.{suggestion(wanted, present)}")
        return wanted
    if not present:
        raise DataError("ranking by performance needs a realized or estimated metric; name the model's columns")
    preferred = [f"{kind}_{measure}" for kind in ("realized", "estimated") for measure in MAIN_PERFORMANCE]
    return next((name for name in preferred if name in present), present[0])
