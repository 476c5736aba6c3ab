"""The piecewise-linear embedding: its arithmetic, its knots, and the gradients of its kernel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from slfn import SLFNClassifier, SLFNRegressor, load
from slfn.core.code import Code, Curves
from slfn.core.rows.blocks import chunks_of
from slfn.core.rows.threads import use_threads
from slfn.errors import SlfnError
from slfn.fit.fitting import check
from slfn.minibatch.kernels import embedding as coded
from slfn.preprocessing.knots import choose_knots
from slfn.settings.settings import Settings
from slfn.toolkit import CodedStepper
from slfn.training.data import TrainingData
from slfn.training.preparation import prepare
from slfn.training.problem import make_problem


def interpolated(code, X):
    curves = [
        np.interp(X[:, curve.column], curve.knots, values)
        for curve in code.curves
        for values in curve.values.T
    ]
    return np.column_stack([X[:, code.passed], *curves])


def mixed_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.lognormal(size=rows),
            "kind": rng.choice(list("abcdef"), rows),
            "grade": rng.integers(3, size=rows).astype(float),
            "new": rng.integers(2, size=rows).astype(float),
        }
    )
    return table, np.log(table["size"]) * table.new + (table.kind < "c") + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("seed", range(20))
def test_an_embedding_is_numpys_interpolation(seed):
    rng = np.random.default_rng(seed)
    curves = []
    for column in rng.integers(4, size=5):
        count = rng.integers(1, 12)
        knots = np.arange(count, dtype=float) if rng.random() < 0.3 else np.sort(rng.normal(2, 3, count))
        curves.append(Curves(column, knots, rng.normal(size=(count, rng.integers(1, 6)))))
    code = Code(4, tuple(curves), rng.permutation(4)[: rng.integers(3)])
    X = np.vstack([rng.normal(2, 5, (50, 4)), *(np.tile(curve.knots[:, None], 4) for curve in curves)])
    np.testing.assert_allclose(code(X), interpolated(code, X), atol=1e-12)


def test_knots_hug_a_threshold_that_no_quantile_is_near():
    x = np.arange(1000.0)
    knots = choose_knots(x, (x[:, None] > 376.5) * 1.0, np.ones(1000), np.array([-5, 999]), bins=4)
    assert knots.tolist() == [-5, 249, 376, 377, 499, 749, 999]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_fused_gradients_agree_with_finite_differences(task):
    table, y = mixed_table(80)
    y, rng = (y if task == "regression" else y.round()).to_numpy(), np.random.default_rng(0)
    keys = {"algo": "adam", "activation": "tanh", "hidden": 5, "patience": None, "dtype": "float64"}
    data = TrainingData(chunks_of(table, y, rng.uniform(0.5, 2, 80)), None, task)
    with use_threads(1):
        prepared = prepare(check(Settings(encoding="piecewise", **keys)), data)
        problem = make_problem(prepared.settings, prepared.rows)
        stepper, rows = CodedStepper(problem, rng, 80, steps=1), problem.examples
    net, embedding = stepper.net, stepper.embedding
    embedding.weights[:] += 0.1 * rng.normal(size=len(embedding.weights))
    reported = stepper.train(rows, np.arange(80), np.array([0, 80]), np.zeros(1))

    def loss():
        inputs = interpolated(stepper._code(embedding.weights), rows.X)
        Y = np.tanh(inputs @ net.W[:-1] + net.W[-1]) @ net.U[:-1] + net.U[-1]
        losses = (Y - rows.T) ** 2 if task == "regression" else -log_softmax(Y, axis=1) * (rows.T > 0)
        return rows.weights @ losses.sum(axis=1)

    assert reported == pytest.approx(loss())
    for weights, slopes in (embedding.weights, embedding.gradient), (net.weights, net.gradients[0]):
        for _ in range(5):
            start, direction = weights.copy(), rng.normal(size=len(weights))
            weights[:] = start + 1e-6 * direction
            above = loss()
            weights[:] = start - 1e-6 * direction
            assert slopes @ direction / stepper.loss_scale == pytest.approx((above - loss()) / 2e-6, rel=1e-5)
            weights[:] = start
    assert np.diff(embedding.first_inputs).tolist() == [coded.CURVES, 2, 1, coded.CURVES]


def test_steps_without_a_kernel_follow_the_fused_ones():
    @dataclass
    class Squares:
        def value(self, Y, T):
            return ((Y - T) ** 2).sum(axis=1)

        def slope(self, Y, T):
            return 2 * (Y - T)

    table, y = mixed_table(300)
    keys = {"encoding": "piecewise", "hidden": 8, "epochs": 3, "dtype": "float64", "patience": None}
    models = [
        SLFNRegressor("adam", loss=loss, **keys).set_params(algo__decay=0.1)
        for loss in ("squared", Squares())
    ]
    np.testing.assert_allclose(*(model.fit(table, y).predict(table) for model in models), atol=1e-6)


@pytest.mark.parametrize("algo", ["elm", "lbfgs", "a_usa", "adam"])
def test_the_embedding_lets_any_algorithm_follow_a_sharp_step(algo, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (2000, 2))
    y = (X[:, 0] > 0.37) ^ (X[:, 0] > 0.4) ^ (X[:, 0] > 0.8)
    model = SLFNClassifier(algo, hidden=32, encoding="piecewise", epochs=10).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.985  # without the narrow band, 0.97
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.array([[np.inf, 0.0]]))


def test_an_elm_on_the_fixed_embedding_takes_more_rows():
    table, y = mixed_table(3000)
    model = SLFNRegressor("elm", encoding="piecewise").fit(table[:100], y[:100])
    before = model.score(table[2000:], y[2000:])
    assert model.partial_fit(table[100:2000], y[100:2000]).score(table[2000:], y[2000:]) > before + 0.03


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("code_knots", lambda knots: knots[::-1]),
        ("code_knots", lambda knots: knots[:-1]),
        ("code_shapes", lambda shapes: shapes + np.array([4, 0, 0])),
        ("code_passed", lambda passed: np.array([0])),
        ("target_low", lambda low: low + 1e9),
    ],
)
def test_a_file_whose_embedding_is_damaged_is_refused(name, spoil, tmp_path):
    table, y = mixed_table(100)
    bounded = y.clip(0, 1)  # so that the file holds the target's bounds
    SLFNRegressor(encoding="piecewise", members=1, epochs=1).fit(table, bounded).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {name: spoil(arrays[name])})
    with pytest.raises(SlfnError, match=r"its (knots|curves)|input_center has shape|leave no room"):
        load(tmp_path / "model.npz")
