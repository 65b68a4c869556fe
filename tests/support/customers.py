"""Returning customers, whose personal values must stay at the source. All are made up from numbers."""

import re

import numpy as np
import pandas as pd
import sqlalchemy as sa

from drift_tasks.engine.storage import unpack
from tests.support.stored_results import day

ROWS_A_DAY = 150
PERSONAL = re.compile(r"@example|Surname\d|4915112\d{6}(?!\.\d*[1-9])|4,915,1|4\.915\d*e\+|\+1 555")
MONITOR = """\
name: customers
source: {path: customers.parquet}
timestamp: at
reference: {start: 2026-03-01, end: 2026-03-05}
segments: [agent]
"""


def customers():
    """On days 1 to 4 all is as usual. On day 5 one stranger has a third of the rows, and `region` has a new value."""
    chance, n = np.random.RandomState(0), 6 * ROWS_A_DAY
    number, who = np.arange(n) // ROWS_A_DAY + 1, chance.randint(60, size=n)
    is_odd = (number == 5) & (np.arange(n) % 3 == 0)
    who[is_odd] = 999
    return pd.DataFrame(
        {
            "at": [day(int(one)) + pd.Timedelta(minutes=place % ROWS_A_DAY) for place, one in enumerate(number)],
            "mail_to": [f"user{one}@example.com" for one in who],
            "full_name": [f"Given Surname{one}" for one in who],
            "phone": 4_915_112_340_001 + 7 * who,
            "remark": np.where(is_odd, "call +1 555 010 0199", chance.choice(["fine", "late"], n)),
            "region": np.where(is_odd, "west", chance.choice(["north", "south"], n)),
            "agent": [f"agent{one}@example.com" for one in chance.randint(2, size=n)],
            "amount": chance.normal(100, 10, n),
        }
    )


def all_text_in(url):
    """Every cell of a history, with the baselines unpacked."""
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        cells = [
            cell for table in tables for row in connection.exec_driver_sql(f"select * from {table}") for cell in row
        ]
    return "\n".join(spelled(unpack(cell)) if isinstance(cell, bytes) else str(cell) for cell in cells)


def spelled(tree):
    if isinstance(tree, dict | list):
        return " ".join(map(spelled, [*tree, *tree.values()] if isinstance(tree, dict) else tree))
    if isinstance(tree, np.ndarray):
        return str(tree.tolist()) if tree.dtype.kind == "f" else ""
    return str(tree.to_pylist() if hasattr(tree, "to_pylist") else tree)
