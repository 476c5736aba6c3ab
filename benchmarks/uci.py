"""The UCI sets with published splits: their suite, the default model's score, and what helps an RVFL network.

`$SLFN_DATA/uci` holds `index.csv`, and `NAME.csv.gz` and `NAME.splits.csv.gz` for each of its names.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from slfn import SLFNClassifier, SlfnWarning

_WARM_UP_SETS = 4


def set_files() -> Iterator[tuple[str, Path, Path]]:
    """Yield each set's name, the file of its rows, and the file of its splits."""
    folder = Path(os.environ.get("SLFN_DATA", "")).expanduser().resolve() / "uci"
    if not (folder / "index.csv").exists():
        raise SystemExit(f"There is no {folder / 'index.csv'}. docs/uci.md says what $SLFN_DATA/uci holds.")
    for name in pd.read_csv(folder / "index.csv")["name"]:
        yield name, folder / f"{name}.csv.gz", folder / f"{name}.splits.csv.gz"


def print_suite() -> None:
    """Print the suite as CSV."""
    rows = pd.DataFrame(set_files(), columns=["name", "data.path", "split.given"])
    print(rows.to_csv(index=False), end="")


def scores(most_splits: int, **settings: object) -> pd.DataFrame:
    """Fit on all the training rows of each split, and return a row with its accuracy and CPU seconds."""
    warnings.simplefilter("ignore", SlfnWarning)
    records = []
    for name, X, y, splits in data_sets():
        for split, is_test in enumerate(splits[:most_splits]):
            start = time.process_time()
            model = SLFNClassifier(threads=1, **settings).fit(X[~is_test], y[~is_test])
            seconds = time.process_time() - start
            accuracy = 100 * np.mean(model.predict(X[is_test]) == y[is_test])
            records.append((name, split, model.params_["algo"], accuracy, seconds))
    return pd.DataFrame(records, columns=["name", "split", "algo", "accuracy", "seconds"])


@cache
def data_sets() -> list[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Return each set's name, inputs, labels, and a mask of the test rows for each split."""
    loaded = []
    for name, rows_file, splits_file in set_files():
        table, splits = pd.read_csv(rows_file), pd.read_csv(splits_file).to_numpy(bool).T
        loaded.append((name, table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(str), splits))
    return loaded


def print_default(most_splits: int) -> None:
    """Print the default's accuracy and time, after a round that compiles what it needs."""
    for _, X, y, _ in data_sets()[:_WARM_UP_SETS]:
        SLFNClassifier(threads=1).fit(X, y)
    results = scores(most_splits)
    seconds = results.query("split == 0")["seconds"]
    print(results.round(3).to_string(index=False))
    print(f"mean accuracy: {results.groupby('name')['accuracy'].mean().mean():.2f}%")
    print(f"CPU seconds on the first splits: {seconds.sum():.1f} in all, {seconds.median():.3f} the median")


def print_rvfl(most_splits: int) -> None:
    """Print what direct links and the step activation do to an ELM's accuracy."""
    accuracy = {}
    for activation, direct in product(("sigmoid", "hardlim"), (False, True)):
        results = scores(most_splits, algo="elm", activation=activation, direct=direct)
        accuracy[f"{activation}{' with links' * direct}"] = results.groupby("name")["accuracy"].mean()
    for method, by_set in accuracy.items():
        print(f"{method}: {by_set.mean():.2f}%")
    for first, second in combinations(accuracy, 2):
        gains = accuracy[second] - accuracy[first]
        counts = f"better on {(gains > 0).sum()}, worse on {(gains < 0).sum()}, median {gains.median():+.2f}"
        print(f"{second} against {first}: {counts}, p = {wilcoxon(gains).pvalue:.2g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["suite", "default", "rvfl"])
    parser.add_argument("--splits", type=int, default=4, help="the most splits of a set to run")
    arguments = parser.parse_args()
    if arguments.part == "suite":
        print_suite()
    else:
        {"default": print_default, "rvfl": print_rvfl}[arguments.part](arguments.splits)
