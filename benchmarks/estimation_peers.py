"""NannyML's CBPE errors on the frames in a folder. `estimation.py` runs this with the peers' Python."""

import json
import sys
import warnings
from pathlib import Path

import nannyml
import pandas as pd

MEASURES = ["accuracy", "roc_auc", "f1"]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    reference, analysis = (pd.read_parquet(Path(sys.argv[1], part)) for part in ("reference", "analysis"))
    model = {"y_pred": "prediction", "y_pred_proba": "score", "y_true": "target"}
    estimator = nannyml.CBPE(
        metrics=MEASURES, problem_type="classification_binary", chunk_size=int(sys.argv[2]), **model
    )
    found = estimator.fit(reference).estimate(analysis).filter(period="analysis").to_df()
    print(json.dumps([(found[name, "value"] - found[name, "realized"]).abs().mean() for name in MEASURES]))
