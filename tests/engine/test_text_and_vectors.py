"""Text and embeddings: what each metric finds, what is kept, and what bad input gives."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import ks_2samp
from sklearn.decomposition import PCA

from drift_tasks import ConfigError, DataError, Monitor
from drift_tasks.cli.guessing import guess_unstructured
from drift_tasks.engine.chunks import columns
from drift_tasks.engine.kinds import sampling
from drift_tasks.engine.kinds.words import Words
from drift_tasks.engine.storage import unpack
from tests.engine.samples import MODEL, alerts, binary, by_day, one, texts, vectors

BOTH = {"text": "message", "embeddings": "vector"}


def calls(n, seed=0):
    return pd.concat([texts(n, seed), vectors(n, seed), binary(n, seed)], axis=1)


@cache
def baseline():
    return Monitor(chunk={"size": 500}, **BOTH, **MODEL).fit(calls(3000))


def with_changed(name, change, rows=500):
    new = calls(500, 1)
    new[name] = [change(value) if row < rows else value for row, value in enumerate(new[name])]
    return baseline().score(new).to_frame()


def alert(rows, metric, feature):
    assert {name for _, name in alerts(rows)} == {feature}
    assert (metric, feature) in alerts(rows)
    return one(rows, metric, feature).note


def test_unchanged_chunks_of_any_size_are_quiet():
    for size in (10, 80, 500, 5000):
        new = calls(size * 4, size)
        rows = pd.concat(baseline().score_batch(new[at::4], pd.Timestamp(0, tz="UTC")).to_frame() for at in range(4))
        assert set(rows[rows.feature.isin(BOTH.values())].status) == {"ok"}


def test_a_new_topic_is_named_by_its_words():
    note = alert(with_changed("message", lambda text: f"{text[:14]} Refund, please!", 25), "word_shift", "message")
    assert '"refund" rare → 5 %' in note or '"please" + "refund" rare → 5 %' in note


def test_a_lost_word_is_named():
    commonest = pd.Series(" ".join(texts(3000).message).split()).value_counts().index[5]
    note = alert(with_changed("message", lambda text: text.replace(commonest, "zzzz")), "word_shift", "message")
    assert f'"{commonest}" ' in note and "→ 0 %" in note


@pytest.mark.parametrize(
    ("change", "rows", "metric", "told"),
    [
        (lambda text: " ", 40, "empty_rate", "empty texts 0 % → 8 %"),
        (lambda text: None, 40, "missing_rate", "nulls 0 % → 8 %"),
        (lambda text: text[:42], 500, "cut_off_rate", "exactly 42 characters"),
        (lambda text: text[:22], 100, "cut_off_rate", "exactly 22 characters"),
        (lambda text: f"{text} {text}", 500, "text_length", "length in characters: median"),
        (lambda text: "моя карта не работает", 50, "script_shift", "Cyrillic script 0 % → 10 %"),
        (lambda text: "我的卡不能用了", 50, "script_shift", "Han script 0 % → 10 %"),
        (lambda text: "\u200b", 50, "unknown_word_rate", "garbage"),
        (lambda text: text[::-1], 50, "unknown_word_rate", "as in another language"),
    ],
)
def test_broken_texts(change, rows, metric, told):
    assert told in alert(with_changed("message", change, rows), metric, "message")


def test_one_repeated_text_is_not_cut_off_and_is_not_shown():
    rows = with_changed("message", lambda text: "Ottokar Przybylski cannot pay", 100)
    assert alert(rows, "word_shift", "message") and ("cut_off_rate", "message") not in alerts(rows)
    assert not rows.note.str.contains("ottokar|przybylski", case=False).any()


def test_no_innocent_word_is_blamed_for_those_that_cannot_be_shown():
    rows = with_changed("message", lambda text: f"{text} Ottokar Przybylski", 30)
    assert alert(rows, "word_shift", "message") == "words changed that are too rare or personal to be shown"


def test_lengths_are_compared_as_by_scipy_however_long_the_texts():
    new = calls(500, 1)
    new.loc[:9, "message"] = new.message[:10].map(lambda text: text * 20_000)
    rows = baseline().score(new).to_frame()
    expected = ks_2samp(texts(3000).message.str.len(), new.message.str.len()).statistic
    assert one(rows, "text_length", "message").value == pytest.approx(expected) and "error" not in set(rows.status)


def test_the_end_of_a_long_prompt_is_read():
    def prompts(n, seed):
        return texts(n, seed).assign(message=lambda rows: "You are a helpful assistant. " * 100 + rows.message)

    new = prompts(200, 1)
    new.loc[:39, "message"] += " refund"
    rows = Monitor(text="message", chunk={"size": 200}).fit(prompts(600, 0)).score(new).to_frame()
    assert '"refund" rare → 20 %' in one(rows, "word_shift", "message").note


@pytest.mark.parametrize("is_personal", [False, True])
def test_only_shared_words_are_kept(is_personal):
    def spoiled(frame):
        frame.loc[:8, "message"] += " zebediah"
        frame.loc[60:89, "message"] += " regards, Ottokar PRZYBYLSKI"
        frame.loc[10:59, "message"] += " mail jane.doe@example.com or call 555-0123 about the mortgage"
        return frame

    fitted = Monitor(text="message", personal={"message": is_personal}).fit(spoiled(texts(600)))
    results = fitted.score(spoiled(texts(100, 1)))
    kept = str([unpack(fitted.to_bytes()), results.summaries, results.table.to_pylist()])
    kept += str(fitted.fit.learned["", ""].profiles["message"].model.vocabulary.names.to_pylist())
    assert not any(secret in kept for secret in ("zebediah", "ottokar", "przybylski", "jane", "example", "555-0123"))
    assert ("mortgage" in kept) != is_personal


def test_a_new_cluster_is_found_and_mapped():
    new = calls(500, 1)
    topic = vectors(1, encoder=5).vector[0]
    new.loc[:24, "vector"] = pd.Series([topic + vector / 3 for vector in new.vector[:25]])
    results = baseline().score(new)
    assert "of rows form a cluster" in alert(results.to_frame(), "new_cluster", "vector")
    [shown] = [summary.data for summary in results.summaries if summary.feature == "vector"]
    assert (
        np.sum(shown["map"]["counts"]) == 500 and shown["map"]["x"][0] <= shown["cluster"][0] <= shown["map"]["x"][-1]
    )


def test_the_shift_is_the_distance_of_the_means_along_the_first_axis():
    old, new = np.stack(vectors(3000).vector), np.stack(vectors(500, 1).vector) + np.float32(0.05)
    rows = with_changed("vector", lambda vector: vector + np.float32(0.05))
    sd = np.sqrt(PCA(1).fit(old).explained_variance_[0])
    assert alert(rows, "embedding_shift", "vector")
    expected = np.linalg.norm(new.mean(axis=0) - old.mean(axis=0)) / sd
    assert one(rows, "embedding_shift", "vector").value == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "rows", "metric", "told"),
    [
        (lambda vector: 0 * vector, 10, "zero_vector_rate", "zero vectors 0 % → 2 %"),
        (lambda vector: 0 * vector, 500, "zero_vector_rate", "→ 100 %"),
        (lambda vector: None, 40, "missing_rate", "nulls 0 % → 8 %"),
        (lambda vector: vector[:9], 1, "malformed_rate", "1 vector left out, with 9 dimensions, not 16"),
        (lambda vector: vector[:0], 5, "malformed_rate", "0 dimensions, not 16"),
        (lambda vector: str(vector[:0]), 500, "malformed_rate", "0 dimensions, not 16"),
        (lambda vector: np.tile(vector, 2), 500, "malformed_rate", "32 dimensions, not 16"),
        (lambda vector: [None, *vector[1:]], 5, "malformed_rate", "null, NaN or infinite items"),
        (lambda vector: vector * np.inf, 5, "malformed_rate", "null, NaN or infinite items"),
        (lambda vector: 2 * vector, 500, "vector_norm", "1 → 2"),
        (lambda vector: vector[::-1], 500, "far_vector_rate", "another encoder"),
    ],
)
def test_broken_vectors(change, rows, metric, told):
    assert told in alert(with_changed("vector", change, rows), metric, "vector")


def test_one_absurd_vector_does_not_spoil_the_reference():
    old, new = vectors(1500), vectors(500, 1)
    old.at[0, "vector"] = 1e6 * old.vector[0]
    new.loc[:49, "vector"] = pd.Series([vectors(1, encoder=5).vector[0] + vector / 3 for vector in new.vector[:50]])
    rows = Monitor(embeddings="vector", chunk={"size": 500}).fit(old).score(new).to_frame()
    assert ("new_cluster", "vector") in alerts(rows)


def test_no_vector_is_kept():
    model = baseline().fit.learned["", ""].profiles["vector"].model
    points = (np.stack(vectors(3000).vector) - model.mean) / model.scale @ model.axes.T
    assert np.linalg.norm(points[:, None] - model.centres, axis=2).min() > 0.05


@pytest.mark.parametrize(
    "retyped",
    [
        lambda lists: lists.cast(pa.list_(pa.float64())),
        lambda lists: lists.cast(pa.list_(pa.float32(), 16)),
        lambda lists: pa.array([str(vector) for vector in lists.to_pylist()]),
        lambda lists: pa.array(["{" + ",".join(map(str, vector)) + "}" for vector in lists.to_pylist()]),
    ],
)
def test_every_spelling_of_a_vector_scores_the_same(retyped):
    new = pa.table(calls(500, 1))
    other = new.drop_columns("vector").append_column("vector", retyped(new["vector"]))
    assert baseline().score(other).table.equals(baseline().score(new).table)


@pytest.mark.parametrize(("name", "told"), [("message", "should hold text"), ("vector", "should hold lists")])
def test_a_retyped_or_missing_column_spoils_only_itself(name, told):
    for new, note in ((calls(500, 1).assign(**{name: 1.5}), told), (calls(500, 1).drop(columns=name), "is missing")):
        rows = baseline().score(new).to_frame()
        assert set(rows[rows.feature == name].status) == {"error"} and note in one(rows, "missing_rate", name).note
        assert set(rows[rows.feature != name].status) == {"ok"}


def test_batches_passes_and_the_order_of_days_change_nothing(monkeypatch):
    old, new = by_day(calls(1200), 300), by_day(calls(900, 1), 300, "2026-02-02")
    monitor = Monitor(timestamp="time", features=[], segments="predicted", **BOTH)
    fitted = monitor.fit(old)
    whole = fitted.score(new)
    assert {"", "predicted=0", "predicted=1"} == set(whole.to_frame().query("metric == 'new_cluster'").segment)
    monkeypatch.setattr(columns, "_BATCH_BYTES", 3000)
    monkeypatch.setattr(sampling, "_HELD_BYTES", 30_000)
    interleaved = new.iloc[np.argsort(np.arange(900) % 300, kind="stable")]
    assert fitted.score(interleaved).table.equals(whole.table)


@pytest.mark.parametrize("nothing", [None, ""])
def test_a_column_that_few_rows_fill_is_sampled_among_those(nothing):
    def sparse(frame):
        return frame.set_axis(frame.index * 50).reindex(range(50 * len(frame)), fill_value=nothing)

    new = texts(300, 1)
    new.loc[:29, "message"] += " refund"
    rows = Monitor(text="message", chunk={"size": 15_000}).fit(sparse(texts(1200))).score(sparse(new)).to_frame()
    assert '"refund" rare → 10 %' in alert(rows, "word_shift", "message")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("message", lambda text: f"{text} refund"),
        ("message", lambda text: ""),
        ("message", lambda text: None),
        ("message", lambda text: text[::-1]),
        ("message", lambda text: text[:17]),
        ("vector", lambda vector: 0 * vector),
        ("vector", lambda vector: vector[:9]),
        ("vector", lambda vector: vector[::-1]),
        ("vector", lambda vector: vectors(1, encoder=5).vector[0] + vector / 3),
    ],
)
def test_the_cause_is_the_slice_that_changed(name, change):
    def where(is_changed):
        new = calls(500, 1).assign(is_changed=is_changed)
        new[name] = [change(value) if is_it else value for value, is_it in zip(new[name], new.is_changed, strict=True)]
        [cause] = baseline().score(new).explain().query("feature == @name").itertuples()
        return cause.where if cause.scope == "slice" else cause.scope

    assert where(lambda rows: rows.kind == "z") == """"kind" = 'z'"""
    assert where(lambda rows: rows.index % 10 == 0) == "everywhere"


def test_too_small_a_reference_cannot_tell():
    rows = Monitor(chunk={"count": 1}, features=[], **BOTH).fit(calls(20)).score(calls(100, 1)).to_frame()
    rows = rows[rows.metric.isin(["word_shift", "new_cluster", "embedding_shift"])]
    assert list(rows.status) == ["no_data"] * 3 and rows.note.str.contains("the reference has too few").all()


def test_what_is_refused():
    with pytest.raises(DataError, match="limit of 8,192 dimensions"):
        Monitor(embeddings="vector").fit(vectors(3, dimensions=8193))
    with pytest.raises(DataError, match="text: the reference has no column 'mesage'"):
        Monitor(text="mesage").fit(texts(10))
    with pytest.raises(ConfigError, match="is under text and has another role"):
        Monitor(text="message", segments="message")
    for metric in ("psi", "reconstruction_error"):
        with pytest.raises(ConfigError, match="does not suit 'message', which is text"):
            Monitor(text="message", metrics=[{metric: {"columns": ["message"]}}]).fit(texts(10))


def test_such_columns_are_guessed_and_left_out_with_advice():
    frame = calls(300).assign(address=lambda rows: rows.message, ticket=[f"T-{row}" for row in range(300)])
    assert guess_unstructured(pa.table(frame)) == {"text": ["message"], "embeddings": ["vector"]}
    notes = " ".join(Monitor().fit(frame).notes)
    assert "list it under text" in notes and "list it under embeddings" in notes


def test_one_persons_retries_are_not_kept_and_do_not_alert():
    def retried(frame, seed):
        frame.loc[:6, "message"] = ["Ottokar Przybylski lives here", "Zebediah Quist cannot pay"][seed]
        frame.loc[:6, "vector"] = pd.Series([vectors(1, encoder=5 + seed).vector[0]] * 7)
        return frame

    old = retried(calls(3000), 0)
    fitted = Monitor(chunk={"size": 500}, features=[], **BOTH).fit(old)
    profiles = fitted.fit.learned["", ""].profiles
    own_terms, _ = Words(pa.array(old.message[:1])).terms(reach=8)
    assert not np.isin(own_terms, profiles["message"].model.vocabulary.keys).any()
    model = profiles["vector"].model
    point = (old.vector[0] - model.mean) / model.scale @ model.axes.T
    assert np.linalg.norm(point - model.centres, axis=1).min() > 0.3
    assert not alerts(fitted.score(retried(calls(500, 1), 1)).to_frame())


def test_a_stock_answer_is_usual_until_it_floods():
    def answers(n, seed, stock, encoder):
        frame, rows = calls(n, seed), np.arange(n) % 100 < stock
        frame.loc[rows, "message"] = f"Sorry, {'unable' if encoder == 5 else 'forbidden'}"
        frame["vector"] = frame.vector.mask(rows, pd.Series([vectors(1, encoder=encoder).vector[0]] * n))
        return frame

    fitted = Monitor(chunk={"size": 500}, features=[], **BOTH).fit(answers(3000, 0, 2, 5))
    assert not alerts(fitted.score(answers(500, 1, 2, 5)).to_frame())
    for flood in (answers(500, 1, 15, 5), answers(500, 1, 15, 6)):
        assert {("word_shift", "message"), ("new_cluster", "vector")} <= set(alerts(fitted.score(flood).to_frame()))


def test_chunks_as_large_as_the_reference_keep_to_the_budget():
    """It is hardest there: what the reference happens to lack is lacking in every chunk."""
    monitor = Monitor(chunk={"size": 400}, metrics=["word_shift", "new_cluster"], false_alarm_rate=0.1, **BOTH)
    rows = pd.concat(monitor.fit(calls(400, seed)).score(calls(1600, seed + 50)).to_frame() for seed in range(20))
    assert (rows.status == "alert").groupby(rows.metric).mean().max() <= 0.1
