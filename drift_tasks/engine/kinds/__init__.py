"""The kinds of column, each in a module of its own."""

from drift_tasks.config.parts import Kind
from drift_tasks.engine.kinds.base import ColumnKind
from drift_tasks.engine.kinds.categorical import Categorical
from drift_tasks.engine.kinds.continuous import Continuous
from drift_tasks.engine.kinds.embedding import Embedding
from drift_tasks.engine.kinds.presence import Presence
from drift_tasks.engine.kinds.text import Text

KINDS: dict[Kind, ColumnKind] = {
    "continuous": Continuous(),
    "categorical": Categorical(),
    "text": Text(),
    "embedding": Embedding(),
    "presence": Presence(),
}
