"""NannyML's default alerts by day, for `detection.py`. The folder's first file is the reference."""

import json
import logging
import sys
import warnings
from pathlib import Path

import nannyml as nml
import pandas as pd

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
reference, *frames = (pd.read_parquet(file) for file in sorted(Path(sys.argv[1]).iterdir()))
features = list(reference)[1:]
levels = [name for name in features if reference[name].dtype != float]
reference, *frames = (frame.astype(dict.fromkeys(levels, object)) for frame in (reference, *frames))
daily = {"timestamp_column_name": "at", "chunk_period": "D"}
calculators = {
    "drift": nml.UnivariateDriftCalculator(features, **daily),
    "missing": nml.MissingValuesCalculator(features, **daily),
    "unseen": nml.UnseenValuesCalculator(levels, **daily),
    "row_count": nml.SummaryStatsRowCountCalculator(**daily),
    "reconstruction": nml.DataReconstructionDriftCalculator(features, **daily),
}
found = [[] for _ in frames]
for metric, calculator in calculators.items():
    calculator.fit(reference.copy())
    for alerts, frame in zip(found, frames, strict=True):
        rows = calculator.calculate(frame.copy()).filter(period="analysis").to_df()
        days = rows[next(column for column in rows if column[-1] == "start_date")]
        for column in (column for column in rows if column[-1] == "alert"):
            feature = column[0] if column[0] in features else ""
            alerts += [[str(day), metric, feature] for day in days[rows[column].fillna(False).astype(bool)]]
print(json.dumps(found))
