"""What is remembered of a window's rows, to tell later whether the source still has the same ones."""

from typing import NamedTuple


class Fingerprint(NamedTuple):
    n_rows: int
    first: int | None = None
    """The earliest time, in microseconds."""
    version: str | None = None
    """The source's cheap sign of change. It may change though the rows have not."""
    digest: str | None = None
    """A hash of the values, unless there are very many."""
    settings: str | None = None
    """The `settings_hash` under which they were judged."""

    def differs(self, other: Fingerprint) -> bool:
        if self.n_rows != other.n_rows:
            return True
        if self.digest and other.digest:
            return self.digest != other.digest
        return bool(self.version and other.version) and self.version != other.version
