"""Monotone constraints in Adam: kept on every row after every epoch, at little cost in accuracy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_problems import among_knots, one_hot, plain_problem

from slfn import SlfnError, activations, losses
from slfn.algorithms.adam import Adam
from slfn.core.network import Network
from slfn.toolkit import Knots


class PluginReLU(activations.ReLU):
    """It has no kernel, and so takes the steps in Python."""


def outputs_at(problem, point, X):
    inputs = point.code(X) if point.code else X
    return Network(problem.activation, point.W, point.U, "identity").outputs(inputs)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 1000),
    signs=st.lists(st.sampled_from([-1, 0, 1]), min_size=3, max_size=3),
    activation=st.sampled_from([activations.ReLU, activations.Tanh, activations.Sigmoid, PluginReLU]),
    task=st.sampled_from(["one output", "two outputs", "two classes"]),
    embedded=st.booleans(),
)
def test_no_output_moves_the_wrong_way_whatever_the_data_says(seed, signs, activation, task, embedded):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 3))
    T = np.sin(2 * X @ rng.normal(size=(3, 1 + (task == "two outputs")))) - (X @ signs)[:, None]
    loss, options = losses.Squared(), {}
    if task == "two classes":
        T, loss, options = one_hot((T[:, 0] > 0).astype(int)), losses.CrossEntropy(), {"class_bounds": (0, 2)}
    if embedded:
        X, options["knots"] = among_knots(X)
    problem = plain_problem(X, T, loss, activation=activation(), monotone=np.array(signs), **options)
    probes = X.mean(axis=0) + X.std(axis=0) * rng.normal(size=(300, 3)) * rng.choice([1, 30], (300, 1))
    for point in Adam(step=0.1, dropout=0.1).steps(problem, rng):
        for column in np.flatnonzero(signs):
            moved = probes.copy()
            moved[:, column] += signs[column] * rng.exponential(size=len(moved))
            change = outputs_at(problem, point, moved) - outputs_at(problem, point, probes)
            assert (np.diff(change) if task == "two classes" else change).min() >= -1e-10


@pytest.mark.parametrize("embedded", [False, True])
def test_a_true_constraint_costs_little_accuracy(embedded):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (4000, 3))
    rising, falling, free = np.hsplit(X, 3)
    # Without an embedding, monotone units can move a step with another column, but not change its height.
    height = 1.2 + np.sin(2 * free) if embedded else 1
    truth = height * np.tanh(3 * rising + np.sin(2 * free)) - np.exp(falling / 2)
    T = truth - truth.mean() + 0.3 * rng.normal(size=truth.shape)
    X, knots = among_knots(X) if embedded else (X, None)

    activation = activations.ReLU() if embedded else activations.Tanh()

    def error(monotone):
        options = {"hidden": 64, "epochs": 30, "ridge": 0.0, "knots": knots, "monotone": monotone}
        problem = plain_problem(X[:3000], T[:3000], losses.Squared(), activation=activation, **options)
        *_, point = Adam().steps(problem, np.random.default_rng(0))
        return np.sqrt(np.mean((outputs_at(problem, point, X[3000:]) - T[3000:]) ** 2))

    assert error(np.array([1, -1, 0])) < 1.05 * error(None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": activations.Sine()}, "increasing activation"),
        ({"class_bounds": (0, 3)}, "two classes"),
        ({"knots": (Knots(np.full(3, 1 / 3), None),)}, "categories"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    labels = np.arange(30) % 3
    problem = plain_problem(
        labels[:, None], one_hot(labels), losses.Squared(), monotone=np.ones(1), **options
    )
    with pytest.raises(SlfnError, match=message):
        next(Adam().steps(problem, np.random.default_rng(0)))
