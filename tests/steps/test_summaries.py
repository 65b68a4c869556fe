"""What a run says of itself must be no false all-clear."""

from datetime import timedelta

from tests.support.pipeline import MODEL, day, loans, on_days


def test_a_run_names_the_incident_that_its_labels_opened_in_earlier_windows(make):
    frame = loans(last=3, rows_a_day=500)
    frame.loc[on_days(frame, 0), "repaid"] ^= 1
    labels = frame[["id", "repaid"]].assign(known_at=frame["at"] + timedelta(days=2))
    late = {"key": "id", "timestamp": "known_at", "lookback": "3d"}
    pipeline = make(frame.drop(columns="repaid"), labels_frame=labels, labels=late, **MODEL)
    assert pipeline.run(0, 1)["summary"] == "No drift."
    assert pipeline.run(2)["summary"] == "Earlier windows alert for realized_performance, by labels that came late."


def test_a_column_that_is_added_is_named_unless_it_is_ignored(make, caplog):
    frame = loans(last=2)[["at", "amount", "age"]]
    pipeline = make(frame, features=None, ignore=["comment"])
    pipeline.run(0)
    pipeline.write(frame.assign(bonus=(frame["at"] >= day(1)) * 1.5, comment="")).run(1)
    assert "Not watched, as the reference lacks them: 'bonus'. Use features or ignore." in caplog.messages
