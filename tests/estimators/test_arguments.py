"""Weights, groups, missing targets, scoring and the parameters' documentation."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils.class_weight import compute_sample_weight

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.core.rows.blocks import chunks_of
from slfn.fit.fitting import TrainingData, fit
from slfn.settings.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
Y = 3 * X[:, 0] - X[:, 1]
KINDS = np.digitize(Y, [-1, 3])


@pytest.mark.parametrize("settings", [{"algo": "elm"}, {"algo": "wa_usa", "epochs": 3}])
def test_rows_of_no_weight_have_no_say(settings):
    kept = np.arange(400) % 4 > 0
    table = pd.DataFrame({"a": np.where(np.arange(400) % 9, X[:, 0], np.nan), "b": X[:, 1]})
    table = table.assign(
        a=table.a.where(kept, 1e6), town=np.where(kept, np.where(X[:, 2] > 0, "n", "s"), "e")
    )
    labels, model = np.where(kept, KINDS, 7), SLFNClassifier(hidden=16, **settings)
    expected = model.fit(table[kept], labels[kept]).predict_proba(table[kept])
    np.testing.assert_array_equal(model.fit(table, labels, 1.0 * kept).predict_proba(table[kept]), expected)


def test_rows_of_no_weight_in_any_source_move_no_statistic():
    weights = np.arange(400) < 300
    rows = chunks_of(np.where(weights[:, None], X, 1e6), np.where(weights, Y, -1e6), 1.0 * weights)
    model = fit(Settings("elm", hidden=16), TrainingData(rows, None, "regression")).model
    expected = SLFNRegressor("elm", hidden=16).fit(X[:300], Y[:300]).predict(X)
    np.testing.assert_allclose(model.predict(X)[:, 0], expected, atol=1e-8)


@pytest.mark.parametrize("asked", ["balanced", {0: 2.0, 2: 0.5}])
def test_class_weights_are_scikit_learns(asked):
    expected = SLFNClassifier("elm", hidden=8).fit(X, KINDS, compute_sample_weight(asked, KINDS))
    actual = SLFNClassifier("elm", hidden=8, class_weight=asked).fit(X, KINDS)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-8)


def test_groups_govern_the_validation_rows_directly_and_through_routing():
    patient = np.arange(600) % 60
    visits, trait = X[patient] + rng.normal(0, 0.01, (600, 3)), rng.normal(size=60)[patient]
    model = SLFNRegressor("wa_usa", hidden=64, epochs=2)
    assert model.fit(visits, trait).history_[0]["val_error"] < 0.5
    assert model.fit(visits, trait, groups=patient.astype(str)).history_[0]["val_error"] > 0.7
    with sklearn.config_context(enable_metadata_routing=True):
        done = cross_validate(
            model, visits, trait, cv=GroupKFold(2), params={"groups": patient}, return_estimator=True
        )
    assert all(fitted.history_[0]["val_error"] > 0.5 for fitted in done["estimator"])


@pytest.mark.parametrize(
    "settings", [{"algo": "elm", "hidden": 32}, {"algo": "adam", "hidden": 16, "epochs": 40}]
)
def test_a_missing_target_does_not_cost_the_other_its_row(settings):
    sparse = np.where(X[:, 0] > 0.5, X[:, 2], np.nan)  # known only where the first target is high
    model = SLFNRegressor(**settings).fit(X, np.c_[Y, sparse])
    assert r2_score(Y, model.predict(X)[:, 0]) > 0.97
    assert model.score(X, np.c_[Y, sparse]) > 0.9
    labels = pd.DataFrame(
        {"kind": KINDS, "side": pd.Series(np.where(sparse > 0, "up", "down")).mask(np.isnan(sparse))}
    )
    model = SLFNClassifier(**settings).fit(X, labels)
    assert [labels.tolist() for labels in model.classes_] == [[0, 1, 2], ["down", "up"]]
    assert model.score(X, labels) > 0.85


def test_an_all_missing_target_and_one_hot_labels_are_refused():
    with pytest.raises(SlfnError, match="'b' is missing in every training row"):
        SLFNRegressor("elm").fit(X, pd.DataFrame({"a": Y, "b": np.nan}))
    with pytest.raises(SlfnError, match="look like one target"):
        SLFNClassifier("elm").fit(X, np.eye(3, dtype=int)[KINDS])


@pytest.mark.parametrize("kind", [SLFNClassifier, SLFNRegressor])
def test_a_score_needs_the_same_rows_on_both_sides(kind):
    with pytest.raises(SlfnError, match="X has 400, y has 800"):
        kind("elm", hidden=8).fit(X, KINDS).score(X, np.tile(KINDS, 2))


@pytest.mark.parametrize("kind", [SLFNClassifier, SLFNRegressor])
def test_a_dask_score_computes_inputs_and_targets_together(kind):
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": KINDS})
    # Another order each time that it is computed, as a shuffle gives.
    mixed = dd.from_pandas(table, 4).map_partitions(lambda part: part.sample(frac=1), meta=table[:0])
    model = kind("elm", hidden=16).fit(table[["a", "b"]], table.y)
    assert model.score(mixed[["a", "b"]], mixed["y"]) == pytest.approx(
        model.score(table[["a", "b"]], table.y)
    )


def test_transform_gives_the_hidden_layer_with_names():
    model = SLFNRegressor("elm", hidden=5, activation="tanh").set_output(transform="pandas")
    actual = model.fit_transform(X, Y)
    assert list(actual) == [f"slfnregressor{unit}" for unit in range(5)]
    np.testing.assert_allclose(actual, np.tanh(X @ model.coefs_[0] + model.intercepts_[0]), atol=1e-12)


@pytest.mark.parametrize("kind", [SLFNClassifier, SLFNRegressor])
def test_help_explains_every_parameter_with_its_default(kind):
    entries = re.findall(r"^(\w+) : \S.*, default=(.*)\n    \S", kind.__doc__, re.MULTILINE)
    assert {name: ast.literal_eval(default) for name, default in entries} == kind().get_params(deep=False)
