"""The monitor: every key of a YAML file."""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, field_validator, model_validator

from drift_tasks.config.alerts import Alerts
from drift_tasks.config.base import Duration, Names, Settings, Timezone, problems_in
from drift_tasks.config.parts import Chunking, Kind, Labels, MetricEntry, Problem, Reference, Threshold
from drift_tasks.config.periods import Period, Window, to_utc
from drift_tasks.config.source import Source
from drift_tasks.config.yaml_file import read_yaml
from drift_tasks.errors import ConfigError

if TYPE_CHECKING:
    from drift_tasks.engine.baseline import Baseline

SCHEDULE_PERIODS: dict[str, Period] = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month"}
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"


def as_label(value: Any) -> Any:
    """A class as the engine spells it: 1.0 and 1 are "1", and True is "true"."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


Label = Annotated[str, BeforeValidator(as_label, json_schema_input_type=str | float | bool)]


class Monitor(Settings):
    """What to watch. A scheduled monitor needs name, source, timestamp and reference; in Python all are optional."""

    name: str | None = Field(default=None, json_schema_extra={"pattern": f"^{_NAME}$"})
    """Identifies the monitor in history. Its DAG is drift_<name>."""
    source: Source | None = None
    """Where the rows are."""
    timestamp: str | None = None
    """The column that says when each row was scored."""
    timestamp_format: str | None = None
    """A strptime pattern such as %d/%m/%Y, or epoch_s, epoch_ms, epoch_us or epoch_ns."""
    timezone: Timezone = "UTC"
    """Where days begin, and the zone of times that have no offset."""
    reference: Reference | None = None
    schedule: str = "daily"
    """hourly, daily, weekly, monthly or a cron line."""
    delay: Duration = timedelta(0)
    """How long to wait after a window's end before scoring it."""
    recheck: Duration | None = None
    """How far back a live run looks for rows that have changed. Default: 7d, or 1d for windows under a day."""
    chunk: Chunking | None = None
    """Default: the schedule's period."""
    features: Names | None = None
    """Default: every column with no other role."""
    ignore: Names = []
    """Columns that are not features."""
    keys_and_dates: Names = []
    """Columns of which only the nulls and repeats are watched. Without `features`, such columns are found too."""
    categorical: Names = []
    continuous: Names = []
    text: Names = []
    """Columns of free text."""
    embeddings: Names = []
    """Columns whose values are lists of numbers, all of one length."""
    personal: dict[str, bool] = {}
    """Whether a column's values identify people, where the guess is wrong. Such values are never stored or shown."""
    prediction: str | None = None
    score: str | dict[Label, str] | None = None
    """The probability of the positive class, or {class: column} for a multiclass model."""
    target: str | None = None
    problem: Problem | None = None
    """Default: inferred from the score, the prediction and the target."""
    group: str | None = None
    """For a ranking: the column that says which query a row belongs to."""
    weight: str | None = None
    """The column that says how much each row counts in the measures of performance."""
    positive_label: Label | None = None
    estimator: Literal["plain", "weighted"] = "plain"
    """weighted refits a classifier's calibration for each chunk, on the reference rows that resemble it."""
    version: str | None = None
    """The column that names the model's version. Each version gets its own normal for scores and estimates."""
    labels: Labels | None = None
    segments: Names = []
    """Columns for each of whose values every metric is computed again."""
    metrics: list[MetricEntry] | None = Field(default=None, min_length=1)
    threshold: Threshold = "calibrated"
    false_alarm_rate: float = Field(default=0.01, gt=0, le=0.5)
    """The share of runs that may alert when nothing changed."""
    min_effect: float = Field(default=0.05, ge=0)
    """Changes smaller than this, in standard deviations or their equivalent, never alert."""
    alerts: Alerts = Alerts()

    _file: Path | None = PrivateAttr(default=None)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ConfigError(*problems_in(error)) from None

    # Without this mark pydantic would route all validation through __init__ and lose the file's folder.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def from_yaml(cls, path: str | PathLike[str]) -> Monitor:
        file = Path(path)
        try:
            monitor = cls.model_validate(read_yaml(file), context={"folder": file.absolute().parent})
        except ValidationError as error:
            raise ConfigError(*(f"{file.name}: {problem}" for problem in problems_in(error))) from None
        monitor._file = file.absolute()
        return monitor

    def fit(self, reference: Any) -> "Baseline":
        """Learn what is normal from a pandas frame, or from anything that offers an Arrow stream."""
        from drift_tasks.engine.fitting import fit

        return fit(self, reference)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(_NAME, name):
            raise ValueError(
                "use up to 100 of the letters A to Z, digits, _, . and -, and start with a letter or digit"
            )
        return name

    @field_validator("schedule")
    @classmethod
    def _check_schedule(cls, schedule: str) -> str:
        if (word := schedule.lower().removeprefix("@")) in SCHEDULE_PERIODS:
            return word
        from croniter import croniter

        if len(schedule.split()) != 5 or not croniter.is_valid(schedule):
            raise ValueError(f"{schedule!r} is not {', '.join(SCHEDULE_PERIODS)} or a cron line")
        return schedule

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        problems = [f"{name!r} is categorical and continuous" for name in self.categorical if name in self.continuous]
        others = [self.timestamp, self.prediction, *self.score_columns, self.target, self.group, self.weight]
        others += [self.version, *self.segments, *self.categorical, *self.continuous, *self.ignore]
        for key, names, taken in (("text", self.text, self.embeddings), ("embeddings", self.embeddings, [])):
            problems += [f"{name!r} is under {key} and has another role" for name in names if name in others + taken]
        compared = [self.timestamp, self.prediction, *self.score_columns, self.target, self.version, *self.segments]
        compared += [*(self.features or []), *self.categorical, *self.continuous, *self.ignore, *self.unstructured]
        problems += [
            f"{name!r} is under keys_and_dates and has another role" for name in self.keys_and_dates if name in compared
        ]
        if self.chunking.period and not self.timestamp:
            problems.append("chunks by period need a timestamp column")
        if self.reference and self.reference.exclude and not self.timestamp:
            problems.append("reference.exclude needs a timestamp column")
        if self.labels and self.labels.source.sample:
            problems.append("labels cannot be sampled; give sample to the monitor's source")
        if self.labels and not self.target:
            problems.append("labels needs target, the name of the label column")
        if self.problem == "ranking" and not self.group:
            problems.append("a ranking needs group, the column that says which query a row belongs to")
        if self.group and self.problem not in (None, "ranking"):
            problems.append(f"group is for a ranking, and the problem is {self.problem}")
        if self.group and (isinstance(self.score, dict) or not (self.score or self.prediction)):
            problems.append("a ranking needs score, one column whose highest values come first")
        if self.weight and self.weight in self.categorical:
            problems.append(f"{self.weight!r} is the weight, and so cannot be categorical")
        if self.version and not (self.prediction or self.score):
            problems.append("version needs prediction or score")
        if self.version in [*self.segments, *(self.features or [])]:
            problems.append(f"{self.version!r} is the version, and so cannot be under segments or features")
        if self.by_weekday and self.chunking.period not in ("hour", "day"):
            problems.append("reference.by_weekday needs chunks of a day or an hour")
        if problems:
            raise ValueError("\n".join(problems))
        return self

    def require_pipeline_settings(self) -> None:
        """Refuse a monitor that can only be used on frames in Python."""
        missing = [key for key in ("name", "source", "timestamp", "reference") if getattr(self, key) is None]
        problems = [f"{key} is required" for key in missing]
        if self.reference and not (self.reference.start or self.reference.rolling or self.reference.source):
            problems.append("reference needs start and end, rolling, or a source of its own")
        if problems:
            raise ConfigError(*problems)

    @property
    def file(self) -> Path | None:
        """The YAML file that it was read from."""
        return self._file

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def by_weekday(self) -> bool:
        return self.reference is not None and self.reference.by_weekday

    @property
    def chunking(self) -> Chunking:
        """The chunking in force. Under a cron line, the default is one chunk for each window."""
        if self.chunk:
            return self.chunk
        if not self.timestamp:
            return Chunking(count=10)
        period = SCHEDULE_PERIODS.get(self.schedule)
        return Chunking(period=period) if period else Chunking(count=1)

    @property
    def reference_window(self) -> Window | None:
        if self.reference and self.reference.start and self.reference.end:
            return Window(to_utc(self.reference.start, self.zone), to_utc(self.reference.end, self.zone))
        return None

    @property
    def score_columns(self) -> list[str]:
        return list(self.score.values()) if isinstance(self.score, Mapping) else [self.score] if self.score else []

    @property
    def unstructured(self) -> dict[str, Kind]:
        """The columns of text and of embeddings."""
        texts: dict[str, Kind] = dict.fromkeys(self.text, "text")
        return texts | dict.fromkeys(self.embeddings, "embedding")

    @property
    def role_columns(self) -> list[str]:
        """The columns that are not features unless `features` lists them."""
        keys = self.labels.key if self.labels else []
        model = [self.prediction, *self.score_columns, self.target, self.group, self.weight, self.version]
        named = [self.timestamp, *model, *self.segments, *keys, *self.keys_and_dates, *self.unstructured]
        return list(dict.fromkeys(name for name in named if name))

    @property
    def sources(self) -> list[Source | None]:
        """Those of the rows, of the reference and of the labels."""
        return [self.source, *(part.source if part else None for part in (self.reference, self.labels))]

    def time_format(self, source: Source) -> str | None:
        """Another source shares the monitor's pattern, but not its epoch unit: a wrong unit would go unnoticed."""
        is_unit = (self.timestamp_format or "").startswith("epoch_")
        return source.timestamp_format or (None if is_unit and source != self.source else self.timestamp_format)

    def fit_settings(self) -> dict[str, Any]:
        """The settings that shape results, as JSON. They hold no source, and so no secret."""
        left_out = {"name", "source", "labels", "alerts", "reference", "delay", "recheck"}
        settings = self.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
        if self.reference:
            settings["reference"] = self.reference.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
        return settings

    @property
    def settings_hash(self) -> str:
        """Changes when the same rows may give other results."""
        return self.hash_with_sources(self.fit_settings())

    def hash_with_sources(self, settings: dict[str, Any]) -> str:
        """The `settings_hash` of a monitor that has these `fit_settings` and this one's sources."""
        return short_hash([settings, [source and source.identity() for source in self.sources]])


def measuring_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a monitor's `fit_settings` that say what is measured. One baseline serves any way of judging it."""
    kept = {key: value for key, value in settings.items() if key not in ("threshold", "false_alarm_rate", "min_effect")}
    if "metrics" in kept:
        kept["metrics"] = [{key: one[key] for key in one if key != "threshold"} for one in kept["metrics"]]
    return kept


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]
