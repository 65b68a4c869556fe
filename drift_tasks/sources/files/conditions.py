"""A source's `where`, for files: DuckDB says which rows of each batch meet it."""

import re
from collections.abc import Generator
from contextlib import closing

import pyarrow as pa

from drift_tasks.errors import ConfigError, DataError
from drift_tasks.personal import without_contacts
from drift_tasks.sources.files.stray_words import settled


def words_in(condition: str) -> list[str]:
    """All that may be the name of a column."""
    found = re.findall(r"""'(?:[^']|'')*'|"((?:[^"]|"")+)"|([^\W\d]\w*)""", condition)
    return list(dict.fromkeys(word for quoted, bare in found if (word := quoted.replace('""', '"') or bare)))


def meeting(condition: str, batches: Generator[pa.RecordBatch], timezone: str) -> Generator[pa.RecordBatch]:
    import duckdb

    from drift_tasks.sources.duck import open_duckdb

    def verdicts_of(batch: pa.RecordBatch) -> pa.ChunkedArray:
        rows = database.from_arrow(pa.Table.from_batches([batch]))
        return rows.select(duckdb.SQLExpression(condition).cast(bool)).to_arrow_table().column(0)

    with closing(batches), open_duckdb() as database:
        database.execute("set timezone = ?", [timezone])
        database.execute("set enable_external_access = false")
        for batch in (batch for batch in batches if batch.num_rows):
            try:
                try:
                    verdicts = verdicts_of(batch)
                except duckdb.Error:  # as when it compares a number with a column that a stray word has left as text
                    verdicts = verdicts_of(settled(batch, keep_words=False))
            except duckdb.Error as error:
                kind = DataError if isinstance(error, duckdb.ConversionException) else ConfigError
                raise kind(f"where: {without_contacts(str(error).splitlines()[0])[:300]}") from None
            yield batch.filter(verdicts.combine_chunks())
