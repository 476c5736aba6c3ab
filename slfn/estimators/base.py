"""What the classifier and the regressor share: parameters, input checks, fitting and saving."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from slfn import cluster, registry
from slfn.core.checks import AUTO
from slfn.core.parts import trait
from slfn.core.rows.blocks import Source, chunks_of
from slfn.core.rows.threads import use_threads
from slfn.errors import SlfnError
from slfn.fit.fitting import TrainingData, fit
from slfn.fit.incremental import add_rows
from slfn.fit.settings import Settings, Tune
from slfn.model.model import Model

KEYS = [field.name for field in fields(Settings) if field.name not in ("seed", "tune")]
_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


def _is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _is_elm(estimator: "SLFN") -> bool:
    algo = estimator.algo
    with suppress(SlfnError):  # it is for `fit` to report a wrong name
        algo = registry.create("algo", algo)
    if not trait(algo, "single_pass"):
        raise AttributeError("partial_fit needs algo='elm'.")
    return True


class SLFN(BaseEstimator):
    _task: ClassVar[str]
    model_: Model

    def __init__(
        self,
        algo: Any = Settings.algo,
        *,
        activation: Any = Settings.activation,
        solver: Any = Settings.solver,
        init: Any = Settings.init,
        loss: Any = Settings.loss,
        metric: str = Settings.metric,
        hidden: int | str = Settings.hidden,
        ridge: float | str = Settings.ridge,
        epochs: int | str = Settings.epochs,
        patience: int | str | None = Settings.patience,
        subspace: int | str | None = Settings.subspace,
        scaling: str = Settings.scaling,
        output_bias: bool = Settings.output_bias,
        dtype: Any = Settings.dtype,
        threads: int | str = Settings.threads,
        tune__trials: int = Tune.trials,
        random_state: Any = Settings.seed,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        self.algo = algo
        self.activation = activation
        self.solver = solver
        self.init = init
        self.loss = loss
        self.metric = metric
        self.hidden = hidden
        self.ridge = ridge
        self.epochs = epochs
        self.patience = patience
        self.subspace = subspace
        self.scaling = scaling
        self.output_bias = output_bias
        self.dtype = dtype
        self.threads = threads
        self.tune__trials = tune__trials
        self.random_state = random_state
        self.image_shape = image_shape

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, the plugins' options too, such as `algo__step`."""
        params = super().get_params(deep=False)
        for kind in registry.GROUPS if deep else ():
            try:
                options = registry.options(registry.create(kind, params[kind]))
            except SlfnError:  # `auto` has no options, and it is for `fit` to report a wrong name
                continue
            params |= {f"{kind}__{option}": value for option, value in options.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.tune__trials = params.pop("tune__trials", self.tune__trials)
        changes: dict[str, dict[str, Any]] = {}
        for key in list(params):
            kind, _, option = key.partition("__")
            if option and kind in registry.GROUPS:
                changes.setdefault(kind, {})[option] = params.pop(key)
        super().set_params(**params)
        for kind, options in changes.items():
            part = getattr(self, kind)
            if part == AUTO:
                raise SlfnError(
                    f"{kind}='auto' has no options. Name the {kind} to set {kind}__{next(iter(options))}."
                )
            held = self.get_params()
            if any(held.get(f"{kind}__{option}", held) != value for option, value in options.items()):
                setattr(self, kind, registry.create(kind, part, options))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train afresh. A row of weight w counts as w such rows."""
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, labels: list[np.ndarray] | None = None) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        settings = self._settings()
        rows = self._rows(self._inputs(X, reset=True), y, sample_weight)
        names = [str(name) for name in y.columns] if _is_frame(y) else None
        done = fit(settings, TrainingData(rows, None, self._task, names, self.image_shape, labels))
        self.history_ = [
            {k: v for k, v in asdict(e).items() if k not in ("epochs", "train_error")} for e in done.history
        ]
        self.stop_reason_, self.n_iter_ = done.stop_reason, max(1, len(done.history) - 1)
        return self._adopt(done.model)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, labels: list[np.ndarray]) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, labels)
        rows, settings = self._rows(self._inputs(X, reset=False), y, sample_weight), self._settings()
        with use_threads(settings.threads):
            return self._adopt(add_rows(self.model_, rows, settings.ridge, labels))

    @available_if(_is_elm)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to an ELM. The first call, or `fit`, fixes the scaling and the hidden layer."""
        return self._partial_fit(X, y, sample_weight, [])

    def predict(self, X: Any) -> Any:
        return self._apply(_predict, X)

    def save(self, path: str | os.PathLike[str], sums: bool = False) -> None:
        """Write a model file. With `sums`, which take hidden² numbers, a loaded ELM can `partial_fit`."""
        from slfn.model.file import save_model

        check_is_fitted(self)
        save_model(self.model_, path, sums)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def params_(self) -> dict[str, Any]:
        """Every key as it was resolved."""
        return dict(self.model_.params)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights of the ordinary network on the encoded columns, with scaling and subspace folded in."""
        return [layer[:-1] for layer in self.model_.ordinary_layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [layer[-1] for layer in self.model_.ordinary_layers()]

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        if model.encoder is None:
            self.n_features_in_ = len(model.inputs.center)
        else:
            self.n_features_in_ = len(model.encoder.names)
            self.feature_names_in_ = np.array(model.encoder.names, object)
        return self

    def _settings(self) -> Settings:
        seed, keys = self.random_state, {key: getattr(self, key) for key in KEYS}
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        if self.dtype in (np.float32, np.float64):
            keys["dtype"] = np.dtype(self.dtype).name
        return Settings(**keys, seed=int(seed), tune=Tune(self.tune__trials))

    def _apply(self, fn: Callable[..., Any], X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if cluster.is_dask(X):
            return cluster.dask_predict(partial(_on_block, self, fn), X)
        return fn(self.model_, self._inputs(X, reset=False), self.threads)

    def _inputs(self, X: Any, reset: bool) -> Any:
        """A DataFrame for a model that encodes columns, else a matrix."""
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size > 0
        if reset:
            return X if is_plain or _is_frame(X) or cluster.is_dask(X) else validate_data(self, X, **_MATRIX)
        encoder = self.model_.encoder
        if cluster.is_dask(X) or (encoder is not None and _is_frame(X)):
            return X
        if encoder is None:
            return (
                X
                if is_plain and X.shape[1] == self.n_features_in_
                else validate_data(self, X, reset=False, **_MATRIX)
            )
        import pandas as pd

        X = check_array(X, dtype=None, **_MATRIX)
        if X.shape[1] != self.n_features_in_:
            raise SlfnError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. Pass a DataFrame to match columns by name."
            )
        return pd.DataFrame(
            X.toarray() if hasattr(X, "toarray") else X, columns=encoder.names
        ).infer_objects()

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> Source:
        if y is None:
            raise SlfnError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if not cluster.is_dask(X):
            y, sample_weight = (
                part.compute() if cluster.is_dask(part) else part for part in (y, sample_weight)
            )
        y = y if cluster.is_dask(y) else self._targets(y)
        weights = self._weights(
            y, sample_weight if cluster.is_dask(sample_weight) else _checked_weights(sample_weight)
        )
        if cluster.is_dask(X):
            return cluster.dask_rows(X, y, weights)
        check_consistent_length(X, y, weights)
        return chunks_of(X, y, weights)

    def _targets(self, y: Any) -> np.ndarray:
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        return check_array(
            y, dtype=None, ensure_2d=False, ensure_all_finite=y.dtype != object, input_name="y"
        )

    def _weights(self, y: Any, sample_weight: Any) -> Any:
        return sample_weight


def _checked_weights(sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(
        np.asarray(sample_weight), dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
    if weights.ndim != 1:
        raise SlfnError("sample_weight must hold one number for each row.")
    return weights


def _on_block(estimator: SLFN, fn: Callable[..., Any], X: Any) -> Any:
    return fn(estimator.model_, estimator._inputs(X, reset=False), 1)


def _predict(model: Model, X: Any, threads: int | str) -> np.ndarray:
    predictions = model.predict(X, threads)
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions
