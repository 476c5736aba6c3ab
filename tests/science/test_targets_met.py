"""The accuracy that the documents promise, where it is quick to check."""

import os

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1, make_moons
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

from slfn import SLFNClassifier, SLFNRegressor
from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.fit.fitting import TrainingData, fit
from slfn.settings.settings import Settings


def accuracy(name, **overrides):
    settings = Settings(**overrides)
    data = load(DataConfig(name=name), SplitConfig(), settings.seed)
    model = fit(settings, TrainingData(data.train, data.val, data.task)).model
    return np.vstack(data.test.reduce(lambda chunk: [model.predict(chunk.X) == chunk.y])).mean()


def test_wa_usa_on_digits_more_than_halves_the_error_of_its_untrained_layer():
    trained, untrained = (
        np.mean([1 - accuracy("digits", algo=algo, hidden=32, seed=seed) for seed in range(3)])
        for algo in ("wa_usa", "elm")
    )
    assert trained < min(0.03, untrained / 2)


@pytest.mark.skipif("SLFN_DATA" not in os.environ, reason="needs the real MNIST")
@pytest.mark.parametrize(
    ("algo", "hidden", "least"), [("wa_usa", 128, 0.973), ("auto", 16, 0.95), ("auto", 128, 0.98)]
)
def test_defaults_on_mnist(algo, hidden, least):
    assert accuracy("mnist", algo=algo, hidden=hidden) >= least


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("ours", "peer", "data"),
    [
        (SLFNRegressor, MLPRegressor, load_diabetes(return_X_y=True)),
        (SLFNRegressor, MLPRegressor, make_friedman1(800, noise=1, random_state=1)),
        (SLFNClassifier, MLPClassifier, make_moons(1000, noise=0.1, random_state=1)),
    ],
)
def test_the_default_matches_scikit_learns_mlp(ours, peer, data):
    X, y = scale(data[0]), scale(data[1]) if ours is SLFNRegressor else data[1]
    X, new_X, y, new_y = train_test_split(X, y, random_state=0)
    theirs = peer(hidden_layer_sizes=(32,), random_state=0).fit(X, y).score(new_X, new_y)
    assert ours(hidden=32).fit(X, y).score(new_X, new_y) >= theirs - 0.01
