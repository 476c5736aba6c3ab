"""The classifier, the regressor, and loading either from a model file."""

import ast
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from slfn import cluster, registry
from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Source
from slfn.data.class_weights import BALANCED
from slfn.data.target_arrays import as_values, missing_targets, sorted_labels
from slfn.errors import SlfnError
from slfn.estimators import arguments
from slfn.estimators.base import SLFN, _is_elm, as_given, documented
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model
from slfn.model.positive import with_decision
from slfn.settings.settings import ClassKeys, Settings

_MOST_FRACTIONAL_LABELS = 20


@documented
@dataclass(eq=False, repr=False)
class SLFNRegressor(RegressorMixin, SLFN):
    """A single-hidden-layer network for one or several numeric targets. Its keys are the command line's."""

    _task = "regression"

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds that hold the truth for this share of rows like the training rows."""
        lower, upper = self._ask(partial(_interval, coverage=coverage), X)
        return lower, upper

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²; for several targets, the mean of each one's on the rows that have it."""
        truth, predicted, weights = self._scored(X, y, sample_weight)
        columns = zip(as_values(truth).T, predicted.T, ~missing_targets(truth).T, strict=True)
        return float(
            np.mean([r2_score(a[at], b[at], sample_weight=weights[at]) for a, b, at in columns if at.any()])
        )


@documented
@dataclass(eq=False, repr=False)
class SLFNClassifier(ClassifierMixin, ClassKeys, SLFN):
    """A single-hidden-layer network for one or several columns of labels. Its keys are the command line's."""

    _task = "classification"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property  # type: ignore[misc]
    def model_(self) -> Model:
        """The fitted model, which follows a `threshold` or a `positive` class that was set after the fit."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("model_ exists only after a fit.")
        model = self.__dict__["model_"]
        if (self.positive, self.threshold) == self._fitted_decision:
            return model
        Settings(positive=self.positive, threshold=self.threshold)  # which checks them
        is_unchanged = self.threshold == self._fitted_decision[1] == AUTO
        return with_decision(model, self.positive, None if is_unchanged else self.threshold)

    @model_.setter
    def model_(self, model: Model) -> None:
        self.__dict__["model_"] = model
        self._fitted_decision = self.positive, self.threshold

    @model_.deleter
    def model_(self) -> None:
        del self.__dict__["model_"]

    @available_if(_is_elm)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn more rows, in an ELM. Any batch will do, down to one row.

        `classes` is optional: a class may first appear in any call.
        """
        if self.class_weight == BALANCED:
            raise SlfnError(
                "class_weight='balanced' needs all rows at once. Give partial_fit a dict of weights."
            )
        per_target = [] if classes is None else classes if np.ndim(classes[0]) else [classes]
        return self._partial_fit(X, y, sample_weight, [sorted_labels(np.asarray(own)) for own in per_target])

    def predict_proba(self, X: Any) -> Any:
        """Rows × `classes_`; for several targets, a list of those."""
        return self._ask(_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows with every label right that is not a gap."""
        truth, predicted, weights = self._scored(X, y, sample_weight)
        right = np.where(missing_targets(truth), predicted, truth) == predicted
        return float(np.average(right.all(axis=1), weights=weights))

    def _adopt(self, model: Model) -> Self:
        assert isinstance(model.decoder, ClassDecoder)
        labels = model.decoder.labels
        self.classes_ = labels[0] if len(labels) == 1 else labels
        return super()._adopt(model)

    def _rows(self, X: Any, y: Any, **columns: Any) -> Source:
        if y is not None and not cluster.is_dask(y):
            y = arguments.targets(y)
            fractional = y.dtype.kind == "f" and (y % 1 > 0).any()
            if fractional and len(np.unique(y)) > min(_MOST_FRACTIONAL_LABELS, len(y) / 2):
                raise SlfnError("Unknown label type: continuous. For quantities, use SLFNRegressor.")
        return super()._rows(X, y, **columns)


def _probabilities(model: Model, X: Any, threads: int | str) -> Any:
    per_target = model.probabilities(X, threads)
    return per_target[0] if len(per_target) == 1 else per_target


def _interval(model: Model, X: Any, threads: int | str, coverage: float) -> list[np.ndarray]:
    return [as_given(bounds) for bounds in model.answer(X, threads).warned().interval(coverage)]


def load(path: str | os.PathLike[str]) -> SLFNClassifier | SLFNRegressor:
    """The fitted estimator in a model file. Loading runs no code from the file."""
    from slfn.model.file import load_model

    model = load_model(path)
    params, kind_of = (
        model.params,
        SLFNClassifier if isinstance(model.decoder, ClassDecoder) else SLFNRegressor,
    )
    keys = {key: params[key] for key in kind_of._keys() if key in params and key != "threads"}
    if "hidden" in keys:  # the file has the width of all the members together
        keys["hidden"] //= params.get("members", 1)
    if params.get("auto_ridge"):
        keys["ridge"] = AUTO
    if model.online_state is not None:  # the parameters have those that lead
        keys |= {"half_life": model.online_state.half_life, "ridge": model.online_state.ridge}
    if keys.get("class_weight", BALANCED) != BALANCED:  # listed weights are recorded as text
        del keys["class_weight"]
    keys |= model.decoder.settings  # formats 1 and 2 do not name the positive class
    if "monotone" in keys:  # which is recorded as text too
        keys["monotone"] = ast.literal_eval(keys["monotone"])
    for kind in registry.GROUPS:
        keys[kind] = _part(kind, params)
    return kind_of(**keys, random_state=params.get("seed", Settings.seed))._adopt(model)


def _as_set(value: Any) -> Any:
    """Undo the text in which a list of numbers is recorded."""
    if isinstance(value, str) and re.fullmatch(r"\[[-+.,e\d ]+\]", value):
        with suppress(SyntaxError, ValueError):
            return ast.literal_eval(value)
    return value


def _part(kind: str, params: dict[str, Any]) -> Any:
    """The plugin as it was set; only its name if it is at its defaults, or not installed here."""
    name = registry.without_module(params.get(kind, getattr(Settings, kind)))
    options = {
        key.partition(".")[2]: _as_set(value) for key, value in params.items() if key.startswith(f"{kind}.")
    }
    try:
        part = registry.create(kind, name, options)
        return name if part == registry.create(kind, name) else part
    except (ValueError, TypeError):
        return name
