"""The nested settings of a monitor."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from drift_tasks.config.base import Duration, Names, Settings
from drift_tasks.config.periods import Period, read_moment
from drift_tasks.config.source import Source

Kind = Literal["continuous", "categorical", "text", "embedding", "presence"]
"""Of a column. Each has a module in `engine.kinds`."""
Problem = Literal["binary", "multiclass", "regression", "ranking"]
"""What a model predicts. Each is defined in `engine.problems`."""

MAIN_PERFORMANCE = ("roc_auc", "accuracy", "f1", "mae", "rmse", "ndcg", "mrr")
"""The main measures, in the order in which people want to hear of them."""
_ESTIMATED_LOSSES = ("mae", "rmse", "mape", "mse", "msle", "rmsle")
LOSSES = (*_ESTIMATED_LOSSES, "wape", "log_loss", "brier_score", "calibration_error")
"""The measures for which lower is better."""
_OF_CLASSES = (
    *("roc_auc", "average_precision", "accuracy", "precision", "recall", "specificity", "f1"),
    *("confusion_matrix", "business_value"),
)
_OF_RANKINGS = ("ndcg", "mrr", "precision_at_k", "recall_at_k")
PERFORMANCE = frozenset(
    [f"realized_{measure}" for measure in (*_OF_CLASSES, *LOSSES, "bias", *_OF_RANKINGS)]
    + [f"estimated_{measure}" for measure in (*_OF_CLASSES, *_ESTIMATED_LOSSES)]
)
"""The built-in metrics of a model's performance. A user's metric is not one of them, whatever its name."""

Moment = Annotated[datetime, BeforeValidator(read_moment, json_schema_input_type=str)]


class Reference(Settings):
    """The data that counts as normal: a fixed span, or the periods just before each window."""

    start: Moment | None = None
    end: Moment | None = None
    """Excluded."""
    rolling: int | None = Field(default=None, ge=2, le=1000)
    """Compare each window with this many scheduled periods before it."""
    by_weekday: bool = False
    """Compare a Monday with the reference's Mondays only, and so on."""
    exclude: list[date] = []
    """Days that were not normal."""
    source: Source | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.rolling and (self.start or self.end or self.source):
            raise ValueError("a rolling reference takes no start, end or source")
        if (self.start is None) != (self.end is None):
            raise ValueError("give both start and end")
        if self.start and self.end and self.start.isoformat() >= self.end.isoformat():
            raise ValueError("end must be later than start (end is excluded)")
        return self


class Chunking(Settings):
    """How rows are cut into chunks: by calendar period, by size or by count."""

    period: Period | None = None
    size: int | None = Field(default=None, ge=1)
    count: int | None = Field(default=None, ge=1)
    remainder: Literal["keep", "append", "drop"] = "keep"
    """What becomes of the rows left over after the last full chunk of `size`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.period, self.size, self.count].count(None) != 2:
            raise ValueError("give exactly one of period, size and count")
        return self

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.model_dump(exclude_defaults=True).items())


class Labels(Settings):
    """Targets that arrive later, in a source of their own."""

    source: Source
    key: Names
    """The column, or columns, that both sources share."""
    lookback: Duration = timedelta(days=30)
    """How far back each run rescores the metrics that need targets."""
    timestamp: str | None = None
    """When each label arrived. Of two labels with one key, the later wins."""


def _parse_share(value: Any) -> Any:
    return float(value.strip().removesuffix("%")) / 100 if isinstance(value, str) and "%" in value else value


class Limits(Settings):
    """A threshold that the user sets."""

    lower: float | None = None
    upper: float | None = None
    worse_by: Annotated[float | None, BeforeValidator(_parse_share, json_schema_input_type=str | float | None)] = None
    """For performance: the loss that matters, as a share of the usual value, such as 5%."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.lower is None and self.upper is None) == (self.worse_by is None):
            raise ValueError("give lower, upper or both, or worse_by alone")
        if self.worse_by is not None and not 0 < self.worse_by <= 1:
            raise ValueError("worse_by is a share above 0 and up to 100%; write it like 5% or 0.05")
        if self.lower is not None and self.upper is not None and self.lower > self.upper:
            raise ValueError("lower is above upper")
        return self


def _parse_threshold(value: Any) -> Any:
    # Checked here because a union would report one failure for each of its members.
    if isinstance(value, dict):
        return Limits.model_validate(value)
    if isinstance(value, Limits) or value in ("calibrated", "std"):
        return value
    raise ValueError("write calibrated, std or {lower: …, upper: …}")


Threshold = Annotated[Literal["calibrated", "std"] | Limits, BeforeValidator(_parse_threshold)]


class MetricChoice(Settings):
    """One entry of `metrics`: a name, or `{name: {option: value}}`. In Python, a function or class may be the name."""

    metric: str | Callable[..., Any]
    threshold: Threshold | None = None
    columns: Names | None = None
    options: dict[str, Any] = {}

    @field_serializer("metric")
    def _as_import_path(self, metric: Any) -> str:
        return metric if isinstance(metric, str) else f"{metric.__module__}:{metric.__qualname__}"


def _parse_metric(entry: Any) -> Any:
    if isinstance(entry, MetricChoice) or (isinstance(entry, dict) and "metric" in entry):
        return entry
    if not isinstance(entry, dict):
        return {"metric": entry}
    if len(entry) != 1 or not isinstance(next(iter(entry.values())) or {}, dict):
        raise ValueError("write a metric as its name, or as {name: {option: value}}")
    [(metric, given)] = entry.items()
    options = dict(given or {})
    shared = {key: options.pop(key) for key in ("threshold", "columns") if key in options}
    return {"metric": metric, "options": options, **shared}


MetricEntry = Annotated[MetricChoice, BeforeValidator(_parse_metric, json_schema_input_type=str | dict[str, Any])]
