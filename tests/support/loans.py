"""A small monitor for the tests of DAGs. Its reference is January 2024, and `amount` jumps on 10 February."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy
import yaml

QUIET_DAY = {"start": "2024-02-05", "end": "2024-02-06"}
DRIFT_DAY = {"start": "2024-02-10", "end": "2024-02-11"}


def loans(amount="amount"):
    random = np.random.default_rng(7)
    times = pd.date_range("2024-01-01", "2024-02-20", freq="2min", inclusive="left", tz="UTC")
    return pd.DataFrame(
        {
            "created_at": times,
            amount: random.normal(100, 10, len(times)) + 30 * (times >= "2024-02-10"),
            "age": random.normal(40, 8, len(times)),
            "region": random.choice(["north", "south"], len(times)),
        }
    )


def write_monitor(file, **settings):
    """Settings that are None are left out. The source is loans.parquet beside the file."""
    defaults = {
        "name": file.stem,
        "source": {"path": "loans.parquet"},
        "timestamp": "created_at",
        "reference": {"start": "2024-01-01", "end": "2024-02-01"},
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump({key: value for key, value in (defaults | settings).items() if value is not None}))
    return file


def measurements(url, monitor):
    """The monitor's rows in the documented relation, in a fixed order."""
    columns = (
        "segment, chunk_start, chunk_index, metric, feature, chunk_end, n_rows, "
        "value, lower_threshold, upper_threshold, sampling_error, p_value, status, note"
    )
    return query(url, f"select {columns} from drift_measurements where monitor = '{monitor}' order by 1, 2, 3, 4, 5")


def query(url, statement):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        return connection.execute(sqlalchemy.text(statement)).all()


def read_lines(file):
    """What a callback has appended to a file, one JSON value a line."""
    return [json.loads(line) for line in Path(file).read_text().splitlines()] if Path(file).exists() else []


def files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]
