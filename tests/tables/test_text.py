"""Columns of free text: finding them, learning from them, and what the model keeps of them."""

import pickle
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge

from slfn import SLFNClassifier, SLFNRegressor, load
from slfn.core.rows.blocks import chunks_of
from slfn.data.columns.origin import Origin, Reading
from slfn.data.columns.text import is_free_text, ngram_counts
from slfn.data.config import DataConfig
from slfn.data.splits import SplitConfig
from slfn.data.user_files import read_file
from slfn.errors import SlfnError, SlfnWarning
from slfn.export.exporting import export_model
from slfn.fit.fitting import TrainingData, fit, refit
from slfn.preprocessing.linear_scores import LinearSample, cross_fitted_ridge
from slfn.settings.settings import Settings
from slfn.training import text_scores

LATIN, CYRILLIC, THAI = "ghijklmnopqrstuvwxyz", "бвгдежзиклмнопрстуфх", "กขคงจฉชซญดตถทนบปผพฟม"
HAN = "".join(map(chr, range(0x4E00, 0x4F00)))
QUICK = {"algo": "elm", "hidden": 20, "ridge": 1.0}


def notes(rows=600, letters=LATIN, length=6, space=" "):
    """Return notes in which two words among ten settle the class, and the classes."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(word) for word in rng.choice(list(letters), (200, length))])
    classes = rng.integers(2, size=rows)
    telling = words[5 * classes[:, None] + rng.integers(5, size=(rows, 2))]
    cells = rng.permuted(np.hstack([telling, rng.choice(words[10:], (rows, 8))]), axis=1)
    return pd.DataFrame({"note": list(map(space.join, cells)), "x": rng.normal(size=rows)}), classes


def training_scores(X, y, **identity):
    rows = chunks_of(X, y, **identity)
    data = text_scores.with_fitted_encoder(TrainingData(rows, None, "regression"), rows)
    return np.vstack(data.train.reduce(lambda chunk: [data.encoder.transform(chunk.X)]))[:, 0]


@pytest.mark.parametrize(
    "script",
    [(LATIN, 6, " "), (CYRILLIC, 6, " "), (HAN, 2, ""), (THAI, 5, "")],
    ids=lambda script: script[0][0],
)
def test_text_is_learned_in_any_script(script):
    X, y = notes(600, *script)
    model = SLFNClassifier(**QUICK).fit(X[:400], y[:400])
    assert model.model_.encoder.describe()[0] == "note: text"
    assert model.score(X[400:], y[400:]) > 0.9


def test_the_default_regressor_has_honest_intervals_on_text():
    X, classes = notes(1400)
    y = 3 * classes + 10 * X.x + np.random.default_rng(1).normal(size=1400)
    model = SLFNRegressor().fit(X[:800], y[:800])
    low, high = model.predict_interval(X[800:], 0.9)
    assert np.std(model.predict(X[800:]) - y[800:]) < 1.45  # it is 1.8 without the text
    assert 0.84 < np.mean((low < y[800:]) & (y[800:] < high)) < 0.96


def test_the_counts_are_those_of_scikit_learn():
    texts = ["the cat sat on the mat", "", "a  dog"]
    options = {"n_features": 2**10, "norm": None, "alternate_sign": False}
    words = HashingVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), **options).transform(texts)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **options).transform(texts)
    np.testing.assert_array_equal(ngram_counts(texts, 2**10).toarray(), (words + letters).toarray())


def test_out_of_fold_scores_are_those_of_a_ridge_regression_on_the_other_folds():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 8)), rng.uniform(0.5, 2, 200)
    y = X[:, 0] + rng.normal(size=200)
    sample = LinearSample.draw(chunks_of(X, y, weights), 1, classify=False)
    _, scores = cross_fitted_ridge(X, sample.targets, sample, 20)
    rest = sample.folds != 2
    reference = Ridge(20, fit_intercept=False).fit(X[rest], sample.targets[rest, 0], sample.weights[rest])
    np.testing.assert_allclose(scores[~rest, 0], reference.predict(X[~rest]), atol=0.05)


@pytest.mark.parametrize("sample_rows", [10_000, 300])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_row_sees_no_target_of_its_own_or_of_its_group(monkeypatch, grouped, sample_rows):
    monkeypatch.setattr(text_scores, "_SAMPLE_ROWS", sample_rows)
    X, classes = notes()
    groups, rng = np.arange(600) // (4 if grouped else 1), np.random.default_rng(1)
    X["note"] += [f" {''.join(name)}" for name in rng.choice(list(LATIN), (600, 12))[groups]]
    noise = rng.normal(size=600)[groups]
    scores = training_scores(X, 4 * classes + noise, **{"groups": groups} if grouped else {})
    unexplained = scores - np.polyval(np.polyfit(classes, scores, 1), classes)
    assert np.corrcoef(scores, classes)[0, 1] > 0.6
    assert np.corrcoef(unexplained, noise)[0, 1] < 0.15


def test_text_without_signal_changes_nothing():
    X, _ = notes()
    y = X.x + np.random.default_rng(1).normal(size=600)
    with pytest.warns(SlfnWarning, match="'note'.*no effect"):
        model = SLFNRegressor(**QUICK).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), SLFNRegressor(**QUICK).fit(X[["x"]], y).predict(X))


@pytest.mark.parametrize(
    "spell",
    [
        lambda number, token: f"C{number:05}",
        lambda number, token: f"Customer order no. {number}",
        lambda number, token: f"订单编号{number}",
        lambda number, token: token.hex(),
        lambda number, token: token.hex(" "),
        lambda number, token: f"user{number}@example.org",
    ],
)
def test_identifiers_are_no_text(spell):
    rng = np.random.default_rng(0)
    counts = Counter(spell(number, rng.bytes(16)) for number in range(500))
    assert not is_free_text("a", counts, Origin(readings={"a": Reading("category")}))


def test_repeated_texts_are_a_category_too():
    X, y = notes()
    X.loc[:199, "note"] = np.where(y[:200], "all is well", "it broke")
    model = SLFNClassifier(**QUICK).fit(X, y)
    assert model.model_.encoder.describe()[0] == "note: text, and a category with 2 values"


def test_a_model_holds_no_word_and_predicts_the_same_from_its_file(tmp_path):
    X, y = notes()
    model = SLFNClassifier(**QUICK).fit(X, y)
    model.save(tmp_path / "model.npz")
    new = pd.DataFrame({"note": [X.note[0], X.note[0].upper(), None, "", "never seen ☃", 7], "x": 0})
    probabilities = model.predict_proba(new)
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict_proba(new), probabilities)
    np.testing.assert_allclose(probabilities[[0, 2]], probabilities[[1, 3]])
    with zipfile.ZipFile(tmp_path / "model.npz") as archive:
        contents = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    assert not any(word.encode() in contents for note in X.note[:50] for word in note.split())
    assert (tmp_path / "model.npz").stat().st_size < 200_000
    with pytest.raises(SlfnError, match=r"cannot read text.*'note'"):
        export_model(tmp_path / "model.npz", tmp_path / "model.c")


def test_trial_fits_do_not_hash_the_text_again(monkeypatch):
    calls = []
    for module in "slfn.training.text_scores", "slfn.data.columns.text_scorer":
        monkeypatch.setattr(f"{module}.ngram_counts", lambda *given: calls.append(1) or ngram_counts(*given))
    X, classes = notes(400)
    SLFNRegressor().fit(X, np.exp(classes + X.x))
    assert len(calls) == 1


def test_partial_fit_goes_on_from_a_fit_on_text():
    X, y = notes(900)
    model = SLFNClassifier(**QUICK).fit(X[:600], y[:600]).partial_fit(X[600:800], y[600:800])
    assert model.score(X[800:], y[800:]) > 0.9


@pytest.mark.parametrize(("space", "options"), [(" ", {"stream": True}), ("", {"text": "note"})])
def test_text_in_a_file_is_streamed_or_named(tmp_path, space, options):
    X, y = notes(space=space)
    X[:400].assign(y=y[:400]).to_csv(tmp_path / "notes.csv", index=False)
    rows = read_file(DataConfig(name="file", path=str(tmp_path / "notes.csv"), **options), SplitConfig()).rows
    data = TrainingData(rows, None, "classification")
    model = refit(fit(Settings(**QUICK), data), data).model
    assert np.mean(model.predict(X[400:])[:, 0].astype(int) == y[400:]) > 0.9
