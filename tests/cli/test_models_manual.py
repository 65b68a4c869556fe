"""Each example of docs/models.md runs from files to history, on data that has the fault which it is for."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.engine.samples import binary, by_day, ranking, regression, texts, vectors

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n(?:(?!^## ).)*?```yaml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
ROWS, DAYS = 400, 8
IS_LAST_DAY = np.arange(ROWS * DAYS) >= ROWS * (DAYS - 1)
IS_NEW_TOPIC = IS_LAST_DAY & (np.arange(ROWS * DAYS) % 12 == 0)


def forecasts(n):
    rows = regression(n)
    return pd.DataFrame({"forecast": rows.predicted * (1 + 0.08 * IS_LAST_DAY), "sold": rows.true})


def probabilities(n):
    rows = binary(n)
    return pd.DataFrame({"p_default": rows.score / (1 + 9 * IS_LAST_DAY), "defaulted": rows.true})


def claims(n):
    """Only a few rows go wrong, but they weigh most."""
    rows = regression(n)
    exposure = np.where(np.arange(n) % 12, 0.1, 10)
    return pd.DataFrame({"expected_cost": rows.predicted, "cost": rows.true + 2 * IS_NEW_TOPIC, "exposure": exposure})


def searches(n):
    rows = ranking(n)
    score = rows.score.mask(IS_LAST_DAY, -rows.score)
    return pd.DataFrame({"query_id": rows["query"], "rank_score": score, "clicked": rows.true > 0})


def messages(n):
    return texts(n).assign(message=lambda rows: rows.message.mask(IS_NEW_TOPIC, "contactless " + rows.message))


def embedded(n):
    topic = vectors(1, encoder=5).vector[0]
    pairs = zip(vectors(n).vector, IS_NEW_TOPIC, strict=True)
    return pd.DataFrame({"vector": [topic + vector / 3 if is_new else vector for vector, is_new in pairs]})


def calls(n):
    columns = {"prompt": messages(n).message, "answer": texts(n, 1).message, "prompt_vector": embedded(n).vector}
    return pd.DataFrame(columns | {"latency_ms": regression(n).b})


CASES = {
    "Forecasts": (forecasts, ["predictions are too high by 3.9"]),
    "Probabilities": (probabilities, ["log loss", "brier score", "scores say"]),
    "Weights": (claims, ["predictions are too low by 1."]),
    "Rankings": (searches, ["realized ndcg", "realized mrr"]),
    "Text": (messages, ['message: texts with "contactless" rare → 8.2 %']),
    "Embeddings": (embedded, ["rows form a cluster"]),
    "A language model's prompts": (calls, ['prompt: texts with "contactless"', "prompt_vector: about"]),
}


@pytest.mark.parametrize("heading", EXAMPLES)
def test_the_example_alerts_on_the_day_of_its_fault(drift, heading):
    make, expected = CASES[heading]
    settings = yaml.safe_load("{name: a, source: {path: a.parquet}, timestamp: at}")
    settings |= {"reference": {"start": "2026-01-05", "end": "2026-01-11"}} | yaml.safe_load(EXAMPLES[heading])
    rows = by_day(make(ROWS * DAYS), ROWS).rename(columns={"time": settings["timestamp"]})
    rows.to_parquet("a.parquet")
    Path("calls").mkdir()
    rows.to_json("calls/january.jsonl", orient="records", lines=True, date_format="iso")
    Path("a.yaml").write_text(yaml.safe_dump(settings))
    drift("run a.yaml --end 2026-01-13 --fail-on-drift", code=3)
    stored = json.loads(drift(f"history {settings['name']} --format json").stdout)
    told = "\n".join(f"{row['feature']}: {row['note']}" for row in stored if row["status"] == "alert")
    assert [words for words in expected if words not in told] == [], told
