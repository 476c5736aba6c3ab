"""Shapley values add up to the model's outputs, agree with their definition, and repeat exactly."""

import math
import pickle
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load
from slfn.explanation import paths
from slfn.losses import Quantile

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
RNG = np.random.default_rng(0)
ROWS = 600
TABLE = pd.DataFrame(
    {
        "size": RNG.normal(50, 10, ROWS),
        "age": np.where(RNG.random(ROWS) < 0.1, np.nan, RNG.uniform(0, 80, ROWS)),
        "shop": RNG.choice(["north", "south", "west"], ROWS, p=[0.6, 0.3, 0.1]),
        "id": [f"order {number}" for number in range(ROWS)],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 1000, ROWS), "D"),
        "noise": RNG.normal(size=ROWS),
    }
)
SIGNAL = (
    (TABLE["size"] - 50) / 10 * (1 + (TABLE["shop"] == "north")) + TABLE["age"].fillna(0) / 40
).to_numpy()
TARGETS = {
    "value": SIGNAL + 0.1 * RNG.normal(size=ROWS),
    "count": RNG.poisson(np.exp(SIGNAL / 3)),
    "price": np.exp(SIGNAL / 2),
    "two values": np.column_stack([SIGNAL, 100 * TABLE["noise"]]),
    "two classes": np.where(SIGNAL + RNG.logistic(size=ROWS) > 2, "a rare one", "usual"),
    "three classes": np.digitize(SIGNAL + RNG.logistic(size=ROWS), [0, 2]),
}
TARGETS["two class targets"] = np.column_stack([TARGETS["two classes"], TARGETS["three classes"].astype(str)])


@dataclass
class Softsign:
    """An activation with no compiled kernel."""

    def value(self, Z):
        return Z / (1 + np.abs(Z))

    def slope(self, Z):
        return 1 / (1 + np.abs(Z)) ** 2


ELM = {"algo": "elm", "hidden": 24, "ridge": 0.1}
LBFGS = {"algo": "lbfgs", "hidden": 8, "epochs": 10}
MODELS = {
    "default": ("value", {"epochs": 5}),
    "default for two classes": ("two classes", {"epochs": 5}),
    "default for three classes": ("three classes", {"epochs": 5}),
    "sigmoid": ("value", ELM | {"activation": "sigmoid"}),
    "float64": ("value", ELM | {"activation": "tanh", "dtype": "float64"}),
    "radial": ("value", ELM | {"activation": "gaussian"}),
    "pca": ("value", ELM | {"subspace": 5}),
    "radial after pca": ("value", ELM | {"activation": "gaussian", "subspace": 5}),
    "plugin": ("two classes", ELM | {"activation": Softsign()}),
    "fixed embedding": ("value", ELM | {"encoding": "piecewise"}),
    "log link": ("count", LBFGS | {"loss": "poisson"}),
    "log target": ("price", ELM | {"target_scale": "log"}),
    "direct links": ("value", ELM | {"direct": True}),
    "direct links to three classes": ("three classes", ELM | {"direct": True}),
    "default with direct links": ("value", {"epochs": 5, "direct": True}),
    "offset": ("value", ELM | {"offset": "noise"}),
    "exposure": ("count", LBFGS | {"loss": "poisson", "exposure": "size"}),
    "quantiles": ("value", LBFGS | {"loss": Quantile(level=[0.4, 0.5, 0.6])}),
    "two values": ("two values", ELM),
    "two class targets": ("two class targets", ELM),
}


def fitted(target, options, X=TABLE):
    return (SLFNClassifier if "class" in target else SLFNRegressor)(**options).fit(X, TARGETS[target])


def assert_adds_up(model, X, **options):
    """Compare with what the public methods predict, and return the explanation."""
    explanation = model.explain(X, **options)
    total = explanation.base_values + explanation.values.sum(axis=1)
    if isinstance(model, SLFNRegressor):
        is_log = model.params_.get("target_scale") == "log" or model.model_.network.link == "exp"
        expected = np.log(model.predict(X)) if is_log else model.predict(X)
        np.testing.assert_allclose(total, expected, atol=2e-5 * max(1, np.abs(expected).max()))
        return explanation
    probabilities, logits = model.predict_proba(X), total.reshape(len(total), -1)
    for P in probabilities if isinstance(probabilities, list) else [probabilities]:
        count = 1 if P.shape[1] == 2 else P.shape[1]
        of_target, logits = logits[:, :count], logits[:, count:]
        padded = np.pad(of_target, ((0, 0), (P.shape[1] - count, 0)))
        np.testing.assert_allclose(softmax(padded, axis=1), P, atol=2e-5)
    assert not logits.size
    return explanation


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(*MODELS[request.param])


