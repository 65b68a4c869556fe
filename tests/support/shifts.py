"""A classifier in a world whose truth is known, so that the cause of a loss is known too."""

import numpy as np
import pandas as pd
from scipy.special import expit

MODEL = {"prediction": "predicted", "score": "score", "target": "true"}


def world(n, seed, *, strong=1.0, noisy=0.0, harmless=0.0, concept=0.0):
    """The rows, and each one's chance of a right prediction under the old concept and under the new.

    `strong` is the spread of the model's main feature. `noisy` moves rows to where labels are noisier, which the scores
    do not show. `harmless` moves two features that do not matter, one of which goes with the noisy one.
    """
    random = np.random.default_rng(seed)
    main, second, noise, idle, echo = random.standard_normal((5, n))
    features = {"main": main * strong, "second": second, "noise": noise + noisy, "idle": idle + harmless}
    features["echo"] = 0.6 * features["noise"] + 0.8 * echo + harmless
    logit, sharpness = 2.5 * features["main"] + second, 1.5 * expit(1 - 1.5 * features["noise"])
    old, new = (expit((logit - change * (2 * second + 1)) * sharpness) for change in (0, concept))
    outputs = {
        "score": expit(logit),
        "predicted": (logit > 0).astype(int),
        "true": (random.random(n) < new).astype(int),
    }
    return pd.DataFrame(features | outputs), *(np.where(logit > 0, chance, 1 - chance) for chance in (old, new))


def true_parts(**shift):
    """The accuracy that is lost to changed inputs, and to concept drift."""
    usual = world(400_000, 99)[1].mean()
    _, old, new = world(400_000, 99, **shift)
    return usual - old.mean(), old.mean() - new.mean()
