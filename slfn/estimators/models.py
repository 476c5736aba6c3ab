"""The classifier, the regressor, and loading either from a model file."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if

from slfn import cluster, registry
from slfn.core.checks import AUTO
from slfn.errors import SlfnError
from slfn.estimators.base import KEYS, SLFN, _is_elm
from slfn.fit.settings import Settings, Tune
from slfn.model.model import Model
from slfn.model.targets import Classes, sorted_labels

_MOST_FRACTIONAL_LABELS = 20


class SLFNRegressor(RegressorMixin, SLFN):
    """A single-hidden-layer network for one or several numeric targets. Its keys are the command line's."""

    _task = "regression"


class SLFNClassifier(ClassifierMixin, SLFN):
    """A single-hidden-layer network for one or several columns of labels. Its keys are the command line's."""

    _task = "classification"

    # scikit-learn reads the parameters from this signature, so it must spell them all out.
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
        class_weight: Any = None,
    ) -> None:
        given = locals()
        super().__init__(
            **{key: given[key] for key in (*KEYS, "tune__trials")},
            random_state=random_state,
            image_shape=image_shape,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(_is_elm)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Add rows to an ELM. The first call, or `fit`, fixes the scaling and the hidden layer.

        `classes` is optional: a class may first appear in any call.
        """
        if isinstance(self.class_weight, str):
            raise SlfnError(
                "class_weight='balanced' needs all rows at once. Give partial_fit a dict of weights."
            )
        per_target = [] if classes is None else classes if np.ndim(classes[0]) else [classes]
        return self._partial_fit(X, y, sample_weight, [sorted_labels(np.asarray(own)) for own in per_target])

    def predict_proba(self, X: Any) -> Any:
        """Rows × `classes_`; for several targets, a list of those."""
        return self._apply(_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows with every label right."""
        predicted, y = np.asarray(self.predict(X)), np.asarray(y)
        right = predicted.reshape(len(predicted), -1) == y.reshape(len(predicted), -1)
        return float(np.average(right.all(axis=1), weights=sample_weight))

    def _adopt(self, model: Model) -> Self:
        assert isinstance(model.targets, Classes)
        labels = model.targets.labels
        self.classes_ = labels[0] if len(labels) == 1 else labels
        return super()._adopt(model)

    def _targets(self, y: Any) -> np.ndarray:
        y = super()._targets(y)
        fractional = y.dtype.kind == "f" and (y != np.round(y)).any()
        if fractional and len(np.unique(y)) > min(_MOST_FRACTIONAL_LABELS, len(y) / 2):
            raise SlfnError("Unknown label type: continuous. For quantities, use SLFNRegressor.")
        return y

    def _weights(self, y: Any, sample_weight: Any) -> Any:
        if self.class_weight is None:
            return sample_weight
        y, sample_weight = (np.asarray(p.compute()) if cluster.is_dask(p) else p for p in (y, sample_weight))
        if isinstance(self.class_weight, dict) and y.size == len(y):
            weights = self._listed_weights(y.ravel())
        else:
            weights = compute_sample_weight(self.class_weight, y)
        return weights if sample_weight is None else weights * sample_weight

    def _listed_weights(self, y: np.ndarray) -> np.ndarray:
        """A batch may lack a listed class, but weights for none of its kind of label are a mistake."""
        labels = sorted_labels(y)
        known = {*labels.tolist(), *getattr(self, "classes_", ())}
        if set(self.class_weight) - known and known - set(self.class_weight):
            raise SlfnError(
                f"class_weight names {sorted(map(str, set(self.class_weight) - known))}, but the classes are "
                f"{sorted(map(str, known))}. Use the labels themselves, of the same type, as its keys."
            )
        by_label = np.array([self.class_weight.get(label, 1.0) for label in labels.tolist()], np.float64)
        return by_label[np.searchsorted(labels, y)]


def _probabilities(model: Model, X: Any, threads: int | str) -> Any:
    per_target = model.probabilities(X, threads)
    return per_target[0] if len(per_target) == 1 else per_target


def load(path: str | os.PathLike[str]) -> SLFNClassifier | SLFNRegressor:
    """The fitted estimator in a model file. Loading runs no code from the file."""
    from slfn.model.file import load_model

    model = load_model(path)
    params = model.params
    keys = {key: params[key] for key in KEYS if key in params and key != "threads"}
    if params.get("auto_ridge"):
        keys["ridge"] = AUTO
    for kind in registry.GROUPS:
        keys[kind] = _part(kind, params)
    kind_of = SLFNClassifier if isinstance(model.targets, Classes) else SLFNRegressor
    return kind_of(**keys, random_state=params.get("seed", Settings.seed))._adopt(model)


def _part(kind: str, params: dict[str, Any]) -> Any:
    """The plugin as it was set; only its name if it is at its defaults, or not installed here."""
    name = params.get(kind, getattr(Settings, kind))
    if not registry.installed(kind, name):  # a file never names a module to import
        return getattr(Settings, kind) if registry.is_reference(name) else name
    options = {key.partition(".")[2]: value for key, value in params.items() if key.startswith(f"{kind}.")}
    try:
        part = registry.create(kind, name, options)
        return name if part == registry.create(kind, name) else part
    except (ValueError, TypeError):
        return name
