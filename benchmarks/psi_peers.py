"""Times scouter-ml's PSI and prints JSON. `speed.py` runs this with the peers' Python."""

import json
import time
from statistics import median

from scouter.drift import Drifter, PsiDriftConfig, QuantileBinning
from workloads import PSI

reference, analysis = (frame[PSI.features] for frame in PSI.frames())
fits, scores = [], []
for _ in range(5):
    start, drifter = time.perf_counter(), Drifter()
    profile = drifter.create_drift_profile(reference, PsiDriftConfig(binning_strategy=QuantileBinning(num_bins=20)))
    fitted = time.perf_counter()
    for first in range(0, len(analysis), PSI.chunk):
        drifter.compute_drift(analysis[first : first + PSI.chunk], profile)
    fits.append(fitted - start)
    scores.append(time.perf_counter() - fitted)
print(json.dumps({"fit": median(fits), "score": median(scores)}))
