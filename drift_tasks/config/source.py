"""Where rows come from."""

from pathlib import Path

from pydantic import PrivateAttr, SecretStr, ValidationInfo, model_validator

from drift_tasks.config.base import Settings


class Source(Settings):
    """Files (`path`), or a database (`conn_id` or `url`) with a `table` or a `query`."""

    path: str | None = None
    """A file, folder or glob, relative to the monitor's file, or a URL such as s3://bucket/key."""
    conn_id: str | None = None
    """The Airflow connection of the database or the object store."""
    url: SecretStr | None = None
    """A SQLAlchemy URL, in place of conn_id."""
    table: str | None = None
    query: str | None = None

    _folder: Path = PrivateAttr(default_factory=Path)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> "Source":
        if [self.path, self.table, self.query].count(None) != 2:
            raise ValueError("give exactly one of path, table and query")
        if self.path is None and (self.conn_id is None) == (self.url is None):
            raise ValueError("a table or query needs either conn_id or url")
        if info.context:
            self._folder = info.context["folder"]
        return self

    @property
    def location(self) -> str:
        """The path, made absolute if it is local."""
        assert self.path is not None
        return self.path if "://" in self.path else str((self._folder / Path(self.path).expanduser()).absolute())

    def identity(self) -> list[str | None]:
        """What tells this source's rows from another's. The way to connect is left out: it differs between hosts."""
        return [self.path, self.table, self.query]
