"""The default on raw tables, beside boosted trees: `python -m benchmarks.raw_tables [PART ...]`.

The tables are those that `$SLFN_DATA/raw/index.csv` lists. The target is the last column, and the last rows
are the test rows. The peer is LightGBM with its defaults, after skrub's TableVectorizer. Errors are the root
of the Brier score, or RMSE. All times are CPU seconds on one thread.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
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


def future() -> None:
    """Forecast the test rows. Beside the error: the intervals' coverage, and the error that a job prints."""
    ratios = []
    for table in raw_tables("future"):
        model = default_model(table)
        error = measure(model, table).error
        ratios.append(error / measure(peer(table), table).error)
        lower, upper = model.predict_interval(table.X_test, 0.9)
        coverage = np.mean((lower <= table.y_test) & (table.y_test <= upper))
        printed = _test_error_of_a_job(table) / error
        line = f"error {ratios[-1]:.3f}; coverage {coverage:.1%}; a job prints {printed:.2f} of the error"
        print(f"  {table.name:18} {line}", flush=True)
    print(f"  geometric mean: error {geometric_mean(ratios):.3f}")


def _test_error_of_a_job(table: RawTable) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table.X_train.assign(target=table.y_train).to_csv(Path(folder, "rows.csv"), index=False)
        settings = (
            "data=file",
            "data.path=rows.csv",
            "data.task=regression",
            "refit=false",
            "hydra.run.dir=run",
        )
        subprocess.run([sys.executable, "-m", "slfn", *settings], cwd=folder, check=True, capture_output=True)
        return json.loads(Path(folder, "run/result.json").read_text())["metrics"]["test_error"]


def counts() -> None:
    """Predict counts with an exposure, and Belgian claims that must also rise with the bonus-malus step."""
    for table in raw_tables("counts"):
        for monotone in [{}, {"bm": 1}] if "bm" in table.X_train else [{}]:
            model = default_model(table, exposure="exposure", monotone=monotone or None)
            predicted = model.fit(table.X_train, table.y_train).predict(table.X_test)
            ours = mean_poisson_deviance(table.y_test, predicted)
            theirs = mean_poisson_deviance(table.y_test, _peer_counts(table, monotone))
            total = model.predict(table.X_train).sum() / table.y_train.sum()
            lowest = (predicted / table.X_test["exposure"]).min()
            line = (
                f"  {table.name:18} deviance {ours / theirs:.3f}; total {total:.6f}; lowest rate {lowest:.4f}"
            )
            if "bm" in table.X_train:
                steps = np.array([model.predict(table.X_test.assign(bm=step)) for step in range(23)])
                falls = (np.diff(steps, axis=0) < -1e-6 * steps[1:]).any(axis=0).mean()
                line += f"; {falls:.0%} get cheaper at some step{', monotone' * bool(monotone)}"
            print(line, flush=True)


def _peer_counts(table: RawTable, monotone: dict[str, int]) -> np.ndarray:
    """Predict the test rows' counts by the peer, which learns the rate with the exposure as the weight."""
    pipeline, exposure = peer(table, objective="poisson"), table.X_train["exposure"]
    inputs = pipeline[0].fit_transform(table.X_train.drop(columns="exposure"))
    if monotone:
        pipeline[-1].set_params(monotone_constraints=[monotone.get(name, 0) for name in inputs])
    pipeline[-1].fit(inputs, table.y_train / exposure, sample_weight=exposure)
    return pipeline.predict(table.X_test.drop(columns="exposure")) * table.X_test["exposure"]


def parts() -> None:
    """Measure what direct links and the time order add, on validation rows."""
    dated = [table.for_validation() for table in raw_tables("future")]
    for settings in {}, {"direct": False}, {"split__time": None}:
        print(f"  with {settings or 'nothing set'}")
        compare(dated, lambda table, settings=settings: default_model(table).set_params(**settings))


def _warm_up() -> None:
    """Import everything and compile the kernels, so that no table's time includes that."""
    for table in raw_tables("text"):
        few_rows = table._replace(X_train=table.X_train[:600], y_train=table.y_train[:600])
        if table.X_train.shape[1] > 1:
            default_model(table).fit(few_rows.X_train, few_rows.y_train)
    peer(table).fit(few_rows.X_train, few_rows.y_train)


PARTS = [text, future, counts, parts]

if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    chosen = chosen_parts(PARTS, __doc__)
    with threadpool_limits(1):
        _warm_up()
        for part in chosen:
            print(part.__name__)
            part()