@pytest.fixture(scope="module")
def default():
    return fitted("value", {})


def test_values_add_up_for_the_users_own_columns(model):
    explanation = assert_adds_up(model, TABLE[:20])
    assert explanation.feature_names == list(TABLE)
    assert explanation.values.shape[:2] == explanation.data.shape == (20, 6)
    assert not explanation.values[:, 3].any()  # the identifier, which the model leaves out
    assert_adds_up(model, TABLE[:5].assign(size=1e4, shop="new", day=None), background=TABLE[100:103])


def test_a_rows_values_depend_on_nothing_else(model):
    together = model.explain(TABLE[:12])
    elsewhere = pickle.loads(pickle.dumps(model)).set_params(threads=1)
    for rows in [7], [11, 2, 2, 5]:
        apart = elsewhere.explain(TABLE.iloc[rows, ::-1])
        np.testing.assert_array_equal(apart.values, together.values[rows])
        np.testing.assert_array_equal(apart.base_values, together.base_values[rows])


def test_the_compiled_paths_agree_with_whole_predictions(model, monkeypatch):
    compiled = model.explain(TABLE[:4]).values
    monkeypatch.setattr(paths, "AdditivePaths", paths.PlainPaths)
    np.testing.assert_allclose(compiled, model.explain(TABLE[:4]).values, atol=2e-5 * np.abs(compiled).max())


def exact_values(model, row, background):
    """Shapley's formula, over every set of columns."""
    names = list(row.index)
    subsets = [subset for size in range(len(names) + 1) for subset in combinations(names, size)]
    mixed = pd.concat([background.assign(**row[list(subset)]) for subset in subsets])
    worth = dict(
        zip(map(frozenset, subsets), model.predict(mixed).reshape(len(subsets), -1).mean(1), strict=True)
    )
    return [
        sum(
            (worth[subset | {name}] - worth[subset]) / (len(names) * math.comb(len(names) - 1, len(subset)))
            for subset in worth
            if name not in subset
        )
        for name in names
    ]


def test_values_are_close_to_those_of_shapleys_formula(default):
    rows, background = TABLE[:4], TABLE[100:116]
    exact = np.array([exact_values(default, row, background) for _, row in rows.iterrows()])
    explanation = default.explain(rows, background)
    np.testing.assert_allclose(explanation.values, exact, atol=0.02 * np.abs(exact).max())
    np.testing.assert_allclose(explanation.base_values, default.predict(background).mean(), atol=1e-5)
    assert not default.explain(rows[:1], background=rows[:1]).values.any()


def test_importances_find_the_columns_that_matter_and_survive_a_file(default, tmp_path):
    importances = pd.Series(default.feature_importances_, TABLE.columns)
    assert importances.sum() == pytest.approx(1)
    assert set(importances.nlargest(3).index) == {"size", "age", "shop"}
    assert importances["id"] == 0
    default.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.feature_importances_, importances)
    np.testing.assert_array_equal(loaded.explain(TABLE[:5]).values, default.explain(TABLE[:5]).values)


def test_the_default_background_is_like_the_training_rows(default):
    assert default.explain(TABLE[:1]).base_values[0] == pytest.approx(SIGNAL.mean(), abs=0.15 * SIGNAL.std())


def test_a_rare_flag_has_an_importance():
    X = np.column_stack([np.arange(2000) % 100 == 0, RNG.normal(size=2000)])
    flag, noise = SLFNRegressor(**ELM).fit(X, 10 * X[:, 0]).feature_importances_
    assert flag > 0.7 > noise


def test_the_stored_quantiles_hold_no_cell_that_only_one_row_has(tmp_path):
    X = RNG.normal(size=(20, 3))
    SLFNRegressor(**ELM).fit(X, X[:, 0]).save(tmp_path / "model.npz")
    quantiles = np.load(tmp_path / "model.npz")["column_quantiles"]
    assert quantiles.nbytes == 3 * 128
    assert np.abs(quantiles[:, None] - X).min() > 1e-6


