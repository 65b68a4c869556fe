"""CSV that a spreadsheet shows and does not run."""

import io

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# Where the list separator is a semicolon, Excel ignores the quotes of later fields and starts a cell after each one.
_FORMULA_START = r"(^|[;\t\r\n])([\s\"]*[=+\-@＝＋－＠])"


def to_csv(table: pa.Table) -> str:
    """Text that could pass for a formula gets a leading apostrophe. Numbers stay as they are."""
    columns = [_as_text(column) if pa.types.is_string(column.type) else column for column in table.columns]
    names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
    text = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns, names=names), text)
    return text.getvalue().decode()


def _as_text(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, _FORMULA_START, r"\1'\2")
