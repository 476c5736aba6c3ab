"""Whether the default models' probabilities and intervals hold on new rows.

Usage: python -m benchmarks.calibration [probabilities] [intervals] [KEY=VALUE...]

The real tables are those that SLFN_DATA's `tables/index.csv` lists, each with its target last.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from slfn import SLFNClassifier, SLFNRegressor
from slfn.data.sets.download import data_folder

SEEDS = 20
ROWS, TEST_ROWS = 286, 57  # as in Ljubljana breast cancer
CATEGORIES = (6, 3, 11, 7, 2, 3, 2, 5, 2)

Table = tuple[pd.DataFrame, np.ndarray]


def real_tables(task: str) -> Iterator[tuple[str, Table]]:
    folder = data_folder() / "tables"
    for name in pd.read_csv(folder / "index.csv").query("task == @task")["name"]:
        table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
        yield name, (table.iloc[:, :-1], table.iloc[:, -1].to_numpy())


def simulated(rng: np.random.Generator, signal: float, offset: float) -> Table:
    """Simulate categorical columns, of which three tell a little about a rare class."""
    codes = [rng.choice(count, ROWS, p=rng.dirichlet(np.full(count, 2))) for count in CATEGORIES]
    logits = offset + signal * sum(rng.normal(size=CATEGORIES[j])[codes[j]] for j in (3, 4, 5))
    table = pd.DataFrame({f"x{j}": [f"level {code}" for code in column] for j, column in enumerate(codes)})
    return table, rng.random(ROWS) < 1 / (1 + np.exp(-logits))


def noisy_sample(rng: np.random.Generator, X: pd.DataFrame, y: np.ndarray) -> Table:
    """Draw a few rows, and shuffle half of their labels."""
    rows = rng.choice(len(y), ROWS, replace=False)
    return X.iloc[rows], np.where(rng.random(ROWS) < 0.5, rng.permutation(y[rows]), y[rows])


def against_constant(X: pd.DataFrame, y: np.ndarray, seed: int, keys: dict[str, Any]) -> float:
    model = SLFNClassifier(random_state=seed, **keys).fit(X[TEST_ROWS:], y[TEST_ROWS:])
    known = np.isin(y[:TEST_ROWS], model.classes_)
    probabilities, truth = model.predict_proba(X[:TEST_ROWS])[known], y[:TEST_ROWS][known]
    constant = np.broadcast_to((y[TEST_ROWS:, None] == model.classes_).mean(axis=0), probabilities.shape)
    return log_loss(truth, probabilities, labels=model.classes_) / log_loss(
        truth, constant, labels=model.classes_
    )


def probabilities(keys: dict[str, Any]) -> None:
    real = [table for _, table in real_tables("classification")]
    kinds = {
        "weak signal": lambda rng, _: simulated(rng, 0.5, -1),
        "real rows, noisy labels": lambda rng, seed: noisy_sample(rng, *real[seed % len(real)]),
        "weak signal, rare class": lambda rng, _: simulated(rng, 0.5, -2),
        "no signal": lambda rng, _: simulated(rng, 0, -0.9),
    }
    for name, make in kinds.items():
        ratios = [against_constant(*make(np.random.default_rng(s), s), s, keys) for s in range(SEEDS)]
        print(
            f"{name}: log-loss over a constant's {np.mean(ratios):.3f}, at worst {max(ratios):.3f}",
            flush=True,
        )


def intervals(keys: dict[str, Any]) -> None:
    shares = []
    for name, (X, y) in real_tables("regression"):
        cut = len(y) * 3 // 4
        model, truth = SLFNRegressor(**keys).fit(X[:cut], y[:cut]), y[cut:]
        lower, upper = model.predict_interval(X[cut:], 0.9)
        shares.append(np.mean((lower <= truth) & (truth <= upper)))
        errors, order = np.abs(truth - (lower + upper) / 2), np.argsort(upper - lower, kind="stable")
        narrow, _, wide = (errors[third].mean() for third in np.array_split(order, 3))
        print(
            f"{name}: covers {shares[-1]:.1%}; errors are {wide / narrow:.1f} times as large in the widest "
            "third of the intervals as in the narrowest",
            flush=True,
        )
    print(f"mean coverage {np.mean(shares):.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    given = dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    parts = [part for part in (probabilities, intervals) if part.__name__ in sys.argv]
    for part in parts or (probabilities, intervals):
        part({key: int(value) if value.isdigit() else value for key, value in given.items()})
