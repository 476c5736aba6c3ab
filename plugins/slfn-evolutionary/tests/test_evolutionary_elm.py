from itertools import permutations

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from slfn_evolutionary import EvolutionaryELM

from slfn import Point, SlfnError, SLFNRegressor
from slfn.testing import check_algorithm


def point(loss=1.0, W=0.0, U=0.0):
    return Point(np.full((3, 2), W), np.full((3, 1), U), loss)


def test_conforms():
    check_algorithm(EvolutionaryELM(population=5))


def test_beats_elm_of_the_same_width_on_new_rows():
    X, y = make_friedman1(1000, n_features=5, random_state=0)

    def squared_error(algo):
        model = SLFNRegressor(algo=algo, hidden=8, epochs=40, patience=None, random_state=0)
        return np.mean((model.fit(X[:500], y[:500]).predict(X[500:]) - y[500:]) ** 2)

    assert squared_error("e_elm") < 0.8 * squared_error("elm")


def test_a_mutant_is_made_of_three_other_individuals():
    parents = [point(W=value) for value in (1000.0, 1.0, 10.0, 100.0)]
    algorithm, rng = EvolutionaryELM(mutation=0.5, crossover=1), np.random.default_rng(0)
    seen = {value for _ in range(100) for value in algorithm.trial(parents, 0, rng).flat}
    assert seen == {a + 0.5 * (b - c) for a, b, c in permutations((1, 10, 100))}


def test_without_crossover_exactly_one_weight_changes():
    parents = [point(W=value) for value in (1000.0, 1.0, 10.0, 100.0)]
    trial = EvolutionaryELM(crossover=0).trial(parents, 0, np.random.default_rng(0))
    assert np.count_nonzero(trial != 1000) == 1


@pytest.mark.parametrize(
    ("loss", "size", "survives"),
    [(0.5, 9.0, True), (2.0, 0.1, False), (1.05, 0.1, True), (0.95, 9.0, False), (np.nan, 0.1, False)],
)
def test_selection_takes_the_loss_then_the_smaller_weights(loss, size, survives):
    trial = point(loss, U=size)
    assert (EvolutionaryELM(tolerance=0.1).survivor(point(1.0, U=1.0), trial) is trial) == survives


@pytest.mark.parametrize(
    "option", [{"population": 3}, {"mutation": -1}, {"crossover": 1.5}, {"tolerance": 2}]
)
def test_refuses_a_bad_option_by_name(option):
    with pytest.raises(SlfnError, match=f"algo.{next(iter(option))}"):
        EvolutionaryELM(**option)
