"""Adam's compiled steps: against finite differences, the steps of a plugin's units, and any threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from slfn import SLFNClassifier, activations
from slfn.algorithms.adam import Adam, _cuts
from slfn.minibatch import stepper as stepping


@pytest.fixture(params=["whole", "halved"])
def batches_of_any_size(request, monkeypatch):
    if request.param == "halved":
        monkeypatch.setattr(stepping, "_HALVED_ROWS", 1)
        monkeypatch.setattr(stepping, "_HALVED_WORK", 1)


@pytest.fixture
def labelled():
    """Enough rows and columns that batches are halved."""
    X = np.random.default_rng(0).standard_normal((6000, 60), np.float32)
    return X, X[:, :5].argmax(axis=1)


@pytest.mark.usefixtures("batches_of_any_size")
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "sine", "gaussian"])
def test_the_gradient_matches_finite_differences(problem_of, rows, activation, task):
    X = rows[0][:31]
    y = rows[1][:31] if task == "regression" else np.sign(rows[1][:31] - 0.1)
    problem = problem_of(X, y, np.linspace(0.5, 2, 31), task, algo="adam", activation=activation, hidden=3)
    stepper = stepping.AdamStepper(problem, np.random.default_rng(0), 31, decay=0, noise=0, dropout=0)
    start = stepper.net.weights.copy()

    def loss(weights):
        stepper.net.weights[:] = weights
        return (
            stepper.train(problem.examples, np.arange(31), np.array([0, 31]), np.zeros(1))
            * stepper.loss_scale
        )

    expected = optimize.approx_fprime(start, loss, 1e-7)
    loss(start)
    np.testing.assert_allclose(stepper.net.gradients[0], expected, atol=1e-5)


@pytest.mark.usefixtures("batches_of_any_size")
@pytest.mark.parametrize("output_bias", [True, False])
@pytest.mark.parametrize("built_in", [activations.Tanh, activations.Sine])
def test_compiled_steps_are_those_of_the_same_units_as_a_plugin(labelled, built_in, output_bias, monkeypatch):
    class AsPlugin(built_in):
        pass

    monkeypatch.setattr(stepping, "_WORK_PER_CALL", 2**18)  # several calls to an epoch
    X, y = (part[:500] for part in labelled)
    algo = Adam(batch=33, noise=0.2, dropout=0.3, decay=0.1)
    ours, plugins = (
        SLFNClassifier(
            algo, activation=kind(), hidden=9, epochs=3, output_bias=output_bias, dtype="float64"
        ).fit(X, y, np.linspace(0, 2, 500))
        for kind in (built_in, AsPlugin)
    )
    np.testing.assert_allclose(ours.predict_proba(X), plugins.predict_proba(X), atol=1e-9)
    assert ours.history_[-1]["loss"] == pytest.approx(plugins.history_[-1]["loss"])
    assert ours.intercepts_[1].any() == output_bias


@pytest.mark.usefixtures("batches_of_any_size")
@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
def test_a_batch_of_one_row_leaves_a_half_empty(labelled):
    X, y = (part[:300] for part in labelled)
    compiled, as_plugin = (
        SLFNClassifier(Adam(batch=1), activation=kind(), hidden=4, epochs=1).fit(X, y).predict_proba(X)
        for kind in (activations.Tanh, type("AsPlugin", (activations.Tanh,), {}))
    )
    np.testing.assert_allclose(compiled, as_plugin, atol=1e-7)


def test_fits_that_compete_for_the_helper_get_the_model_of_one_thread(labelled):
    def weights(threads):
        model = SLFNClassifier(Adam(batch=256, noise=0.1, dropout=0.1), hidden=128, epochs=4, threads=threads)
        return model.fit(*labelled).coefs_[0]

    expected = weights(1)
    np.testing.assert_array_equal(weights(2), expected)
    with ThreadPoolExecutor(5) as pool:
        for actual in pool.map(weights, [2] * 5):
            np.testing.assert_array_equal(actual, expected)


def test_a_batch_larger_than_the_steppers_arrays_is_refused(problem_of, rows):
    problem = problem_of(rows[0][:31], rows[1][:31], algo="adam", hidden=3)
    stepper = stepping.AdamStepper(problem, np.random.default_rng(0), 30)
    with pytest.raises(ValueError, match="more than the 30 rows"):
        stepper.train(problem.examples, np.arange(31), np.array([0, 31]), np.zeros(1))


@given(st.integers(1, 3000), st.integers(1, 300))
def test_batches_are_cut_as_numpy_splits(rows, size):
    pieces = np.array_split(np.arange(rows), -(-rows // size))
    assert _cuts(rows, size).tolist() == [*(piece[0] for piece in pieces), rows]


@pytest.mark.parametrize("activation", ["tanh", "gaussian"])
def test_an_adversarial_row_moves_its_radius_up_the_losss_gradient(problem_of, rows, activation):
    problem = problem_of(rows[0][:31], rows[1][:31], algo="adam", activation=activation, hidden=3)
    stepper = stepping.AdamStepper(problem, np.random.default_rng(0), 31, adversarial=0.2)
    X = problem.examples.X
    T = problem.examples.T
    W = stepper.net.W
    U = stepper.net.U

    def loss(flat):
        return ((problem.hidden_outputs(flat.reshape(X.shape), W) @ U[:-1] + U[-1] - T) ** 2).sum()

    ascent = optimize.approx_fprime(X.ravel(), loss, 1e-7).reshape(X.shape)
    moved = X + 0.2 * np.sqrt(X.var(axis=0).sum()) * ascent / np.linalg.norm(ascent, axis=1, keepdims=True)
    reported = stepper.train(problem.examples, np.arange(31), np.array([0, 31]), np.zeros(1))
    assert reported == pytest.approx(loss(moved), rel=1e-6)
    assert reported > loss(X)
