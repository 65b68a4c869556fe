"""A word among a text file's numbers makes text of its own window only, however many windows the file holds."""

import pyarrow as pa
import pyarrow.compute as pc

from drift_tasks.sources.files.text_types import are_words, convert

_KIND = b"kind of its numbers"


def unsettled(name: str, kind: str) -> pa.Field:
    """The field of a column that stays as written until its rows are parted into windows."""
    return pa.field(name, pa.string(), metadata={_KIND: kind})


def settled(batch: pa.RecordBatch, keep_words: bool = True) -> pa.RecordBatch:
    """Such columns as numbers. If these rows have a word to keep, as text with the numbers spelled plainly."""
    for place, field in enumerate(batch.schema):
        if kind := (field.metadata or {}).get(_KIND):
            text = batch.column(place)
            is_word = are_words(text)
            values = convert(pc.if_else(is_word, pa.nulls(len(text), text.type), text), kind.decode())
            if is_word.true_count and keep_words:
                values = pc.if_else(is_word, text, values.cast(pa.string()))
            batch = batch.set_column(place, field.name, values)
    return batch
