"""NannyML on one scenario. `false_alarms.py` runs this with the peers' Python.

Prints, for each trial and day, how many of the reference's sds each method is above its mean: NannyML alerts above 3.
"""

import json
import sys
import warnings

import nannyml
import numpy as np
from days import POWER, QUIET


def in_sds(calculator, reference, analysis):
    frame = calculator.fit(reference).calculate(analysis).to_df()
    is_new = (frame.filter(regex="period").iloc[:, 0] == "analysis").to_numpy()
    values = frame.xs("value", axis=1, level=-1)
    return (values[is_new] - values[~is_new].mean()) / values[~is_new].std(ddof=0)


def trial(scenario, seed):
    reference, analysis = scenario.frames(seed)
    given = {"column_names": list(reference.columns[:-1]), "timestamp_column_name": "time", "chunk_period": "D"}
    methods = ["jensen_shannon", "kolmogorov_smirnov"] if scenario.shifts else ["jensen_shannon"]
    univariate = in_sds(nannyml.UnivariateDriftCalculator(continuous_methods=methods, **given), reference, analysis)
    reconstruction = in_sds(nannyml.DataReconstructionDriftCalculator(**given), reference, analysis).abs().iloc[:, 0]
    return {
        method: {
            "any": np.fmax(univariate.xs(method, axis=1, level=1).max(axis=1), reconstruction).tolist(),
            "shifted": univariate["x0", method].tolist(),
        }
        for method in methods
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps([trial((QUIET | POWER)[sys.argv[1]], seed) for seed in range(int(sys.argv[2]))]))
