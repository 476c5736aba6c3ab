"""Fitting a baseline's scikit-learn estimator to one target, and predicting with it."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from slfn import registry
from slfn.calibration.temperature import with_temperature
from slfn.core.baseline import Matrix
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.model.classification import ClassDecoder
from slfn.settings.settings import Settings

Predict = Callable[[np.ndarray], np.ndarray]  # from a matrix to values, or to rows × labels of probabilities


@cache
def thread_pools(module: str) -> ThreadpoolController:
    """Find the native thread pools, once for each estimator's module, which may bring its own."""
    return ThreadpoolController()


def _set_known_params(estimator: Any, **params: object) -> None:
    """Set those of the parameters that an estimator has, in a pipeline's steps too."""
    paths = estimator.get_params() if hasattr(estimator, "get_params") else {}
    names = {path: path.rpartition("__")[2] for path in paths}
    known = {path: params[name] for path, name in names.items() if name in params}
    if known:
        estimator.set_params(**known)


def _on_one_thread(estimator: object, predict: Predict) -> Predict:
    """Limit a prediction to one thread. Chunks then run in parallel, as they do for a network."""
    _set_known_params(estimator, n_jobs=1)
    pools = thread_pools(type(estimator).__module__).select(user_api="openmp")

    def limited(X: np.ndarray) -> np.ndarray:
        with pools.limit(limits=1):
            return np.asarray(predict(X), np.float64)

    return limited


def _scores(estimator: Any, X: np.ndarray, labels: int) -> np.ndarray:
    """Return rows × labels of decision scores, from a classifier that gives no probabilities."""
    if not hasattr(estimator, "decision_function"):
        return np.eye(labels)[estimator.predict(X)]
    scores = estimator.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True)
class TargetFitter:
    """Fits a baseline to the rows that have one target."""

    settings: Settings
    matrix: Matrix
    rows: Chunk  # with a matrix, and one target with no missing value

    def regressor(self) -> Predict:
        """Fit a regressor. Its target is standardised unless it takes raw inputs."""
        y = self.rows.y.ravel().astype(np.float64)
        center, scale = (0, 1) if trait(self.settings.algo, "raw_inputs") else (y.mean(), y.std() or 1)
        estimator = self._fitted((y - center) / scale)
        return _on_one_thread(estimator, lambda X: center + scale * np.ravel(estimator.predict(X)))

    def classifier(self, labels: np.ndarray, held_out: Callable[[], Chunk | None]) -> Predict:
        """Fit a classifier, and return its function from rows to probabilities.

        Decision scores get temperature scaling, on the held-out rows or else on the training rows.
        """
        codes = labels.searchsorted(self.rows.y.ravel())
        estimator = self._fitted(codes) if len(labels) > 1 else DummyClassifier().fit(self.rows.X, codes)
        if hasattr(estimator, "predict_proba"):
            return _on_one_thread(estimator, estimator.predict_proba)
        rows = self.rows
        if (held := held_out()) and (is_known := np.isin(held.y.ravel(), labels)).any():
            rows = held.take(np.flatnonzero(is_known))
        decoder = ClassDecoder([""], [labels])
        coded = Block(0, rows.X, decoder.encode(rows.y, np.dtype(np.float64)))
        calibrated = with_temperature(decoder, _scores(estimator, rows.X, len(labels)), coded)
        return _on_one_thread(
            estimator, lambda X: calibrated.probabilities(_scores(estimator, X, len(labels)))[0]
        )

    def _fitted(self, y: np.ndarray) -> Any:
        baseline, threads = self.settings.algo, self.settings.threads
        estimator = baseline.estimator(self.matrix)
        name = registry.name_of("algo", baseline)
        arguments = baseline.fit_arguments(self.matrix) if hasattr(baseline, "fit_arguments") else {}
        if self.rows.weights is not None:
            if "sample_weight" not in inspect.signature(estimator.fit).parameters:
                raise SlfnError(f"algo={name} cannot weigh rows. Remove class_weight, or the file's weights.")
            arguments["sample_weight"] = self.rows.weights
        _set_known_params(estimator, random_state=self.settings.seed % 2**32, n_jobs=threads)
        try:
            with (
                thread_pools(type(estimator).__module__).limit(limits=threads),
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # a budget ran out
            ):
                warnings.filterwarnings("ignore", "'n_jobs' has no effect")
                estimator.fit(self.rows.X, y, **arguments)
        except ValueError as error:
            cause = " ".join(str(error).split())
            raise SlfnError(f"algo={name} refuses these rows or options: {cause}") from error
        return estimator
