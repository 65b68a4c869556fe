"""The public data sets, with the roles that NannyML's results on them were computed with."""

import pandas as pd


def _roles(size, continuous, categorical, **model):
    continuous, categorical = continuous.split(), categorical.split()
    typed = {"continuous": continuous, "categorical": categorical}
    return {"chunk": {"size": size}, "features": continuous + categorical, **typed, **model}


_LOANS = _roles(
    5000,
    "car_value debt_to_income_ratio loan_length driver_tenure",
    "salary_range repaid_loan_on_prev_car size_of_downpayment",
    prediction="y_pred",
    score="y_pred_proba",
    target="repaid",
)
_CLASSES = ("prepaid_card", "highstreet_card", "upmarket_card")

SETS = {
    "butterfly": _roles(2016, "f1 f2 f3", "", timestamp="ordered"),
    "census": _roles(
        5000,
        "AGEP",
        "SCHL MAR RELP DIS ESP CIT MIG MIL ANC NATIVITY DEAR DEYE DREM SEX RAC1P",
        prediction="prediction",
        score="predicted_probability",
        target="employed",
    ),
    "car_loan": _LOANS,
    "car_loan_dq": _LOANS,
    "multiclass": _roles(
        6000, "", "", prediction="y_pred", score={name: f"y_pred_proba_{name}" for name in _CLASSES}, target="y_true"
    ),
    "regression": _roles(
        6000,
        "car_age km_driven price_new accident_count door_count",
        "fuel transmission",
        prediction="y_pred",
        target="y_true",
    ),
}


def load(shared, name):
    """The reference, and the analysis rows with their targets."""
    folder = shared / "data"
    if name == "butterfly":
        frame = pd.read_parquet(folder / "butterfly.parquet")
        return frame[: 10 * 2016], frame[10 * 2016 :]
    reference, analysis = (pd.read_parquet(folder / f"{name}_{part}.parquet") for part in ("reference", "analysis"))
    if (targets := folder / f"{name}_targets.parquet").exists():
        analysis = analysis.merge(pd.read_parquet(targets), "left", "id")
    return reference, analysis
