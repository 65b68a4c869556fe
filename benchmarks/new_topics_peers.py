"""Evidently's drift scores for the windows of `new_topics.py`, which runs this with the peers' Python."""

import json
import sys
import warnings

import pandas as pd
from evidently.legacy.metrics.data_drift.embedding_drift_methods import distance, model
from evidently.legacy.utils.data_drift_utils import calculate_text_drift_score
from topics import load, trials

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cache, name, every = sys.argv[1:]
    texts, vectors, topics = load(cache, name)
    methods = {
        "text: Evidently": lambda old, new: calculate_text_drift_score(
            pd.Series(texts[old]), pd.Series(texts[new]), bootstrap=False
        ),
        "embeddings: Evidently, model (its default)": lambda old, new: model()(frame(new), frame(old)),
        "embeddings: Evidently, distance": lambda old, new: distance()(frame(new), frame(old)),
    }

    def frame(rows):
        return pd.DataFrame(vectors[rows]).add_prefix("x")

    pairs = [(reference, window) for reference, windows, _ in trials(topics) for window in windows][:: int(every)]
    print(json.dumps({name: [float(score(*pair)[0]) for pair in pairs] for name, score in methods.items()}))
