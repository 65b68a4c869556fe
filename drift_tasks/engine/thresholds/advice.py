"""What a baseline's chunking can and cannot detect, in words."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri

from drift_tasks.engine.baseline import Baseline
from drift_tasks.engine.wording import counted, number

_WANTED_SHIFT = 0.25


@dataclass(frozen=True)
class Advice:
    usual_rows: int
    reference_chunks: int
    alerting_reference_chunks: int
    smallest_shift: float | None
    """In sd, of a normal feature with the median threshold, caught nine times in ten. None without such a feature."""
    advised_rows: int
    sentences: list[str]


def advise(baseline: Baseline) -> Advice:
    table = baseline.reference.table
    whole = table.filter(pc.field("segment") == "")
    sizes = whole.group_by("chunk_index").aggregate([("n_rows", "max")])["n_rows_max"].to_numpy()
    usual = int(np.median(sizes))
    alerts = table.filter(pc.field("status") == "alert")
    alerting = len(alerts["chunk_index"].unique())

    sentences = [
        f"The reference has {counted(len(sizes), 'chunk')}, usually of {counted(usual, 'row')}; "
        f"{alerting or 'none'} of them would have alerted."
    ]
    starts = alerts["chunk_start"].drop_null().to_pylist()
    if odd := sorted({f"{start.astimezone(baseline.monitor.zone):%Y-%m-%d}" for start in starts}):
        sentences[0] += f" Look at {_some(odd)}, and list any day that had a fault under reference.exclude."

    gaps = whole.filter(
        (pc.field("metric") == "kolmogorov_smirnov")
        & pc.field("feature").isin(list(baseline.features) or [""])
        & pc.field("upper_threshold").is_valid()
    )
    limits = gaps.group_by("feature").aggregate([("upper_threshold", "approximate_median")])
    noise = np.sqrt(1 / usual + 1 / baseline.n_rows)
    # A chunk's KS distance is usually 0.35·noise above the true gap, with a sd of noise/2.
    shifts = 2 * ndtri((1 + np.minimum(limits[-1].to_numpy() + 0.3 * noise, 0.9999)) / 2)
    shift = float(np.median(shifts)) if len(shifts) else None
    if shift:
        hardest = limits["feature"][int(shifts.argmax())].as_py()
        sentences.append(
            f"A shift of about {number(shift, 2)} sd in one continuous feature would be caught nine times in ten."
            + (
                f" {hardest!r} varies more, and needs {number(shifts.max(), 2)} sd."
                if shifts.max() > 1.5 * shift
                else ""
            )
        )

    sampling = np.sqrt(np.log(2 / baseline.check_alpha) / 2) + 0.3
    for_the_shift = (sampling * np.sqrt(2 * np.pi) / _WANTED_SHIFT) ** 2 * (1 + 1 / len(sizes))
    advised = int(max([np.ceil(for_the_shift / 100) * 100, *baseline.min_chunk_sizes.values()]))
    blind = _blind_checks(whole, len(sizes))
    verdict = "Choose longer chunks if smaller changes matter." if usual < advised else "Yours are large enough."
    verdict = "Yours have as many, but size is not all." if blind and usual >= advised else verdict
    sentences.append(
        f"Chunks of {advised:,} rows or more are advised: enough for every metric, and for sampling noise not to hide "
        f"a shift of {_WANTED_SHIFT} sd. {verdict}"
    )
    if blind:
        sentences.append(
            f"These checks cannot tell even a gross change from the reference's own variation: {_some(blind)}. "
            "Choose longer chunks, a steadier reference or reference.by_weekday, or give them constant thresholds."
        )
    return Advice(usual, len(sizes), alerting, shift, advised, sentences)


def _blind_checks(table: pa.Table, n_chunks: int) -> list[str]:
    rows = table.filter(pc.field("doubt") == "wide_limits").select(["metric", "feature"]).to_pylist()
    counts = Counter(f"{row['metric']} {row['feature']}".strip() for row in rows)
    return [check for check, count in counts.items() if 2 * count > n_chunks]


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
