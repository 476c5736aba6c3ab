import numpy as np
import pytest
from slfn_swim import SWIM, SampledWeights

from slfn import SlfnError, SLFNRegressor
from slfn.testing import check_algorithm, check_init

X = np.random.default_rng(0).uniform(-1, 1, (600, 1))
STEP = np.tanh(40 * (X[:, 0] - 0.3))


def test_conforms():
    check_algorithm(SWIM)
    check_init(SampledWeights)


@pytest.mark.parametrize(
    ("activation", "inputs"),
    [("tanh", np.arctanh([-0.5, 0.5])), ("sigmoid", np.log([1 / 3, 3])), ("relu", [0, 1])],
)
def test_each_unit_has_the_papers_values_at_two_training_rows(activation, inputs):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    model = SLFNRegressor("swim", activation=activation, hidden=10, scaling="none").fit(rows, rows[:, 0])
    for weights, Z in zip(model.coefs_[0].T, (rows @ model.coefs_[0] + model.intercepts_[0]).T, strict=True):
        first, second = (np.abs(Z - z).argmin() for z in inputs)
        np.testing.assert_allclose(Z[[first, second]], inputs, atol=1e-5)
        difference = rows[second] - rows[first]
        np.testing.assert_allclose(weights / np.linalg.norm(weights), difference / np.linalg.norm(difference))


def test_units_gather_where_the_target_is_steep_and_so_beat_random_ones():
    sampled, random = (SLFNRegressor(algo, hidden=30).fit(X[:400], STEP[:400]) for algo in ("swim", "elm"))
    middles = -sampled.intercepts_[0] / sampled.coefs_[0][0]
    assert np.mean(np.abs(middles - 0.3) < 0.25) > 0.4  # a quarter of the range
    assert 1 - sampled.score(X[400:], STEP[400:]) < 0.5 * (1 - random.score(X[400:], STEP[400:]))


def test_radial_units_are_refused():
    with pytest.raises(SlfnError, match=r"algo=swim.*activation=gaussian"):
        SLFNRegressor("swim", activation="gaussian").fit(X, STEP)
