"""Where rows come from."""

from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, model_validator

from drift_tasks.config.base import ConnId, Duration, Settings, Timezone


class Place(NamedTuple):
    """Where a source is, as hashes. Its password is no part of it."""

    address: str
    name: str
    """The part of the address that stays when the same data moves to another host or folder."""


class Source(Settings):
    """Files (`path`), or a database (`conn_id` or `url`) with a `table` or a `query`."""

    path: str | None = None
    """A file, folder or glob, relative to the monitor's file, or a URL such as s3://bucket/key."""
    conn_id: ConnId | None = None
    """The Airflow connection of the database or the object store."""
    url: SecretStr | None = None
    """A SQLAlchemy URL, in place of conn_id."""
    table: str | None = None
    query: str | None = None
    """One SELECT. It may name the ends of the span that is read, as :start and :end."""
    where: str | None = None
    """A SQL condition that picks the rows, for files too."""
    partition: str | None = None
    """A date column or folder key that follows the timestamp. Only a window's own partitions are read."""
    sample: int | None = Field(default=None, ge=1000)
    """About so many rows of each window are fetched from a database. Rows and nulls are still counted exactly."""
    timezone: Timezone | None = None
    """Of stored times that have no offset. Default: the monitor's."""
    timestamp_format: str | None = None
    """How this source writes its times. Default: as the monitor's timestamp_format says."""
    timeout: Duration = Field(default=timedelta(minutes=30), gt=timedelta(0))
    """The longest wait for the next rows."""
    format: Literal["parquet", "csv", "jsonl", "delta", "iceberg"] | None = None
    """Default: by the file's extension, or by what the folder holds."""
    delimiter: str | None = Field(default=None, pattern=r"^[\x01-\x09\x1f !#-~]$")
    """The character between a CSV file's cells. Default: whichever of , ; | and tab the file uses."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file. Needed only if its numbers, such as 1,234, do not show it."""
    encoding: str = "utf-8"
    """Of a CSV file, such as cp1252 or utf-16."""

    _folder: Path = PrivateAttr(default_factory=Path)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if [self.path, self.table, self.query].count(None) != 2:
            raise ValueError("give exactly one of path, table and query")
        if self.path is None and (self.conn_id is None) == (self.url is None):
            raise ValueError("a table or query needs either conn_id or url")
        if self.path is not None and self.url is not None:
            raise ValueError("url is the address of a database; write the URL of files in path")
        if self.path is None and self._file_options():
            raise ValueError(f"only files take {' or '.join(self._file_options())}")
        if self.path is not None and self.sample:
            raise ValueError("only a table or a query takes sample")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding; write one such as cp1252") from None
        if info.context:
            self._folder = info.context["folder"]
        return self

    @property
    def location(self) -> str:
        """The path, made absolute if it is local."""
        assert self.path is not None
        return self.path if "://" in self.path else str(self.resolve(self.path))

    def resolve(self, path: str) -> Path:
        """A local path, taken from the folder of the monitor's file."""
        return (self._folder / Path(path).expanduser()).absolute()

    def identity(self) -> list[str | None]:
        """What tells this source's rows from another's. The way to connect is left out: it differs between hosts."""
        reading = self.model_dump(include={"where", "sample", "timezone", "timestamp_format"}, exclude_defaults=True)
        options = [f"{key}={value}" for key, value in (self._file_options() | reading).items()]
        return [self.path, self.table, self.query, *options]

    def _file_options(self) -> dict[str, str]:
        return self.model_dump(include={"format", "delimiter", "decimal", "encoding"}, exclude_defaults=True)
