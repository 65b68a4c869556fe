"""Seeded frames, and short ways to score them."""

from string import ascii_lowercase

import numpy as np
import pandas as pd

from drift_tasks import Monitor

NUMERIC_DRIFT = ["kolmogorov_smirnov", "wasserstein", "jensen_shannon", "hellinger", "psi"]
CATEGORY_DRIFT = ["chi2", "l_infinity", "jensen_shannon", "hellinger", "psi"]
MODEL = {"prediction": "predicted", "score": "score", "target": "true"}
CLASSES = ["bus", "car", "van"]
MULTICLASS = {"prediction": "predicted", "score": {name: f"p_{name}" for name in CLASSES}, "target": "true"}
REGRESSION = {"prediction": "predicted", "target": "true"}
RANKING = {"group": "query", "score": "score", "target": "true"}


def features(n, seed=0):
    random = np.random.default_rng(seed)
    a = random.standard_normal(n)
    kind = random.choice(["x", "y", "z"], n, p=[0.6, 0.3, 0.1])
    return pd.DataFrame({"a": a, "b": np.exp(a / 2 + random.standard_normal(n) / 2), "kind": kind})


def binary(n, seed=0):
    frame, random = features(n, seed), np.random.default_rng([seed, 1])
    chance = 1 / (1 + np.exp(0.7 - 2 * frame.a))
    true = (random.random(n) < chance).astype(int)
    return frame.assign(score=(chance**1.5).round(3), predicted=(chance > 0.5).astype(int), true=true)


def multiclass(n, seed=0):
    frame, random = features(n, seed), np.random.default_rng([seed, 1])
    logits = np.array([frame.a, 0.5 - frame.a, np.log(frame.b)]) + random.standard_normal((3, n))
    chances, names = np.exp(logits) / np.exp(logits).sum(axis=0), np.array(CLASSES)
    true = names[(logits + random.gumbel(size=logits.shape)).argmax(axis=0)]
    scores = {f"p_{name}": chance for name, chance in zip(CLASSES, chances, strict=True)}
    return frame.assign(**scores, predicted=names[chances.argmax(axis=0)], true=true)


def regression(n, seed=0):
    frame, random = features(n, seed), np.random.default_rng([seed, 1])
    predicted = 50 + 5 * frame.a
    return frame.assign(predicted=predicted, true=predicted + np.sqrt(frame.b) * random.standard_normal(n))


def ranking(n, seed=0):
    """Queries of ten rows, with tied scores and graded relevance."""
    frame, random = features(n, seed), np.random.default_rng([seed, 1])
    true = np.digitize(frame.a + random.standard_normal(n), [1.3, 2.2, 3])
    return frame.assign(query=[f"q{seed}-{row // 10}" for row in range(n)], score=frame.a.round(1), true=true)


def texts(n, seed=0):
    """Sentences of made-up words, of which a few are common and many rare."""
    random = np.random.default_rng(seed)
    words = np.array(["".join(word) for word in np.random.default_rng(0).choice(list(ascii_lowercase), (300, 4))])
    chances = 1 / np.arange(1, 301)
    drawn = words[random.choice(300, (n, 14), p=chances / chances.sum())].tolist()
    return pd.DataFrame({"message": [" ".join(row[: random.integers(4, 15)]) for row in drawn]})


def vectors(n, seed=0, dimensions=16, encoder=0):
    """Unit vectors around twenty topics."""
    random = np.random.default_rng([seed, 1])
    topics = np.random.default_rng(encoder).standard_normal((20, dimensions))
    found = topics[random.integers(20, size=n)] + 0.4 * random.standard_normal((n, dimensions))
    return pd.DataFrame({"vector": list((found / np.linalg.norm(found, axis=1, keepdims=True)).astype(np.float32))})


def by_day(frame, rows, first="2026-01-05"):
    return frame.assign(time=pd.Timestamp(first) + pd.to_timedelta(np.arange(len(frame)) // rows, "D"))


def scored(reference, analysis, size=1000, **settings):
    chunk = {} if "timestamp" in settings or "chunk" in settings else {"chunk": {"size": size}}
    return Monitor(**chunk, **settings).fit(reference).score(analysis).to_frame()


def one(frame, metric, feature="", **where):
    rows = frame[(frame.metric == metric) & (frame.feature == feature)]
    for column, value in where.items():
        rows = rows[rows[column] == value]
    [(_, row)] = rows.iterrows()
    return row


def alerts(frame):
    rows = frame[frame.status == "alert"]
    return set(zip(rows.metric, rows.feature, strict=True))
