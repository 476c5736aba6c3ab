"""Whether the default models' probabilities, intervals and quantiles hold on new rows.

Usage: python -m benchmarks.calibration [probabilities] [intervals] [quantiles] [KEY=VALUE...]

The real tables are those that SLFN_DATA's `tables/index.csv` lists, each with its target last.
"""

import sys
import time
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
CATEGORY_COUNTS = (6, 3, 11, 7, 2, 3, 2, 5, 2)
QUANTILE_LEVELS = [0.1, 0.5, 0.9]

Table = tuple[pd.DataFrame, np.ndarray]


def real_tables(task: str) -> Iterator[tuple[str, Table]]:
    folder = data_folder() / "tables"
    for name in pd.read_csv(folder / "index.csv").query("task == @task")["name"]:
        table = pd.read_csv(next(folder.glob(f"{name}.csv*")))
        yield name, (table.iloc[:, :-1], table.iloc[:, -1].to_numpy())


def simulated(rng: np.random.Generator, signal: float, offset: float) -> Table:
    """Draw a table of categories, of which three tell a little about a rare class."""
    codes = [rng.choice(count, ROWS, p=rng.dirichlet(np.full(count, 2))) for count in CATEGORY_COUNTS]
    logits = offset + signal * sum(rng.normal(size=CATEGORY_COUNTS[j])[codes[j]] for j in (3, 4, 5))
    table = pd.DataFrame({f"x{j}": [f"level {code}" for code in column] for j, column in enumerate(codes)})
    return table, rng.random(ROWS) < 1 / (1 + np.exp(-logits))


def noisy_sample(rng: np.random.Generator, X: pd.DataFrame, y: np.ndarray) -> Table:
    """Draw a few rows, and shuffle half of their labels."""
    rows = rng.choice(len(y), ROWS, replace=False)
    return X.iloc[rows], np.where(rng.random(ROWS) < 0.5, rng.permutation(y[rows]), y[rows])


def against_constant(X: pd.DataFrame, y: np.ndarray, seed: int, settings: dict[str, Any]) -> float:
    """Return the model's log-loss on the first rows, as a share of a constant's."""
    model = SLFNClassifier(random_state=seed, **settings).fit(X[TEST_ROWS:], y[TEST_ROWS:])
    is_known = np.isin(y[:TEST_ROWS], model.classes_)
    truth = y[:TEST_ROWS][is_known]
    predicted = model.predict_proba(X[:TEST_ROWS])[is_known]
    constant = np.broadcast_to((y[TEST_ROWS:, None] == model.classes_).mean(axis=0), predicted.shape)
    return log_loss(truth, predicted, labels=model.classes_) / log_loss(
        truth, constant, labels=model.classes_
    )


def probabilities(settings: dict[str, Any]) -> None:
    real = [table for _, table in real_tables("classification")]
    kinds = {
        "weak signal": lambda rng, _: simulated(rng, 0.5, -1),
        "real rows, noisy labels": lambda rng, seed: noisy_sample(rng, *real[seed % len(real)]),
        "weak signal, rare class": lambda rng, _: simulated(rng, 0.5, -2),
        "no signal": lambda rng, _: simulated(rng, 0, -0.9),
    }
    for name, make in kinds.items():
        ratios = [against_constant(*make(np.random.default_rng(s), s), s, settings) for s in range(SEEDS)]
        print(
            f"{name}: log-loss over a constant's {np.mean(ratios):.3f}, at worst {max(ratios):.3f}",
            flush=True,
        )


def intervals(settings: dict[str, Any]) -> None:
    shares = []
    for name, (X, y) in real_tables("regression"):
        cut = len(y) * 3 // 4
        model = SLFNRegressor(**settings).fit(X[:cut], y[:cut])
        lower, upper = model.predict_interval(X[cut:], 0.9)
        below, above = np.mean(y[cut:] < lower), np.mean(y[cut:] > upper)
        shares.append(1 - below - above)
        errors = np.abs(y[cut:] - model.predict(X[cut:]))
        thirds = np.array_split(np.argsort(upper - lower, kind="stable"), 3)
        print(
            f"{name}: covers {shares[-1]:.1%}, with {below:.1%} below and {above:.1%} above; errors are "
            f"{errors[thirds[-1]].mean() / errors[thirds[0]].mean():.1f} times as large in the widest third "
            "of the intervals as in the narrowest",
            flush=True,
        )
    print(f"mean coverage {np.mean(shares):.1%}")


def timed_quantile_fit(table: Table, level: Any, settings: dict[str, Any]) -> tuple[SLFNRegressor, float]:
    """Fit on one thread, and return the model with its CPU seconds."""
    model = SLFNRegressor(loss="quantile", threads=1, **settings).set_params(loss__level=level)
    start = time.process_time()
    model.fit(*table)
    return model, time.process_time() - start


def quantiles(settings: dict[str, Any]) -> None:
    """Compare three levels in one fit with a fit of the median alone."""
    shares, seconds = [], []
    for name, (X, y) in real_tables("regression"):
        if not shares:  # the first fit loads the compiled kernels
            timed_quantile_fit((X[:500], y[:500]), QUANTILE_LEVELS, settings)
        cut = len(y) * 3 // 4
        _, one_level = timed_quantile_fit((X[:cut], y[:cut]), 0.5, settings)
        model, three_levels = timed_quantile_fit((X[:cut], y[:cut]), QUANTILE_LEVELS, settings)
        shares.append((y[cut:, None] <= model.predict(X[cut:])).mean(axis=0))
        seconds.append((three_levels, one_level))
        print(
            f"{name}: covers {shares[-1].round(3)} of {len(y) - cut:,} rows, "
            f"in {three_levels / one_level:.2f} times one level's {one_level:.1f} s",
            flush=True,
        )
    three_levels, one_level = np.sum(seconds, axis=0)
    print(
        f"mean coverage {np.mean(shares, axis=0).round(3)}, in {three_levels / one_level:.2f} times the time"
    )


PARTS = (probabilities, intervals, quantiles)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    given = dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    for part in [part for part in PARTS if part.__name__ in sys.argv] or PARTS:
        part({name: int(value) if value.isdigit() else value for name, value in given.items()})
