"""Labels for only some rows are compared like with like, or not at all."""

import numpy as np
import pytest

from drift_tasks import Baseline, Monitor
from tests.engine.samples import MODEL, MULTICLASS, REGRESSION, alerts, binary, multiclass, one, regression, scored


def labelled(frame, chosen):
    return frame.assign(true=frame.true.where(chosen))


def approved(frame):
    return labelled(frame, frame.predicted == 0)


def realized(rows):
    return rows[rows.metric.str.startswith("realized_") | (rows.feature == "true")]


def cannot_tell(rows):
    return len(rows) and (rows.status == "no_data").all() and rows.note.str.startswith("cannot tell").all()


@pytest.mark.parametrize(
    ("make", "roles", "is_known"),
    [
        (binary, MODEL, lambda rows: rows.true == 1),
        (binary, MODEL, lambda rows: rows.true == 0),
        (binary, MODEL, lambda rows: (rows.true == 1) | (rows.index % 2 == 0)),
        (binary, MODEL, lambda rows: (rows.true == 1) & (rows.index % 1000 < 50)),
        (binary, MODEL, lambda rows: rows.predicted == 0),
        (binary, {"prediction": "predicted", "target": "true"}, lambda rows: rows.true == 1),
        (multiclass, MULTICLASS, lambda rows: rows.true != "bus"),
        (regression, REGRESSION, lambda rows: rows.true < 52),
    ],
)
def test_a_selection_of_labels_is_no_loss(make, roles, is_known):
    new = make(3000, 1)
    rows = scored(make(8000), labelled(new, is_known(new)), segments="kind", **roles)
    assert not alerts(rows) and cannot_tell(realized(rows).query("segment == ''"))
    assert realized(rows).severity.isna().all()
    assert realized(rows).query("metric in ('realized_accuracy', 'realized_mae')").value.notna().all()


def test_labels_that_are_missing_at_random_are_judged():
    new = binary(20_000, 1)
    new = labelled(new, np.random.default_rng(0).random(len(new)) < 0.3)
    assert set(realized(scored(binary(8000), new, **MODEL)).status) == {"ok"}
    worse = labelled(new.assign(true=new.true.mask(new.index % 3 == 0, 1)), new.true.notna())
    assert (scored(binary(8000), worse, **MODEL).query("metric == 'realized_accuracy'").status == "alert").mean() > 0.8


def test_a_respelled_class_is_a_fault_and_no_selection():
    new = binary(1000, 1)
    rows = scored(binary(5000), new.assign(true=new.true.map({0: "0", 1: "bad"})), **MODEL)
    assert ("chi2", "true") in alerts(rows)


def test_labels_only_for_approved_rows_on_both_sides():
    baseline = Monitor(chunk={"size": 1000}, **MODEL).fit(approved(binary(10_000)))
    baseline = Baseline.from_bytes(baseline.to_bytes())
    new = binary(5000, 1)
    rows = baseline.score(approved(new)).to_frame()
    assert not alerts(rows) and cannot_tell(rows.query("metric == 'realized_f1'"))
    assert set(rows.query("metric in ('realized_accuracy', 'estimated_f1')").status) == {"ok"}
    worse = approved(new.assign(true=new.true.mask(new.index % 4 == 0, 1)))
    assert ("realized_accuracy", "") in alerts(baseline.score(worse).to_frame())
    assert cannot_tell(realized(baseline.score(new).to_frame()))


def test_a_reference_whose_last_chunks_have_only_the_early_outcome_learns_from_the_others():
    old = binary(20_000)
    rows = scored(labelled(old, (old.true == 1) | (old.index < 7000)), binary(1000, 1), **MODEL)
    assert set(rows.status) == {"ok"}
    estimated, true = (one(rows, f"{kind}_accuracy") for kind in ("estimated", "realized"))
    assert estimated.value == pytest.approx(true.value, abs=0.03) and true.lower_threshold > 0.65


def test_such_labels_still_count_as_arrived():
    new = binary(1000, 1)
    rows = scored(binary(5000), labelled(new, new.true == 1), metrics=["label_coverage", "realized_f1"], **MODEL)
    assert one(rows, "label_coverage").value == new.true.mean()
    assert one(rows, "realized_f1").note.startswith(f"cannot tell: {new.true.sum()} of 1,000 rows have a label")
