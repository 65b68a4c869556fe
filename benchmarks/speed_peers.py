"""Times NannyML and Evidently on one workload and prints JSON. `speed.py` runs this with the peers' Python."""

import json
import resource
import sys
import time
import warnings

import nannyml
from workloads import MEASURES, WORKLOADS


def calculator(family, workload, chunk):
    chunking = {"chunk_period": "D", "timestamp_column_name": "time"} if workload.by_day else {"chunk_size": chunk}
    features = {"feature_column_names": workload.features, **chunking}
    if family == "univariate":
        return nannyml.UnivariateDriftCalculator(
            column_names=workload.features,
            continuous_methods=["kolmogorov_smirnov", "wasserstein", "jensen_shannon", "hellinger"],
            categorical_methods=["chi2", "l_infinity", "jensen_shannon", "hellinger"],
            **chunking,
        )
    if family == "reconstruction":
        return nannyml.DataReconstructionDriftCalculator(column_names=workload.features, **chunking)
    if family == "domain":
        return nannyml.DomainClassifierCalculator(**features)
    if family == "dle":
        return nannyml.DLE(y_pred="predicted", y_true="true", metrics=["mae", "rmse"], **features)
    kind = nannyml.CBPE if family == "estimated" else nannyml.PerformanceCalculator
    problem = "classification_binary" if workload.classes == 2 else "classification_multiclass"
    model = {"y_pred": "predicted", "y_true": "true", "y_pred_proba": workload.score, "problem_type": problem}
    return kind(metrics=list(MEASURES), **model, **chunking)


def time_nannyml(workload):
    reference, analysis = workload.frames()
    parts = [(reference, analysis, workload.chunk)]
    if workload.segments:
        new = dict(list(analysis.groupby("segment")))
        parts += [(old, new[name], workload.chunk // workload.segments) for name, old in reference.groupby("segment")]
    seconds = {}
    for family in workload.families:
        start = time.perf_counter()
        for old, new, chunk in parts:
            fitted = calculator(family, workload, chunk).fit(old.reset_index(drop=True) if workload.segments else old)
            (fitted.estimate if hasattr(fitted, "estimate") else fitted.calculate)(new)
        seconds[family] = time.perf_counter() - start
    return seconds


def time_evidently(workload):
    from evidently import Report
    from evidently.presets import DataDriftPreset

    reference, analysis = (frame[workload.features] for frame in workload.frames())
    start = time.perf_counter()
    Report([DataDriftPreset()]).run(analysis[: workload.chunk], reference)
    return {"one chunk": time.perf_counter() - start}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    timed = {"nannyml": time_nannyml, "evidently": time_evidently}[sys.argv[1]](WORKLOADS[sys.argv[2]])
    print(json.dumps({"seconds": timed, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
