"""The UCI sets with published splits: the suite that lists them, and the default model's score and time.

`$SLFN_DATA/uci` holds `index.csv`, and `NAME.csv.gz` and `NAME.splits.csv.gz` for each of its names.
"""

import argparse
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from slfn import SLFNClassifier, SlfnWarning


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


def score_default(most_splits: int) -> None:
    """Fit the default on all the training rows of each split, and print its accuracy and CPU seconds."""
    warnings.simplefilter("ignore", SlfnWarning)
    records = []
    for name, rows_file, splits_file in set_files():
        table = pd.read_csv(rows_file)
        X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(str)
        for split, is_test in enumerate(pd.read_csv(splits_file).to_numpy(bool).T[:most_splits]):
            start = time.process_time()
            model = SLFNClassifier(threads=1).fit(X[~is_test], y[~is_test])
            seconds = time.process_time() - start
            accuracy = 100 * np.mean(model.predict(X[is_test]) == y[is_test])
            records.append({"name": name, "split": split, "accuracy": accuracy, "seconds": seconds})
            algo = model.params_["algo"]
            print(f"{name:32} {split} {algo:7} {accuracy:6.2f}% {seconds:6.3f} s", flush=True)
    results = pd.DataFrame(records)
    seconds = results.query("split == 0")["seconds"]
    print(f"mean accuracy: {results.groupby('name')['accuracy'].mean().mean():.2f}%")
    print(f"CPU seconds on the first splits: {seconds.sum():.1f} in all, {seconds.median():.3f} the median")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["suite", "default"])
    parser.add_argument("--splits", type=int, default=4, help="the most splits of a set that `default` runs")
    arguments = parser.parse_args()
    if arguments.part == "suite":
        print_suite()
    else:
        score_default(arguments.splits)
