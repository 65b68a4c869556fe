"""Every metric by name. A file under this folder is found by being here."""

from importlib import import_module
from pkgutil import walk_packages

from pydantic import ValidationError

from drift_tasks.config import Monitor
from drift_tasks.config.base import problems_in
from drift_tasks.config.parts import MetricChoice
from drift_tasks.engine.metrics.base import REGISTRY, Metric
from drift_tasks.engine.metrics.custom import custom_metric
from drift_tasks.errors import ConfigError, suggestion

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

NAMES = sorted(REGISTRY)


def build(choice: MetricChoice) -> Metric:
    name = choice.metric
    if not isinstance(name, str) or ":" in name:
        return custom_metric(choice)
    if name not in REGISTRY:
        hint = suggestion(name, NAMES) or f" The metrics are {', '.join(NAMES)}."
        raise ConfigError(f"metrics: unknown metric {name!r}.{hint}")
    try:
        return REGISTRY[name](**{**choice.options, "name": name})
    except ValidationError as error:
        raise ConfigError(*(f"metrics: {name}: {problem}" for problem in problems_in(error))) from None


def check_choices(monitor: Monitor) -> None:
    """Refuse unknown metrics and options, all at once, before any data is read."""
    problems = []
    for choice in monitor.metrics or []:
        try:
            build(choice)
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
