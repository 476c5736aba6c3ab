import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from slfn_kernel_elm import KernelELM

from slfn import SlfnError, SLFNRegressor
from slfn.testing import check_algorithm

X, Y = make_friedman1(500, n_features=5, noise=0.3, random_state=0)


def test_conforms():
    check_algorithm(KernelELM(max_units=40))


def test_it_is_kernel_ridge_regression_even_on_repeated_rows():
    rows, y = np.r_[X[:200], X[:20]], np.r_[Y[:200], Y[:20]]
    weights = np.linspace(0.5, 2, len(y))
    keys = {"hidden": 16, "ridge": 0.05, "output_bias": False, "scaling": "none"}
    model = SLFNRegressor(KernelELM(gamma=2.0), **keys).fit(rows, y, weights)
    variance = np.cov(rows.T, aweights=weights, bias=True).trace()
    peer = KernelRidge(alpha=0.05, kernel="rbf", gamma=2 / variance).fit(rows, y, weights)
    np.testing.assert_allclose(model.predict(X[200:]), peer.predict(X[200:]), atol=1e-6)
    assert model.params_["hidden"] == 220


def test_its_own_search_beats_elm_and_fewer_units_cost_little():
    whole, part, elm = (
        1 - SLFNRegressor(algo).fit(X[:200], Y[:200]).score(X[200:], Y[200:])
        for algo in ("kernel_elm", KernelELM(max_units=120), "elm")
    )
    assert whole < elm
    assert part < 2 * whole


@pytest.mark.parametrize("keys", [{"loss": "huber"}, {"activation": "tanh"}])
def test_what_it_cannot_do_is_refused(keys):
    with pytest.raises(SlfnError, match="algo=kernel_elm"):
        SLFNRegressor("kernel_elm", **keys).fit(X, Y)
