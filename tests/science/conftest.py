import numpy as np
import pytest

from slfn.core.rows.blocks import chunks_of
from slfn.core.rows.threads import use_threads
from slfn.fit.fitting import check
from slfn.settings.settings import Settings
from slfn.training.data import TrainingData
from slfn.training.preparation import prepare
from slfn.training.problem import make_problem


@pytest.fixture
def rows():
    """More rows than one block holds, with two smooth, noisy targets."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2300, 4))
    T = np.c_[np.sin(3 * X[:, 0]) * X[:, 1], X[:, 2] ** 2] + 0.1 * rng.normal(size=(2300, 2))
    return X, T


@pytest.fixture
def problem_of():
    """A problem on exactly these rows: no scaling and nothing held out."""

    def make(X, T, weights=None, task="regression", image_shape=None, **overrides):
        plain = {"algo": "usa", "hidden": 6, "ridge": 0.0, "scaling": "none", "patience": None}
        plain |= {"subspace": None, "dtype": "float64", "threads": 2}
        data = TrainingData(chunks_of(X, T, weights), None, task, image_shape=image_shape)
        prepared = prepare(check(Settings(**plain | overrides)), data)
        return make_problem(prepared.settings, prepared.rows)

    with use_threads(2):
        yield make
