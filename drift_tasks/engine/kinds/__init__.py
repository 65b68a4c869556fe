"""The kinds of column, each in a module of its own."""

from drift_tasks.config.parts import Kind
from drift_tasks.engine.kinds.base import ColumnKind
from drift_tasks.engine.kinds.categorical import Categorical
from drift_tasks.engine.kinds.continuous import Continuous

KINDS: dict[Kind, ColumnKind] = {"continuous": Continuous(), "categorical": Categorical()}
