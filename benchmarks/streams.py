"""Predicting each row of a stream and then learning it, beside River's adaptive random forest.

The two real streams are read from streams/ in SLFN_DATA. Times are CPU seconds on one thread.
"""

import os
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import forest
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from benchmarks.measuring import chosen_parts, verdict
from slfn import SLFNClassifier, SLFNRegressor

_UNSCORED = 500
_TURN = 500  # the contenders take turns over stretches of this many rows
_KEYS = {"algo": "elm", "hidden": 64}

Learner = Callable[[np.ndarray, np.ndarray], Iterator[Any]]


def _ours(model: Any) -> Learner:
    def run(X: np.ndarray, y: np.ndarray) -> Iterator[Any]:
        for i in range(len(X)):
            yield model.predict(X[i : i + 1])[0] if hasattr(model, "model_") else np.nan
            model.partial_fit(X[i : i + 1], y[i : i + 1])

    return run


def _river(model: Any) -> Learner:
    def run(X: np.ndarray, y: np.ndarray) -> Iterator[Any]:
        for row, target in zip(X.tolist(), y.tolist(), strict=True):
            yield model.predict_one(x := dict(enumerate(row)))
            model.learn_one(x, target)

    return run


def _race(learners: list[Learner], X: np.ndarray, y: np.ndarray) -> tuple[list[float], np.ndarray]:
    """Return each learner's error rate or RMSE, and its seconds for each stretch of the stream."""
    answers, seconds = [[] for _ in learners], np.zeros((len(learners), -(-len(X) // _TURN)))
    for turn, at in enumerate(range(0, len(X), _TURN)):
        for i, learner in enumerate(learners):
            start = time.process_time()
            answers[i] += learner(X[at : at + _TURN], y[at : at + _TURN])
            seconds[i, turn] = time.process_time() - start
    misses = np.array([predictions[_UNSCORED:] for predictions in answers], float) - y[_UNSCORED:]
    errors = np.sqrt((misses**2).mean(axis=1)) if y.dtype.kind == "f" else (misses != 0).mean(axis=1)
    return errors.tolist(), seconds


def real() -> None:
    for name, goal in (("electricity", 90), ("weather", 80.5)):
        table = pd.read_csv(Path(os.environ["SLFN_DATA"], "streams", f"{name}.csv.gz"))
        X, y = np.ascontiguousarray(table.iloc[:, :-1], float), table.iloc[:, -1].to_numpy(int)
        ours = [_ours(SLFNClassifier(**_KEYS, half_life=half_life)) for half_life in ("auto", None)]
        errors, seconds = _race([*ours, _river(forest.ARFClassifier(seed=0))], X, y)
        print(f"{name}: auto, no forgetting, River")
        print("  accuracy:", *(f"{1 - error:.2%}" for error in errors))
        print("  µs a row:", *np.round(1e6 * np.median(seconds, axis=1) / _TURN))
        verdict("accuracy, %", np.array([100 * (1 - errors[0])]), at_least=goal)
        verdict("time ÷ the forest's", seconds[0, 1:] / seconds[2, 1:], at_most=0.5)


def three_inputs() -> None:
    """Time a stream of three inputs, on which the forest is at its quickest."""
    X = np.random.default_rng(0).uniform(0, 10, (10_000, 3))
    y = (X[:, 0] + X[:, 1] > 8).astype(int)  # the first of the SEA concepts (Street and Kim, 2001)
    learners = [_ours(SLFNClassifier(**_KEYS, half_life="auto")), _river(forest.ARFClassifier(seed=0))]
    _, seconds = _race(learners, X, y)
    print("three inputs: µs a row of auto, River:", *np.round(1e6 * np.median(seconds, axis=1) / _TURN))
    verdict("time ÷ the forest's", seconds[0, 1:] / seconds[1, 1:], at_most=0.5)


def _simulated(rows: int, seed: int) -> Iterator[tuple[str, bool, np.ndarray, np.ndarray]]:
    """Simulate streams, by name, and say whether each drifts."""
    rng, (X, y) = np.random.default_rng(seed), make_friedman1(rows, noise=1, random_state=seed)
    yield "Friedman 1", False, X, y
    yield "its upper half as a class", False, X, (y > np.median(y)).astype(int)
    yield "Friedman 1, the columns reversed halfway", True, np.r_[X[: rows // 2], X[rows // 2 :, ::-1]], y
    angle, X = np.linspace(0, 2 * np.pi, rows), rng.normal(size=(rows, 5))
    yield "a turning plane", True, X, X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) + 0.1 * X[::-1, 2]
    X = X + np.outer(np.linspace(0, 100, rows), [1, 0, 0, 0, 0])
    yield "an input that climbs", True, X, X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=rows)


def made_up() -> None:
    for name, drifts, X, y in _simulated(10_000, seed=0):
        kind, peer = (
            (SLFNRegressor, forest.ARFRegressor)
            if y.dtype.kind == "f"
            else (SLFNClassifier, forest.ARFClassifier)
        )
        ours = [_ours(kind(**_KEYS, half_life=half_life)) for half_life in ("auto", None)]
        errors, _ = _race([*ours, _river(peer(seed=0))], X, y)
        print(f"{name}: the error of auto, no forgetting, River:", *(f"{error:.4f}" for error in errors))
        if not drifts:
            verdict("auto ÷ no forgetting", np.array([errors[0] / errors[1]]), at_most=1.01)


def standstill() -> None:
    """Learn a million rows, a tenth of them one row repeated, and check the model as those end."""
    rng, rows, half_life = np.random.default_rng(0), 1_000_000, 1000
    X = rng.normal(size=(rows, 6))
    y, probes = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows), X[:200].copy()
    X[500_000:600_000], y[500_000:600_000] = X[0], y[0]
    model, worst, memory = SLFNRegressor(**_KEYS, half_life=half_life, ridge=0.01), 0.0, []
    tracemalloc.start()
    for end in range(5, rows + 1, 5):
        model.partial_fit(X[end - 5 : end], y[end - 5 : end])
        if end % 100_000 == 0 or end == 600_010:
            memory.append(tracemalloc.get_traced_memory()[0])
            direct = _direct(model, X[end - 50_000 : end], y[end - 50_000 : end], half_life, probes)
            worst = max(worst, np.abs(model.predict(probes) - direct).max() / y.std())
    print(f"a million rows: {memory[1] / 1e6:.2f} MB after a fifth, {memory[-1] / 1e6:.2f} MB at the end")
    print(f"  the largest difference from a direct solve: {worst:.1e} of the target's spread")


def _direct(model: Any, X: np.ndarray, y: np.ndarray, half_life: float, probes: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import Ridge

    weights = 0.5 ** (np.arange(len(X))[::-1] / half_life)
    return Ridge(model.ridge).fit(model.transform(X), y, weights).predict(model.transform(probes))


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in chosen_parts([real, three_inputs, made_up, standstill], __doc__):
            part()
