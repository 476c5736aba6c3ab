import numpy as np
import pytest
from scipy import linalg
from scipy.special import expit

from slfn import SLFNClassifier, SLFNRegressor


@pytest.fixture(scope="module")
def low_rank():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(1500, 10))
    return factors @ rng.normal(size=(10, 150)) + 0.1 * rng.normal(size=(1500, 150)), factors


def test_the_basis_spans_the_top_principal_directions(low_rank):
    X, factors = low_rank
    basis = SLFNRegressor("elm", subspace=10).fit(X, factors[:, 0]).model_.pipeline.scaling.basis
    expected = linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)[2][:10]
    assert linalg.subspace_angles(basis, expected.T).max() < 1e-6


@pytest.mark.parametrize("hidden", [4, 200])  # folded, then factored
def test_the_result_is_an_ordinary_network(low_rank, hidden):
    X, y = low_rank[0], low_rank[1][:, 0]
    fitted = SLFNRegressor("usa", subspace=10, hidden=hidden, epochs=2).fit(X, y)
    (W, U), (b, c) = fitted.coefs_, fitted.intercepts_
    assert W.shape == (150, hidden)
    np.testing.assert_allclose(fitted.predict(X), (expit(X @ W + b) @ U + c)[:, 0], atol=1e-8)


def test_auto_takes_a_subspace_only_where_it_loses_nothing(low_rank):
    X, factors = low_rank
    rng = np.random.default_rng(1)

    def chosen(X, y):
        return SLFNClassifier("elm", hidden=16).fit(X, y).params_["subspace"]

    assert chosen(X, factors[:, 0] > 0) == 64
    assert chosen(rng.normal(size=X.shape), factors[:, 0] > 0) is None
    faint = rng.normal(size=len(X))
    assert chosen(np.c_[X, X[:, 0] + 0.03 * faint], faint > 0) is None
