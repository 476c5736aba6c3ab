"""The default on raw tables, beside boosted trees: `python -m benchmarks.raw_tables [PART ...]`.

The tables are those that `$SLFN_DATA/raw/index.csv` lists. The target is the last column, and the last rows
are the test rows. The peer is LightGBM with its defaults, after skrub's TableVectorizer. Errors are the root
of the Brier score, or RMSE. All times are CPU seconds on one thread.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from skrub import DatetimeEncoder, TableVectorizer, ToCategorical
from threadpoolctl import threadpool_limits

from benchmarks.measuring import chosen_parts
from slfn import SLFNClassifier, SLFNRegressor
from slfn.errors import SlfnWarning


class RawTable(NamedTuple):
    name: str
    classify: bool
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    def for_validation(self) -> "RawTable":
        """Split the training rows again, so that a choice can be made without the test rows."""
        cut = len(self.y_train) * 3 // 4
        X, y = self.X_train, self.y_train
        return self._replace(X_train=X[:cut], y_train=y[:cut], X_test=X[cut:], y_test=y[cut:])


class Measurement(NamedTuple):
    error: float
    seconds: float  # to fit


def raw_tables(kind: str) -> Iterator[RawTable]:
    """Read the tables of one kind: text, future or counts."""
    folder = Path(os.environ["SLFN_DATA"], "raw")
    index = pd.read_csv(folder / "index.csv")
    for entry in index[index["kind"] == kind].itertuples():
        frame = pd.read_csv(folder / f"{entry.name}.csv.gz")
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()
        cut = len(frame) - entry.test_rows
        yield RawTable(entry.name, entry.task == "classification", X[:cut], y[:cut], X[cut:], y[cut:])


def default_model(table: RawTable, **settings: Any) -> Any:
    return (SLFNClassifier if table.classify else SLFNRegressor)(threads=1, **settings)


def peer(table: RawTable, **parameters: Any) -> Pipeline:
    """Make the peer. `parameters` go to LightGBM."""
    dates = DatetimeEncoder(add_weekday=True, add_day_of_year=True)
    vectoriser = TableVectorizer(low_cardinality=ToCategorical(), datetime=dates)
    trees = lightgbm.LGBMClassifier if table.classify else lightgbm.LGBMRegressor
    return make_pipeline(vectoriser, trees(n_jobs=1, verbose=-1, **parameters))


def measure(model: Any, table: RawTable) -> Measurement:
    """Fit the model, and score it on the test rows."""
    start = time.process_time()
    model.fit(table.X_train, table.y_train)
    seconds = time.process_time() - start
    truth = table.y_test[:, None]
    if table.classify:
        misses = model.predict_proba(table.X_test) - (truth == model.classes_)
    else:
        misses = model.predict(table.X_test)[:, None] - truth
    return Measurement(float(np.sqrt((misses**2).sum(axis=1).mean())), seconds)


def geometric_mean(ratios: Any) -> Any:
    return np.exp(np.log(ratios).mean(axis=0))


def compare(tables: list[RawTable], make_model: Callable[[RawTable], Any] = default_model) -> None:
    """Print each table's error and time as ratios to the peer's, and then their geometric means."""
    ratios = []
    for table in tables:
        ours, theirs = measure(make_model(table), table), measure(peer(table), table)
        ratios.append(np.divide(ours, theirs))
        times = f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s"
        print(f"  {table.name:18} error {ours.error / theirs.error:.3f}; {times}", flush=True)
    print("  geometric means: error {:.3f}, time {:.2f}".format(*geometric_mean(ratios)))


def text() -> None:
    compare(list(raw_tables("text")))


def _warm_up() -> None:
    """Import everything and compile the kernels, so that no table's time includes that."""
    for table in raw_tables("text"):
        few_rows = table._replace(X_train=table.X_train[:600], y_train=table.y_train[:600])
        if table.X_train.shape[1] > 1:
            default_model(table).fit(few_rows.X_train, few_rows.y_train)
    peer(table).fit(few_rows.X_train, few_rows.y_train)


PARTS = [text]

if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    chosen = chosen_parts(PARTS, __doc__)
    with threadpool_limits(1):
        _warm_up()
        for part in chosen:
            print(part.__name__)
            part()
