"""Offsets, exposure, the losses with a log link, and monotone constraints, from the estimators."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance

from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load

QUICK = {"members": 2, "epochs": 8}
pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training rows' range")


def policies(count=3000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(18, 80, count), "malus": rng.integers(0, 20, count)})
    X["region"], X["years"] = rng.choice(list("abc"), count), rng.uniform(0.1, 1, count)
    rates = np.exp(0.5 + 0.05 * X.malus - 0.01 * X.age + 0.3 * (X.region == "a"))
    return X, rng.poisson(rates * X.years), rates


X, CLAIMS, RATES = policies()


@pytest.mark.parametrize("keys", [QUICK, {"algo": "elm", "hidden": 16}, {"algo": "lbfgs", "hidden": 4}])
def test_predictions_are_proportional_to_the_exposure_and_add_up_to_the_claims(tmp_path, keys):
    SLFNRegressor(exposure="years", **keys).fit(X, CLAIMS).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    rates = model.predict(X.assign(years=1.0))
    np.testing.assert_allclose(model.predict(X), rates * X.years, rtol=1e-6)
    assert model.params_["loss"] == "poisson"
    assert model.predict(X).sum() == pytest.approx(CLAIMS.sum(), rel=1e-5)
    assert np.corrcoef(rates, RATES)[0, 1] > 0.9


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_the_total_is_observed_under_other_losses_and_weights(loss):
    rng = np.random.default_rng(0)
    amounts, weights = rng.gamma(2, 500 * RATES), rng.uniform(0.5, 2, len(X))
    model = SLFNRegressor(loss=loss, **QUICK).fit(X, amounts, weights)
    assert weights @ model.predict(X) == pytest.approx(weights @ amounts, rel=1e-5)


def test_a_deviance_as_the_metric_has_the_power_of_the_loss():
    model = SLFNRegressor("elm", hidden=8, loss="tweedie", metric="tweedie_deviance", tune__trials=1)
    model.set_params(loss__power=1.2).fit(X, CLAIMS)
    on_training_rows = mean_tweedie_deviance(CLAIMS, model.predict(X), power=1.2)
    other_power = mean_tweedie_deviance(CLAIMS, model.predict(X), power=1.5)
    score = model.search_["trials"][0]["score"]
    assert abs(score - on_training_rows) < abs(score - other_power)


def test_an_offset_counts_in_full_and_is_no_input():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.normal(size=1000), rng.normal(500, 100, 1000)])
    regressor = SLFNRegressor(offset=1, **QUICK).fit(table, np.sin(table[:, 0]) + table[:, 1])
    np.testing.assert_allclose(
        regressor.predict([[1.0, 3000], [1.0, 7]]), np.add([3000, 7], np.sin(1)), atol=0.1
    )

    table[:, 1] = rng.normal(size=1000)
    classifier = SLFNClassifier(offset=1, **QUICK).fit(table, table.sum(axis=1) > rng.logistic(size=1000))
    P = classifier.predict_proba([[0.5, 0.0], [0.5, 2.0]])
    assert np.diff(np.log(P[:, 1] / P[:, 0]))[0] == pytest.approx(2)


def test_an_exposure_that_is_constant_in_training_still_counts():
    model = SLFNRegressor("elm", hidden=8, exposure="years").fit(X.assign(years=1), CLAIMS)
    np.testing.assert_allclose(model.predict(X.assign(years=2)), 2 * model.predict(X.assign(years=1)))


@pytest.fixture(scope="module", params=["default", "plain", "classes"])
def constrained(request):
    """A model of a target that breaks its constraints, and the function that must keep them."""
    monotone, wiggly = {"malus": 1, "age": -1}, CLAIMS + 2 * np.sin(X.malus) + 0.02 * X.age
    if request.param == "classes":
        model = SLFNClassifier(monotone=monotone, **QUICK).fit(X, wiggly > 3)
        return lambda rows: model.predict_proba(rows)[:, 1]
    keys = QUICK if request.param == "default" else {"hidden": 8, "epochs": 5, "direct": True}
    return SLFNRegressor(monotone=monotone, **keys).fit(X, wiggly).predict


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-200, 200), st.floats(-200, 200), st.sampled_from("abc"), st.floats(0, 2))
def test_monotone_holds_for_any_row_also_beyond_the_training_range(constrained, age, malus, region, years):
    row, steps = {"age": age, "malus": malus, "region": region, "years": years}, np.linspace(-60, 120, 200)
    assert (np.diff(constrained(pd.DataFrame(row | {"malus": steps}))) >= -1e-5).all()
    assert (np.diff(constrained(pd.DataFrame(row | {"age": steps}))) <= 1e-5).all()


def test_a_loaded_model_keeps_its_constraints_as_a_parameter(tmp_path):
    SLFNRegressor(monotone={"malus": 1}, **QUICK).fit(X, CLAIMS).save(tmp_path / "model.npz")
    assert clone(load(tmp_path / "model.npz")).monotone == {"malus": 1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"monotone": {"region": 1}}, "'region', which holds categories"),
        ({"monotone": {"agee": 1}}, "not among the 4 inputs"),
        ({"monotone": {"age": 2}}, "give each column 1"),
        ({"monotone": {"age": 1}, "algo": "elm"}, "algo=elm cannot keep monotone"),
        ({"monotone": {"age": 1}, "activation": "sine"}, "activation=sine cannot keep monotone"),
        ({"exposure": "malus"}, "exposure must be above 0"),
        ({"exposure": "region"}, "must be a column of numbers"),
        ({"exposure": "years", "loss": "squared"}, "has no log link"),
        ({"loss": "gamma"}, "needs targets above 0"),
    ],
)
def test_what_cannot_work_is_refused_by_name(keys, message):
    with pytest.raises(SlfnError, match=message):
        SLFNRegressor(**keys).fit(X, CLAIMS)


def test_a_new_row_needs_its_exposure():
    model = SLFNRegressor("elm", hidden=8, exposure="years").fit(X, CLAIMS)
    with pytest.raises(SlfnError, match="exposure must be above 0"):
        model.predict(X.assign(years=np.nan))
    with pytest.raises(SlfnError, match="lacks the column 'years'"):
        model.predict(X.drop(columns="years"))


def test_the_command_line_takes_these_settings(cli):
    X.assign(claims=CLAIMS).to_csv("policies.csv", index=False)
    keys = "exposure=years", "monotone={malus:1,age:-1}", "metric=poisson_deviance", "members=2", "epochs=4"
    cli("data=file", "data.path=policies.csv", "data.task=regression", *keys).ok()
    (result,) = cli.results()
    assert result["params"]["exposure"] == "years"
    assert 0.8 < result["metrics"]["test_poisson_deviance"] < 1.4


@pytest.mark.parametrize("keys", [{"exposure": "years"}, {"loss": "poisson"}])
def test_the_rate_of_a_few_policies_without_a_claim_does_not_collapse(keys):
    rng = np.random.default_rng(0)
    rare = X.assign(region=X.region.mask(X.index < 10, "island"))
    claims = rng.poisson(0.3 * X.years) * (X.index >= 10)
    model = SLFNRegressor("lbfgs", hidden=4, ridge=0.0, patience=None, **keys).fit(rare, claims)
    assert model.predict(rare.assign(years=1.0)).min() > 0.01
    explained = model.explain(rare[:20])
    totals = explained.values.sum(axis=1) + explained.base_values
    np.testing.assert_allclose(totals, np.log(model.predict(rare[:20])), atol=1e-6)
