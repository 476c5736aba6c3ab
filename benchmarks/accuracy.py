"""Untuned slfn beside scikit-learn's MLP: `python -m benchmarks.accuracy [PART ...]`.

Both get the same rows and 32 units. The peer gets standardised data, and the better of two optimisers.
"""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.measuring import chosen_parts
from benchmarks.peers import Split, ours
from slfn.data.config import PAPER_REGRESSION_SETS

UNITS = 32
OTHER_SETS = {
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "two moons": lambda: datasets.make_moons(1000, noise=0.25, random_state=0),
    "wide classes": lambda: datasets.make_classification(1500, 300, n_informative=15, random_state=0),
    "noisy classes": lambda: datasets.make_classification(
        8000, 20, n_informative=10, n_classes=4, flip_y=0.2, random_state=0
    ),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "Friedman 1, noisy": lambda: datasets.make_friedman1(2000, noise=2, random_state=0),
    "Friedman 3, clean": lambda: datasets.make_friedman3(2000, random_state=0),
    "wide linear": lambda: datasets.make_regression(600, 200, n_informative=20, noise=50, random_state=0),
}


def peer(split, solver, seed):
    kind = MLPClassifier if split.classify else MLPRegressor
    model = kind(hidden_layer_sizes=(UNITS,), solver=solver, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(split.X, split.y).predict(split.X_test)


def errors(split, seed):
    """Return the errors of slfn, Adam and L-BFGS: percent misclassified, or RMSE in standard deviations."""
    standard = split.standardised()
    score = split.score(ours(split, hidden=UNITS, random_state=seed))
    theirs = [standard.score(peer(standard, solver, seed)) for solver in ("adam", "lbfgs")]
    return 100 - np.array([score, *theirs]) if split.classify else np.array([score / split.y.std(), *theirs])


def compare(sets, seeds):
    print(f"\nMean test error over {seeds} splits\n")
    print("| data | training rows × inputs | slfn | MLP, Adam | MLP, L-BFGS | slfn ÷ the better |")
    print("|---" * 6 + "|")
    for name, split_for in sets.items():
        splits = [split_for(seed) for seed in range(seeds)]
        means = np.mean([errors(split, seed) for seed, split in enumerate(splits)], axis=0)
        cells = " | ".join(f"{mean:.2f}%" if splits[0].classify else f"{mean:.4f}" for mean in means)
        rows, inputs = splits[0].X.shape
        print(f"| {name} | {rows:,} × {inputs} | {cells} | {means[0] / means[1:].min():.3f} |", flush=True)


def regression():
    def splits(name):
        return lambda seed: Split.named(name, seed, np.float64, validation=0)

    compare({name: splits(name) for name in PAPER_REGRESSION_SETS}, seeds=10)


def other():
    def splits(X, y):
        def split(seed):
            X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
            return Split(X_train, y_train, X_test, y_test, classify=y.dtype.kind == "i")

        return split

    compare({name: splits(*made()) for name, made in OTHER_SETS.items()}, seeds=5)


if __name__ == "__main__":
    for part in chosen_parts((regression, other), __doc__):
        part()
