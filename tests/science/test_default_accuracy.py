"""The default model's distance from a known function, on a table with the difficulties of real ones."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import root_mean_squared_error

from slfn import SLFNClassifier, SLFNRegressor

ROWS = 12_000
TRAIN, TEST = slice(2000), slice(2000, None)


def table_and_truth(rng):
    """An interaction with a skewed column, a step, a wave, a slope for each category, and useless columns."""
    X = rng.uniform(size=(ROWS, 8))
    shops = rng.integers(12, size=ROWS)
    slopes = rng.normal(size=12)
    truth = 2 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 1.5 * (X[:, 2] > 0.6) + np.abs(np.sin(9 * X[:, 3]))
    truth += slopes[shops] * X[:, 4]
    X[:, 0] = np.exp(6 * X[:, 0])
    table = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical([f"s{shop}" for shop in shops]))
    return table, truth - truth.mean()


RNG = np.random.default_rng(0)
TABLE, TRUTH = table_and_truth(RNG)
TARGET = TRUTH + 0.5 * RNG.normal(size=ROWS)
PROBABILITY = expit(2 * TRUTH)
LABELS = RNG.random(ROWS) < PROBABILITY


def test_the_default_regressor_keeps_its_accuracy():
    predicted = SLFNRegressor().fit(TABLE[TRAIN], TARGET[TRAIN]).predict(TABLE[TEST])
    # Four seeds give 0.183 to 0.190. One ensemble member alone gives 0.219, and no embedding 0.63.
    assert root_mean_squared_error(TRUTH[TEST], predicted) < 0.2


def test_the_default_classifier_keeps_its_accuracy():
    predicted = SLFNClassifier().fit(TABLE[TRAIN], LABELS[TRAIN]).predict_proba(TABLE[TEST])[:, 1]
    # Four seeds give 0.114 to 0.118. One ensemble member alone gives 0.130, and no embedding 0.21.
    assert root_mean_squared_error(PROBABILITY[TEST], predicted) < 0.123
