"""Seeded data for the speed benchmark. Imported by our environment and by the peers'."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

UNIVARIATE = ("kolmogorov_smirnov", "wasserstein", "jensen_shannon", "hellinger", "chi2", "l_infinity")
MEASURES = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "specificity", "f1")
FOUR_FAMILIES = ("univariate", "reconstruction", "estimated", "realized")


@dataclass(frozen=True)
class Workload:
    reference_rows: int = 300_000
    analysis_rows: int = 1_000_000
    chunk: int = 10_000
    continuous: int = 40
    text: int = 10
    most_levels: int = 200
    classes: int = 2
    """0 for a regression."""
    segments: int = 0
    by_day: bool = False
    """Unsorted rows with nulls, in daily chunks of uneven size."""
    families: tuple[str, ...] = FOUR_FAMILIES

    @property
    def features(self) -> list[str]:
        return [f"x{i}" for i in range(self.continuous)] + [f"c{i}" for i in range(self.text)]

    @property
    def score(self) -> str | dict[str, str] | None:
        if self.classes > 2:
            return {f"k{i}": f"score{i}" for i in range(self.classes)}
        return "score" if self.classes else None

    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._frame(self.reference_rows, 1), self._frame(self.analysis_rows, 2)

    def _frame(self, n: int, seed: int) -> pd.DataFrame:
        random = np.random.default_rng(seed)
        shared, columns = random.standard_normal((4, n)), {}
        for i in range(self.continuous):
            values = 0.7 * shared[i % 4] + 0.7 * random.standard_normal(n)
            if seed == 2 and i % 8 == 1:
                values[n // 2 :] += 0.3
            columns[f"x{i}"] = np.exp(values) if i % 3 == 0 else values
            if self.by_day and i % 2:
                columns[f"x{i}"][random.random(n) < 0.03] = np.nan
        for i, levels in enumerate(np.geomspace(2, self.most_levels, self.text).round().astype(int)):
            names, weights = np.array([f"level {k}" for k in range(levels)], object), np.arange(1, levels + 1) ** -0.5
            columns[f"c{i}"] = names[random.choice(levels, n, p=weights / weights.sum())]
        if self.segments:
            columns["segment"] = np.array([f"s{k}" for k in range(self.segments)], object)[
                random.integers(self.segments, size=n)
            ]
        if self.by_day:
            seconds = random.integers(n // self.chunk * 86_400, size=n)
            columns["time"] = pd.Timestamp(f"202{3 + seed}-01-01") + pd.to_timedelta(seconds, "s")
        return pd.DataFrame(columns | self._model(shared, random))

    def _model(self, shared: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        n = shared.shape[1]
        if not self.classes:
            predicted = 50 + 5 * shared[0]
            return {"predicted": predicted, "true": predicted + np.exp(shared[1] / 3) * random.standard_normal(n)}
        logits = np.array([shared[k % 4] + random.standard_normal(n) / 2 for k in range(self.classes)])
        chances = np.exp(logits) / np.exp(logits).sum(axis=0)
        predicted, true = chances.argmax(axis=0), (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
        if self.classes == 2:
            return {"score": chances[1], "predicted": predicted, "true": true}
        names = np.array([f"k{k}" for k in range(self.classes)], object)
        scores = {f"score{k}": chances[k] for k in range(self.classes)}
        return scores | {"predicted": names[predicted], "true": names[true]}


MAIN = Workload()
SMALLER = replace(MAIN, reference_rows=100_000, analysis_rows=200_000)
WORKLOADS = {
    "main": MAIN,
    "5,000 rows": replace(MAIN, reference_rows=5_000, analysis_rows=5_000, chunk=500),
    "1,000 columns": replace(MAIN, reference_rows=20_000, analysis_rows=20_000, chunk=2_000, continuous=800, text=200),
    "1,000 small chunks": replace(SMALLER, reference_rows=20_000, chunk=200, continuous=16, text=4),
    "100,000 levels": replace(SMALLER, reference_rows=300_000, continuous=4, text=4, most_levels=100_000),
    "multiclass": replace(SMALLER, classes=5),
    "50 segments": replace(SMALLER, analysis_rows=100_000, chunk=20_000, continuous=16, text=4, segments=50),
    "uneven days, nulls": replace(SMALLER, chunk=5_000, by_day=True),
    "domain classifier": replace(SMALLER, reference_rows=40_000, analysis_rows=40_000, families=("domain",)),
    "DLE": replace(MAIN, classes=0, families=("dle",)),
}
PSI = replace(MAIN, reference_rows=100_000, continuous=50, text=0, families=("psi",))
# Ours alone, for how time grows.
GROWTH = {
    "base": replace(SMALLER, reference_rows=60_000),
    "10 × rows": replace(SMALLER, reference_rows=600_000, analysis_rows=2_000_000),
    "10 × columns": replace(SMALLER, reference_rows=60_000, continuous=400, text=100),
}
