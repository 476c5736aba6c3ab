import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris
from slfn_randomised import SCN, Hardlim, Radbas, Tribas

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.testing import check_activation, check_algorithm

X = np.linspace(0, 1, 300)[:, None]
Y = (0.2 * np.exp(-((10 * X - 4) ** 2)) + 0.5 * np.exp(-((80 * X - 40) ** 2))).ravel()  # with a narrow spike
AS_PUBLISHED = {"scaling": "none", "output_bias": False, "ridge": 0.0, "solver": "svd"}


def test_conforms():
    check_algorithm(SCN(candidates=10))


@pytest.mark.parametrize(
    ("activation", "values"),
    [
        (Radbas(), np.exp([-4, -0.25, 0, -1])),
        (Tribas(), [0, 0.5, 1, 0]),
        (Hardlim(), [0, 0, 1, 1]),
    ],
)
def test_activations_conform_and_have_matlabs_values(activation, values):
    check_activation(activation)
    np.testing.assert_allclose(activation.value(np.array([-2, -0.5, 0, 1])), values)
    assert (
        SLFNClassifier("elm", activation=activation)
        .fit(*load_iris(return_X_y=True))
        .score(*load_iris(return_X_y=True))
        > 0.9
    )


def test_each_unit_meets_the_inequality_and_the_output_weights_are_least_squares():
    T = np.column_stack([Y, np.sin(6 * X[:, 0])])
    model = SLFNRegressor(SCN(), hidden=8, **AS_PUBLISHED).fit(X, T)
    H = expit(X @ model.coefs_[0] + model.intercepts_[0])
    assert H.shape[1] == 8
    residuals = T
    for units, h in enumerate(H.T, 1):
        assert ((h @ residuals) ** 2 / (h @ h) > 1e-5 * (residuals**2).sum(axis=0)).all()
        residuals = T - H[:, :units] @ np.linalg.lstsq(H[:, :units], T)[0]
    np.testing.assert_allclose(model.predict(X), T - residuals, atol=1e-5)


def test_it_finds_a_spike_that_units_from_a_fixed_range_miss():
    grown, drawn = (
        1 - SLFNRegressor(algo, hidden=50, init="uniform", **AS_PUBLISHED).fit(X, Y).score(X, Y)
        for algo in (SCN(), "elm")
    )
    assert grown < 0.05 < 0.3 < drawn


def test_it_stops_at_the_tolerance():
    model = SLFNRegressor(SCN(tolerance=0.05), **AS_PUBLISHED).fit(X, Y)
    assert model.params_["hidden"] < 100
    assert np.sqrt(np.mean((model.predict(X) - Y) ** 2)) <= 0.05


def test_a_constant_target_is_predicted():
    np.testing.assert_allclose(SLFNRegressor(SCN()).fit(X, np.full(len(X), 3.0)).predict(X), 3)


@pytest.mark.parametrize("settings", [{"loss": "huber"}, {"activation": "gaussian"}])
def test_what_it_cannot_do_is_refused(settings):
    with pytest.raises(SlfnError, match=r"(?i)scn"):
        SLFNRegressor(SCN(), **settings).fit(X, Y)
