"""Harm, the parts of a loss, ties, new normals, versions, texts and vectors on the pages, from the real pipeline."""

import re

import numpy as np
import pytest

from drift_tasks.alerts.actions import accept
from drift_tasks.history import queries
from drift_tasks.history.store import History
from drift_tasks.report.view import View
from tests.support.browser import figures, traces
from tests.support.pages import page, select, text_of
from tests.support.pipeline import MODEL, Pipeline, day, loans, on_days


@pytest.fixture
def history_of(tmp_path):
    def run(frame, **settings):
        pipeline = Pipeline(tmp_path, **settings).write(frame)
        pipeline.run(0, 1)
        opened.append(History(pipeline.db_url))
        return opened[0]

    opened = []
    yield run
    opened[0].close()


def page_of_incident(history, name):
    return page(history, incident=next(one.id for one in queries.incidents(history) if one.name == name))


def with_model(frame, logit, true_logit):
    random, score = np.random.default_rng(1), 1 / (1 + np.exp(-logit))
    repaid = random.random(len(frame)) < 1 / (1 + np.exp(-true_logit))
    return frame.assign(y_score=score, y_pred=(score > 0.5).astype(int), repaid=repaid.astype(int))


def test_harm_by_feature_and_the_parts_of_a_loss(history_of):
    frame = loans(last=2, rows_a_day=1000)
    frame.loc[on_days(frame, 1), "amount"] = 100 + (frame["amount"] - 100) / 5  # all rows become hard ones
    logit = (frame["amount"] - 100) / 3
    history = history_of(with_model(frame, logit, logit), **MODEL)
    assert re.search(r"makes Accuracy worse by 0\.[12]", text_of(page_of_incident(history, "amount"), "model"))
    html = page_of_incident(history, "realized_performance")
    assert figures(html)["Harm by feature"]["data"][0]["y"][0] == "amount"
    assert "from changed inputs" in text_of(html, "split")
    assert "Harm by feature" in figures(page(history))


def test_versions_stand_side_by_side(history_of):
    frame = loans(last=2, rows_a_day=1000)
    frame["model"] = np.where(on_days(frame, 1) & (frame["id"] % 2 == 0), "v2", "v1")
    logit = (frame["amount"] - 100) / 4
    worse = np.where(frame["model"] == "v2", logit + frame["age"] - 40, logit)
    html = page(history_of(with_model(frame, worse, logit), version="model", **MODEL))
    old, new = text_of(html, "versions").split("v2 2026-03-03")
    assert "v1 2026-03-02 to 2026-03-03" in old and "Worse" not in old and "Worse" in new
    old, new = (traces(figures(html)["AUROC (realized), by version"], name)[0]["y"] for name in ("v1", "v2"))
    assert new[0] is None and new[1] < old[1] - 0.1


def test_a_text_shows_its_words_and_a_vector_its_map(history_of):
    frame, random = loans(last=2), np.random.default_rng(1)
    is_new = (on_days(frame, 1) & (frame["id"] % 3 == 0)).to_numpy()
    words = random.choice(["lost", "card", "new", "limit", "my", "bank", "top", "up", "fee", "cash"], (len(frame), 5))
    frame["message"] = [" ".join(some) + " refund" * int(new) for some, new in zip(words, is_new, strict=True)]
    frame["vector"] = list(random.normal(size=(len(frame), 4)) * [3, 2, 1, 1] + is_new[:, None] * [6, 0, 0, 0])
    history = history_of(frame, text=["message"], embeddings=["vector"])
    before, after = figures(page(history, feature="message"))["Against the reference"]["data"]
    place = next(place for place, word in enumerate(after["y"]) if word.startswith("refund<br>"))
    assert before["x"][place] is None and after["x"][place] == pytest.approx(1 / 3, abs=0.1)
    grids = figures(page(history, feature="vector"))["Against the reference"]["data"][:2]
    assert [np.nansum(np.array(grid["z"], float)) for grid in grids] == pytest.approx([100, 100], abs=0.5)


def test_a_shuffled_column_is_shown_against_its_partner(history_of):
    frame, random = loans(last=2, rows_a_day=600), np.random.default_rng(1)
    frame["age"] = frame["amount"] / 2 + random.normal(0, 2, len(frame))
    frame.loc[on_days(frame, 1), "age"] = random.permutation(frame.loc[on_days(frame, 1), "age"])
    history = history_of(frame, metrics=["kolmogorov_smirnov", "association"])
    for html in (page_of_incident(history, "age"), page(history, feature="age")):
        before, after = traces(figures(html)["Correlation of amount and age"], "Value")[0]["y"]
        assert before > 0.9 and abs(after) < 0.15


def test_after_an_accept_each_chunk_is_drawn_against_what_judged_it(tmp_path):
    frame = loans(last=5)
    frame.loc[on_days(frame, 1, 4), "amount"] += 50
    pipeline = Pipeline(tmp_path).write(frame)
    pipeline.run(0, 2)
    with History(pipeline.db_url) as history:
        accept(history, "loans", "amount", day(1), by="ana")
        pipeline.run(3, 4)
        earlier, later = (
            figures(page(history, feature="amount", chunk=select(history, View()).ids[place])) for place in (2, 4)
        )
        other = figures(page(history, feature="age"))

    def usual(charts):
        bars = charts["Against its normal"]["data"][0]
        return bars["name"], round(np.average(bars["x0"] + bars["dx"] * np.arange(32), weights=bars["y"]), -1)

    assert (usual(earlier), usual(later)) == (("Reference", 100), ("New normal", 150))
    assert traces(later["Distribution over time"], "New normal")[-1]["y"] == [pytest.approx(150, abs=2)]
    distance = later["Distribution shift (KS)"]["layout"]
    assert [(one["name"], one["x0"][:10]) for one in distance["shapes"]] == [("Change accepted", str(day(3).date()))]
    assert "xaxis2" not in distance and "xaxis2" in other["Distribution shift (KS)"]["layout"]
    assert "Against the reference" in other
