"""`hidden=smallest` beside a sweep and boosted trees: `python -m benchmarks.smallest`.

Of each table in `$SLFN_DATA/tables`, the first 60% of the rows train, the next 15% validate, the rest test.
The error is the share misclassified, or the RMSE. All times are CPU seconds on one thread.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.tables import Table, tables, trees
from slfn.errors import SlfnWarning
from slfn.estimators.arguments import rows_of
from slfn.export import exported_bytes
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.settings.settings import Settings

SWEPT = (1, 2, 4, 8, 16, 32, 64, 128)
# A packed split has a float32 threshold, and a byte each for its column and its two children.
SPLIT_BYTES, LEAF_BYTES = 7, 4


class Outcome(NamedTuple):
    hidden: int
    val_error: float
    seconds: float
    test_error: float


def parts(table: Table) -> tuple[slice, slice, slice]:
    tested = len(table.y) * 3 // 4
    validated = tested * 4 // 5
    return slice(validated), slice(validated, tested), slice(tested, None)


def error(table: Table, predicted: np.ndarray) -> float:
    truth = table.y[parts(table)[2]]
    return float(np.mean(predicted != truth) if table.classify else np.mean((predicted - truth) ** 2) ** 0.5)


def fitted(table: Table, hidden: int | str) -> tuple[Fit, Outcome]:
    *known, test = parts(table)
    train, val = (rows_of(table.X[rows], table.y[rows]) for rows in known)
    data, start = (
        TrainingData(train, val, "classification" if table.classify else "regression"),
        time.process_time(),
    )
    done = fit(Settings(hidden=hidden, threads=1), data)
    seconds, predicted = time.process_time() - start, done.model.predict(table.X[test])[:, 0]
    return done, Outcome(done.params["hidden"], done.val_score or 0.0, seconds, error(table, predicted))


def swept(table: Table) -> list[Outcome]:
    return [fitted(table, hidden)[1] for hidden in SWEPT]


def picked(sweep: list[Outcome]) -> Outcome:
    """Pick a sweep's width by the rule of `hidden=smallest`, and charge it the whole sweep's seconds."""
    limit = (1 + Settings.within) * min(outcome.val_error for outcome in sweep)
    narrowest = next(outcome for outcome in sweep if outcome.val_error <= limit)
    return narrowest._replace(seconds=sum(outcome.seconds for outcome in sweep))


def cut_trees(table: Table, goal: float) -> dict[str, float]:
    """Cut LightGBM's default to the fewest rounds that reach this test error, if any do."""
    (model, X), (train, _, test) = trees(table), parts(table)
    booster, raw = model.fit(X[train], table.y[train]).booster_, 0.0
    for rounds in range(1, booster.current_iteration() + 1):
        raw = raw + booster.predict(X[test], rounds - 1, 1, raw_score=True, num_threads=1)
        if table.classify:
            predicted = model.classes_[raw.argmax(axis=1) if raw.ndim == 2 else (raw > 0).astype(int)]
        if error(table, predicted if table.classify else raw) <= goal:
            break
    saved = booster.model_to_string(rounds)
    saved = saved[saved.index("Tree=0") : saved.index("end of trees")]
    leaves = [int(line.partition("=")[2]) for line in saved.splitlines() if line.startswith("num_leaves=")]
    packed = sum(SPLIT_BYTES * (count - 1) + LEAF_BYTES * count for count in leaves)
    return {"rounds": rounds, "saved": len(saved), "packed": packed}


def measured(table: Table) -> dict[str, float]:
    done, ours = fitted(table, "smallest")
    assert done.model.encoder is not None
    figures = {
        "columns": len(done.model.encoder.used) / table.X.shape[1],
        "bytes": exported_bytes(done.model),
    }
    theirs = {f"sweep_{name}": value for name, value in picked(swept(table))._asdict().items()}
    return ours._asdict() | figures | theirs | cut_trees(table, ours.test_error)


def summary(results: pd.DataFrame) -> str:
    errors, medians = results["test_error"] / results["sweep_test_error"], results.median()
    seconds, sweep_seconds = results["seconds"], results["sweep_seconds"]
    return (
        f"median units {medians['hidden']:g}, the sweep's {medians['sweep_hidden']:g}; "
        f"no more than its on {(results['hidden'] <= results['sweep_hidden']).sum()} of {len(results)}\n"
        f"test error ÷ the sweep's: {np.exp(np.log(errors).mean()):.3f}, worst {errors.max():.3f}\n"
        f"time ÷ the sweep's: {seconds.sum() / sweep_seconds.sum():.2f} in all, "
        f"median {(seconds / sweep_seconds).median():.2f}, worst {(seconds / sweep_seconds).max():.2f}\n"
        f"median bytes {medians['bytes']:.0f}, share of the columns {medians['columns']:.2f}\n"
        f"bytes ÷ the trees', at the median: saved {(results['bytes'] / results['saved']).median():.3f}, "
        f"packed {(results['bytes'] / results['packed']).median():.3f}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    with threadpool_limits(1):
        warm = next(tables())
        fitted(warm._replace(X=warm.X[:300], y=warm.y[:300]), "smallest")  # imports, and compiles the kernels
        every = pd.DataFrame({table.name: measured(table) for table in tables()}).T
    print(every.to_string(float_format="{:.4g}".format), summary(every), sep="\n")
