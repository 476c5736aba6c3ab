"""The default on real tables, beside boosted trees: `python -m benchmarks.tables [PART ...]`.

The tables are those that `$SLFN_DATA/tables/index.csv` lists. Each method fits on the first three quarters of
the rows with nothing set, and is scored on the rest by the root of the Brier score or by RMSE. All times are
CPU seconds on one thread.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from benchmarks.measuring import chosen_parts
from slfn import SLFNClassifier, SLFNRegressor
from slfn.errors import SlfnWarning


class Table(NamedTuple):
    name: str
    classify: bool
    X: pd.DataFrame
    y: np.ndarray

    def first_part(self) -> "Table":
        rows = slice(len(self.y) * 3 // 4)
        return self._replace(X=self.X[rows], y=self.y[rows])


Method = Callable[[Table], tuple[Any, Any]]  # an estimator, and the table's inputs as it takes them


def tables() -> Iterator[Table]:
    folder = Path(os.environ["SLFN_DATA"], "tables")
    for name, task in pd.read_csv(folder / "index.csv")[["name", "task"]].to_numpy():
        frame = pd.read_csv(folder / f"{name}.csv.gz")
        yield Table(name, task == "classification", frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy())


def slfn(table: Table, **settings: Any) -> tuple[Any, Any]:
    return (SLFNClassifier if table.classify else SLFNRegressor)(threads=1, **settings), table.X


def trees(table: Table) -> tuple[Any, Any]:
    X = table.X.astype(dict.fromkeys(table.X.select_dtypes(exclude="number"), "category"))
    kind = lightgbm.LGBMClassifier if table.classify else lightgbm.LGBMRegressor
    return kind(n_jobs=1, verbose=-1), X.set_axis(range(X.shape[1]), axis=1)


def ordered_trees(table: Table) -> tuple[Any, Any]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(table.X.select_dtypes(exclude="number"))
    kind = CatBoostClassifier if table.classify else CatBoostRegressor
    model = kind(thread_count=1, verbose=0, allow_writing_files=False, cat_features=text)
    return model, table.X.fillna(dict.fromkeys(text, ""))


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def measured(method: Method, table: Table) -> np.ndarray:
    """Return a method's test error, and its seconds to fit."""
    (model, X), cut = method(table), len(table.first_part().y)
    seconds, truth = cpu_seconds(lambda: model.fit(X[:cut], table.y[:cut])), table.y[cut:, None]
    if table.classify:
        misses = model.predict_proba(X[cut:]) - (truth == model.classes_)
    else:
        misses = model.predict(X[cut:])[:, None] - truth
    return np.array([np.sqrt((misses**2).sum(axis=1).mean()), seconds])


def compare(method: Method, some: list[Table], peer: np.ndarray | None = None) -> str:
    """Summarise a method's ratios to LightGBM. Unless `peer` has its figures, print a line a table."""
    ours, theirs = np.empty((2, len(some), 2))
    for at, table in enumerate(some):
        ours[at], theirs[at] = measured(method, table), measured(trees, table) if peer is None else peer[at]
        if peer is None:
            error, seconds = ours[at] / theirs[at]
            print(
                f"  {table.name:18} error {error:.3f}, time {seconds:.1f} ({ours[at, 1]:.2f} s)", flush=True
            )
    ratios = ours / theirs
    error, seconds = np.exp(np.log(ratios).mean(axis=0))
    return (
        f"error ratio {error:.3f}, worst {ratios[:, 0].max():.3f}, lower on {(ratios[:, 0] < 1).sum()}; "
        f"time ratio {seconds:.1f} as a geometric mean, {ours[:, 1].sum() / theirs[:, 1].sum():.1f} in all"
    )


def default() -> None:
    print(" ", compare(slfn, list(tables())))


def ordinary() -> None:
    print(" ", compare(partial(slfn, encoding="plain", target_scale="linear"), list(tables())))


def catboost() -> None:
    print(" ", compare(ordered_trees, list(tables())))


def one_row() -> None:
    """Time the prediction of one row of an array, on the tables that are all numbers."""
    ratios = []
    for table in tables():
        if table.X.select_dtypes(exclude="number").empty and table.X.notna().all(axis=None):
            X = table.X.to_numpy(float)
            ours, theirs = (method(table)[0].fit(X[:4000], table.y[:4000]) for method in (slfn, trees))
            jobs = ours.predict, theirs.predict, partial(theirs.booster_.predict, num_threads=1)
            rounds = [[cpu_seconds(partial(_row_by_row, job, X[:100])) for job in jobs] for _ in range(5)]
            seconds = np.min(rounds, axis=0)
            ratios.append(seconds[1:] / seconds[0])
            print(
                f"  {table.name:18} µs: slfn, LightGBM, its bare booster", (seconds * 1e4).round(), flush=True
            )
    print("  times as fast, as geometric means:", np.exp(np.log(ratios).mean(axis=0)).round(2))
    print("  at the least:", np.min(ratios, axis=0).round(2))


def _row_by_row(predict: Callable[[np.ndarray], object], X: np.ndarray) -> None:
    for row in X[:, None]:
        predict(row)


def more_rows() -> None:
    X, y = make_friedman1(400_000, noise=1, random_state=0)
    for rows in (4000, 40_000, 400_000):
        print(
            f"  {rows:,} rows: {cpu_seconds(partial(SLFNRegressor(threads=1).fit, X[:rows], y[:rows])):.2f} s"
        )


# Each changes one thing, by settings or by the package's constants. Two members keep the runs short.
_STEPPING = "slfn.minibatch.embedding_stepper"
VARIANTS: dict[str, dict[str, Any]] = {
    "2 members": {},
    "8 members": {"members": 8},
    "no learned curves": {f"{_STEPPING}._RISE_GAIN": 1e-9},
    "16 bins": {"slfn.preprocessing.embedding._LEARNED_BINS": 16},
    "no knots at cuts": {"slfn.preprocessing.knots._SPLITS": 0},
    "no running average": {f"{_STEPPING}._AVERAGED_STEPS": 1},
    "no shrinkage": {f"{_STEPPING}._MOST_SHRINKAGE": 0},
    "no decay": {f"{_STEPPING}._WEIGHT_DECAY": 0, f"{_STEPPING}._RISE_DECAY": 0},
    "no stopping": {"patience": None},
    "no direct links": {"direct": False},
}


def parts() -> None:
    """Measure each part's effect, on validation rows: the first three quarters, split again."""
    some = [table.first_part() for table in tables()]
    peer = np.array([measured(trees, table) for table in some])
    for name, changes in VARIANTS.items():
        with ExitStack() as stack:
            for constant in (setting for setting in changes if "." in setting):
                stack.enter_context(patch(constant, changes[constant]))
            settings = {setting: value for setting, value in changes.items() if "." not in setting}
            method = partial(slfn, **{"members": 2} | settings)
            print(f"  {name}: {compare(method, some, peer)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    chosen = chosen_parts([default, ordinary, catboost, one_row, more_rows, parts], __doc__)
    with threadpool_limits(1):
        warm = next(tables())
        for method in (slfn, trees):  # imports, and compiles the kernels
            measured(method, warm._replace(X=warm.X[:1000], y=warm.y[:1000]))
        for part in chosen:
            print(part.__name__)
            part()