def test_the_data_are_the_rows_in_the_order_of_training(default):
    rows = TABLE[:3].iloc[:, ::-1].assign(extra=1, age=["1.5", None, "3"])
    data = pd.DataFrame(default.explain(rows).data, columns=TABLE.columns)
    assert list(data["age"].fillna(-1)) == [1.5, -1, 3]
    assert data.drop(columns="age").to_dict() == TABLE[:3].drop(columns="age").to_dict()
    assert pd.isna(default.explain(rows.drop(columns="id")).data[:, 3]).all()


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 5), st.integers(1, 40), st.booleans(), st.integers(0, 2**16))
def test_arrays_add_up_with_missing_values_and_constant_columns(columns, rows, has_nan, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, columns)) * (rng.random(columns) < 0.8) + 1e6 * (rng.random(columns) < 0.3)
    with_nan = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    model = SLFNRegressor(**ELM).fit(with_nan if has_nan else X, np.sin(X).sum(axis=1))
    explanation = assert_adds_up(model, with_nan[:rows])
    np.testing.assert_array_equal(explanation.data, with_nan[:rows])
    assert_adds_up(model, sparse.csr_matrix(X[:rows]), background=with_nan[:rows].tolist())


@pytest.mark.parametrize("options", [{}, {"patch": 3}, {"image_side": 4}], ids=str)
def test_images_add_up(options):
    X, y = load_digits(return_X_y=True)
    model = SLFNClassifier("adam", hidden=16, epochs=2, image_shape=(8, 8), **options).fit(X[:300], y[:300])
    explanation = assert_adds_up(model, X[:3])
    assert explanation.values.shape == (3, 64, 10)
    assert explanation.output_names == list("0123456789")


@pytest.mark.parametrize("options", [{"epochs": 5}, ELM], ids=["default", "elm"])
def test_a_text_counts_once(options):
    words = RNG.choice(
        ["the", "order", "came", "on", "a", "day", "and", "it", "was", "so", "very"], (ROWS, 6)
    )
    is_pleased = RNG.random(ROWS) < 0.5
    reviews = [
        " ".join([*row, "superb" if pleased else "awful"])
        for row, pleased in zip(words, is_pleased, strict=True)
    ]
    X = TABLE[["noise", "shop"]].assign(review=reviews)
    model = SLFNRegressor(**options).fit(X, is_pleased + 0.1 * RNG.normal(size=ROWS))
    assert model.model_.encoder.texts
    np.testing.assert_allclose(assert_adds_up(model, X[:20]).values[:, 2], is_pleased[:20] - 0.5, atol=0.25)
    assert model.feature_importances_[2] > 0.8


def test_a_very_wide_array_adds_up():
    X = RNG.normal(size=(200, 600))
    model = SLFNRegressor(epochs=5).fit(X, 3 * X[:, 7] + 0.1 * RNG.normal(size=200))
    assert assert_adds_up(model, X[:3]).values.shape == (3, 600)
    assert model.feature_importances_.argmax() == 7


def test_a_stream_that_has_grown_adds_up():
    model = SLFNRegressor(**ELM).partial_fit(TABLE[:550].drop(columns="noise"), SIGNAL[:550])
    for _ in range(10):
        model.partial_fit(TABLE.assign(shop=TABLE["shop"].replace("west", "east")), SIGNAL)
    assert assert_adds_up(model, TABLE[:5]).feature_names == list(TABLE)
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("model-format-*/*.npz")), ids=lambda file: file.stem)
def test_files_of_earlier_formats_are_explained(file):
    model, stored = load(file), pd.read_csv(file.with_suffix(".csv"))
    rows = stored.drop(columns=stored.filter(like="expected").columns)
    assert_adds_up(model, rows if hasattr(model, "feature_names_in_") else rows.to_numpy())
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_model_without_quantiles_estimates_its_background():
    model = fitted("value", ELM)
    model.model_ = replace(model.model_, quantiles=None)
    assert model.explain(TABLE[:1]).base_values[0] == pytest.approx(SIGNAL.mean(), abs=0.2 * SIGNAL.std())


def test_bad_input_is_refused_by_name(default):
    with pytest.raises(SlfnError, match="lacks the column 'size'"):
        default.explain(TABLE[:2], background=TABLE.drop(columns="size"))
    with pytest.raises(SlfnError, match="background has no rows"):
        default.explain(TABLE[:2], background=TABLE[:0])
    with pytest.raises(NotFittedError):
        SLFNRegressor().explain(TABLE)
    assert not hasattr(SLFNRegressor(), "feature_importances_")
    assert default.explain(TABLE[:0]).values.shape == (0, 6)
