"""Seeded days of data for the false-alarm benchmark. Imported by our environment and by the peers'."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

SHIFTS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5)
DAYS_PER_SHIFT = 25


@dataclass(frozen=True)
class Scenario:
    reference_days: int = 10
    features: int = 20
    usual_rows: int = 1_000
    new_rows: int = 1_000
    quiet_days: int = 50
    shifts: tuple[float, ...] = ()
    """After the quiet days, x0 is shifted by each of these for DAYS_PER_SHIFT days."""
    mixed: bool = False
    """Correlated columns that are skewed, discrete, categorical or partly null."""
    wobble: tuple[float, float] = (0, 0)
    """Each column's mean has a day-to-day sd from this range."""

    @property
    def day_shifts(self) -> np.ndarray:
        return np.append(np.zeros(self.quiet_days), np.repeat(self.shifts, DAYS_PER_SHIFT))

    def frames(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        random = np.random.default_rng(seed)
        wobble = random.uniform(*self.wobble, self.features)
        reference = self._days(random, wobble, np.zeros(self.reference_days), self.usual_rows, "2025-01-01")
        return reference, self._days(random, wobble, self.day_shifts, self.new_rows, "2025-06-01")

    def _days(self, random, wobble, shifts, rows, first):
        means = wobble[:, None] * random.standard_normal((self.features, len(shifts)))
        means[0] += shifts
        values = random.standard_normal((self.features, len(shifts) * rows))
        if self.mixed:
            values = 0.8 * values + 0.6 * random.standard_normal((3, values.shape[1]))[np.arange(self.features) % 3]
        values += np.repeat(means, rows, axis=1)
        columns = {f"x{i}": _reshaped(z, i, random) if self.mixed else z for i, z in enumerate(values)}
        return pd.DataFrame(columns | {"time": pd.date_range(first, periods=len(shifts)).repeat(rows)})


def _reshaped(z, place, random):
    shapes = (
        lambda: z,
        lambda: np.exp(z),
        lambda: np.exp(2 * z),
        lambda: np.maximum(z - 0.5, 0),
        lambda: np.floor(np.exp(z / 2) * 2),
        lambda: np.where(random.random(len(z)) < 0.02, np.nan, z),
        lambda: np.where(z > 2.3, "rare", "usual"),
        lambda: np.digitize(z, [-1, 0, 0.5, 2]).astype(str),
        lambda: np.floor(np.exp(1.5 * z) * 3).astype(int).astype(str),
        lambda: z / np.sqrt(random.chisquare(3, len(z)) / 3),
    )
    return shapes[place % len(shapes)]()


def _for_both_references(name, **settings):
    return {f"{name}, {days} reference days": Scenario(reference_days=days, **settings) for days in (10, 30)}


QUIET = {
    **_for_both_references("normal"),
    **_for_both_references("a third of the rows", new_rows=333),
    **_for_both_references("ten times the rows", new_rows=10_000, quiet_days=20),
    **_for_both_references("skewed and discrete", mixed=True),
    **_for_both_references("200 features", features=200),
    **_for_both_references("wobble 0.05 to 0.15 sd", wobble=(0.05, 0.15)),
    "wobble 0.05 sd, 10 reference days": Scenario(wobble=(0.05, 0.05)),
    "wobble 0.15 sd, 10 reference days": Scenario(wobble=(0.15, 0.15)),
    "wobble, skewed and discrete, 10 reference days": Scenario(wobble=(0.05, 0.15), mixed=True),
}
POWER = {name: replace(each, shifts=SHIFTS) for name, each in _for_both_references("power", quiet_days=100).items()}
