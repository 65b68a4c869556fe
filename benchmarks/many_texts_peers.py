"""Evidently's CPU seconds on a tenth and a fifth of the rows. `many_texts.py` runs this with the peers' Python."""

import json
import sys
import time
import warnings

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.legacy.metrics.data_drift.embedding_drift_methods import model
from evidently.legacy.utils.data_drift_utils import calculate_text_drift_score
from evidently.metrics import ValueDrift
from evidently.metrics.embeddings import EmbeddingsDrift
from topics import many


def report(key, reference, day):
    """With the typical words or the map, as ours has."""
    if key == "text":
        definition, metric = DataDefinition(text_columns=["x"]), ValueDrift(column="x")
    else:
        definition, metric = DataDefinition(embeddings={"x": list(day.columns)}), EmbeddingsDrift(embeddings_name="x")
    Report([metric]).run(*(Dataset.from_pandas(frame, definition) for frame in (day, reference)))


def bare_score(key, reference, day):
    if key == "text":
        calculate_text_drift_score(reference.x, day.x, bootstrap=False)
    else:
        model()(day, reference)


def timed(job, cache, key, *sizes):
    values = (many(cache, key, n, seed) for seed, n in enumerate(sizes))
    frames = [pd.DataFrame({"x": one}) if key == "text" else pd.DataFrame(one).add_prefix("x") for one in values]
    started = time.process_time()
    job(key, *frames)
    return time.process_time() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cache, key, reference_rows, rows = *sys.argv[1:3], *map(int, sys.argv[3:])
    jobs = {"report": report, "bare score": bare_score}
    sizes = (rows // 10, rows // 5)
    print(json.dumps({name: [timed(job, cache, key, reference_rows, n) for n in sizes] for name, job in jobs.items()}))
