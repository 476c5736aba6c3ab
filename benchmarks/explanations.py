"""The accuracy and the speed of Shapley values: `python -m benchmarks.explanations [PART ...]`.

The default model is fitted on the first three quarters of each table that `$SLFN_DATA/tables/index.csv`
lists. Times are CPU seconds on one thread.
"""

import math
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.measuring import chosen_parts, verdict
from benchmarks.tables import Table, cpu_seconds, slfn, tables, trees
from slfn import SLFNClassifier, SLFNRegressor
from slfn.errors import SlfnWarning

Estimator = SLFNClassifier | SLFNRegressor
_MOST_EXACT_COLUMNS = 10
_EXACT_ROWS, _BACKGROUND_ROWS, _TIMED_ROWS, _ROUNDS = 20, 32, 1000, 3


@cache
def fitted() -> list[tuple[Table, Estimator]]:
    return [(table, slfn(table)[0].fit(*table.first_part()[2:])) for table in tables()]


def outputs(model: Estimator, X: pd.DataFrame) -> np.ndarray:
    """Return what the values add up to, for a regressor or for two classes."""
    if isinstance(model, SLFNClassifier):
        return np.diff(np.log(model.predict_proba(X)))[:, 0]
    return np.log(model.predict(X)) if model.params_["target_scale"] == "log" else model.predict(X)


def exact_values(model: Estimator, row: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    """Compute one row's Shapley values by their definition, from predictions for every set of columns."""
    columns, count = row.shape[1], len(background)
    subsets = np.arange(2**columns)
    is_taken = (subsets[:, None] >> np.arange(columns)) % 2 == 1
    donors = np.where(is_taken[:, None], count, np.arange(count)[:, None]).reshape(-1, columns)
    pool = pd.concat([background, row])
    mixed = pd.DataFrame({name: pool[name].array[donors[:, at]] for at, name in enumerate(pool)})
    worth = outputs(model, mixed).reshape(-1, count).mean(axis=1)
    values = np.zeros(columns)
    for subset, column in np.argwhere(~is_taken):
        weight = 1 / (columns * math.comb(columns - 1, is_taken[subset].sum()))
        values[column] += weight * (worth[subset + 2**column] - worth[subset])
    return values


def accuracy() -> None:
    print(f"Correlation with exact Shapley values, for {_EXACT_ROWS} test rows against {_BACKGROUND_ROWS}")
    for table, model in fitted():
        if table.X.shape[1] <= _MOST_EXACT_COLUMNS:
            rows, background = table.X[-_EXACT_ROWS:], table.X[:_BACKGROUND_ROWS]
            exact = [exact_values(model, rows[at : at + 1], background) for at in range(len(rows))]
            correlation = np.corrcoef(np.ravel(exact), model.explain(rows, background).values.ravel())[0, 1]
            verdict(f"{table.name} ({correlation:.5f})", np.array([correlation]), at_least=0.99)


def speed() -> None:
    print(f"Time to explain {_TIMED_ROWS:,} rows ÷ that of LightGBM's pred_contrib")
    for table, model in fitted():
        peer, X = trees(table)
        training_rows = len(table.first_part().y)
        peer.fit(X[:training_rows], table.y[:training_rows])
        ours = partial(model.explain, table.X[-_TIMED_ROWS:])
        theirs = partial(peer.predict, X[-_TIMED_ROWS:], pred_contrib=True)
        model.explain(table.X[:1])  # compiles
        seconds = np.array([[cpu_seconds(ours), cpu_seconds(theirs)] for _ in range(_ROUNDS)])
        work = f"{table.name}, {table.X.shape[1]} columns, {np.median(seconds[:, 0]):.2f} s"
        verdict(work, seconds[:, 0] / seconds[:, 1], at_most=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    with threadpool_limits(1):
        for part in chosen_parts([accuracy, speed], __doc__):
            part()
