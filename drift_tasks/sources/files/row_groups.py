"""Large row groups of local Parquet files, which are read where they are. Copying one costs more than scoring it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import pyarrow as pa

from drift_tasks.sources.nesting import assemble

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_REMOTE_BUFFER_BYTES = 64 * 2**20  # shared by the columns of a remote file, for which each read is a request


@dataclass(frozen=True)
class RowGroup:
    path: str
    version: str
    number: int
    columns: dict[str, str]
    """Each column's name in the file, by the name that it is given."""
    coded: list[str]

    def read(
        self, names: Sequence[str], rows_at_a_time: int, footers: dict[str, "pq.FileMetaData"]
    ) -> Iterator[pa.RecordBatch]:
        """Raises OSError rather than give a value that the file did not have when the group was noted.

        `footers` is filled by path, so that each is parsed once.
        """
        chosen = {self.columns[name]: name for name in names}
        with pa.OSFile(self.path) as file:
            self._require_unchanged()
            parquet = open_parquet(file, footers.get(self.path), self.coded, len(names))
            footers[self.path] = parquet.metadata
            # Single columns are asked for by several threads at once.
            for batch in parquet.iter_batches(rows_at_a_time, [self.number], list(chosen), use_threads=len(names) > 1):
                self._require_unchanged()
                yield assemble(batch, {}, chosen)

    def _require_unchanged(self) -> None:
        if version_of(self.path) != self.version:
            raise OSError("it has changed")


class InPlace(NamedTuple):
    """The wanted rows of a row group."""

    group: RowGroup
    copied: pa.RecordBatch
    """The columns that are not to be read from the group."""
    kept: pa.Array | None
    """Which of the group's rows these are, unless they are all."""
    schema: pa.Schema

    @property
    def num_rows(self) -> int:
        return self.copied.num_rows


def version_of(path: str) -> str:
    """A copy may keep the time of modification, but no program can keep the time of change."""
    status = Path(path).stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def open_parquet(
    file: IO[bytes], metadata: "pq.FileMetaData | None", coded: list[str], n_columns: int
) -> "pq.ParquetFile":
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=coded,
        pre_buffer=False,
        buffer_size=2**16 if isinstance(file, pa.OSFile) else _REMOTE_BUFFER_BYTES // max(n_columns, 16),
        page_checksum_verification=True,
    )
