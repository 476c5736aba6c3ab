"""The positive class, and the decisions that follow it."""

import numpy as np
import onnxruntime
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score

from slfn import SLFNClassifier, SlfnError, load
from slfn.baselines.fitting import fit as fit_baseline
from slfn.core.rows.blocks import Chunk, chunks_of
from slfn.experiment.run import importances
from slfn.export import export_model
from slfn.fit.evaluation import evaluate, predictor_of
from slfn.registry import create
from slfn.settings.settings import Settings
from slfn.training.data import TrainingData

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 3))
EVENT = rng.random(4000) < 1 / (1 + np.exp(3.5 - 1.5 * X[:, 0]))
FRAUD = np.where(EVENT, "fraud", "legit")
GRADE = np.digitize(X[:, 0] + rng.normal(size=4000), [1.5, 2.5])


def elm(**settings):
    return SLFNClassifier("elm", hidden=8, **settings)


def exported_labels(model, path):
    export_model(model.model_, path.with_suffix(".c"))
    export_model(model.model_, path)
    return onnxruntime.InferenceSession(path).run(["prediction"], {"X": X.astype(np.float32)})[0]


@pytest.mark.parametrize("class_weight", [None, {"fraud": 100}])
def test_f1_serves_the_rarer_class_when_it_sorts_first(class_weight):
    model = elm(metric="f1", class_weight=class_weight).fit(X, FRAUD)
    assert model.params_["positive"] == "fraud"
    assert f1_score(FRAUD, model.predict(X), pos_label="fraud") > 0.3


def test_a_threshold_set_after_the_fit_acts_in_predictions_files_and_exports(tmp_path):
    model = elm().fit(X, FRAUD)
    before, P = model.predict(X), model.predict_proba(X)
    expected = np.where(P[:, 0] >= 0.1, "fraud", "legit")
    model.set_params(threshold=0.1).save(tmp_path / "model.npz")
    for labels in model.predict(X), load(tmp_path / "model.npz").predict(X):
        np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(exported_labels(model, tmp_path / "model.onnx"), expected)
    np.testing.assert_array_equal(model.set_params(threshold="auto").predict(X), before)
    model.set_params(positive="legit", threshold=0.95)
    np.testing.assert_array_equal(model.predict(X) == "legit", P[:, 1] >= 0.95)


def test_a_positive_class_or_a_threshold_that_cannot_apply_is_refused():
    with pytest.raises(SlfnError, match="neither of the target's two classes"):
        elm(positive="frod").fit(X, FRAUD)
    with pytest.raises(SlfnError, match="positive is for a target with two classes"):
        elm(positive=1).fit(X, GRADE)
    with pytest.raises(SlfnError, match="threshold is for one target with two classes"):
        elm().fit(X, GRADE).set_params(threshold=0.2).predict(X)


def test_balanced_accuracy_tunes_the_decision_among_three_classes(tmp_path):
    model = elm(metric="balanced_accuracy").fit(X[:2000], GRADE[:2000])
    model.save(tmp_path / "model.npz")
    labels, likeliest = load(tmp_path / "model.npz").predict(X), model.predict_proba(X).argmax(axis=1)
    tuned, plain = (balanced_accuracy_score(GRADE[2000:], guess[2000:]) for guess in (labels, likeliest))
    assert tuned > plain + 0.1
    np.testing.assert_array_equal(exported_labels(model, tmp_path / "model.onnx"), labels)


@pytest.mark.parametrize(("y", "metric"), [(FRAUD, "f1"), (GRADE, "balanced_accuracy")])
def test_a_baseline_follows_the_same_rules(y, metric):
    data = TrainingData(chunks_of(X[:2000], y[:2000]), chunks_of(X[2000:], y[2000:]), "classification")
    predictor = fit_baseline(Settings(create("algo", "linear"), metric=metric), data).predictor
    tally, _ = evaluate(predictor, chunks_of(X, y), [metric, "average_precision"], 1)
    labels, (P,), _ = predictor.answer(X)
    if metric == "f1":
        assert tally.value("f1") == pytest.approx(f1_score(EVENT, labels == "fraud"))
        assert tally.value("average_precision") == pytest.approx(average_precision_score(EVENT, P[:, 0]))
    assert tally.value(metric) > {"f1": 0.3, "balanced_accuracy": 0.55}[metric]


@pytest.mark.filterwarnings("error::slfn.SlfnWarning")
@pytest.mark.parametrize("algo", ["adam", "wa_usa", "lbfgs"])
def test_a_class_that_is_never_predicted_can_still_be_learned(algo):
    event = np.random.default_rng(1).random(4000) < 1 / (1 + np.exp(3.6 - 0.8 * X[:, 1]))
    model = SLFNClassifier(algo, hidden=4, epochs=10, metric="auc").fit(X, event)
    assert model.predict(X).mean() < 0.002
    predictor, rows = predictor_of(model.model_), Chunk(0, X, event[:, None])
    for chosen, used in ("auto", "log_loss"), ("error", "log_loss"), ("auc", "auc"):
        assert importances.metric_for(predictor, rows, chosen) == used
        rises = importances.importances(predictor, rows, importances.input_columns(X), used, 0, 1).rises
        assert rises["x1"] > 2 * max(rises["x0"], rises["x2"], 0)
