"""The classifier and the regressor."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from slfn import cluster
from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Source
from slfn.data.class_weights import BALANCED
from slfn.data.target_arrays import as_values, missing_targets, sorted_labels
from slfn.errors import SlfnError
from slfn.estimators import arguments
from slfn.estimators.base import SLFN, has_partial_fit, squeeze_targets
from slfn.estimators.documentation import documented
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model
from slfn.model.positive import with_decision
from slfn.settings.settings import ClassifierSettings, Settings

_MOST_FRACTIONAL_LABELS = 20


@documented
@dataclass(eq=False, repr=False)
class SLFNRegressor(RegressorMixin, SLFN):
    """A single-hidden-layer network for regression, with one target or several.

    It takes tables as they are, with missing values, categories and dates. With no parameters it chooses the
    whole model: for most tables, an ensemble on learned embeddings, with early stopping.

    Attributes
    ----------

    See Also
    --------
    SLFNClassifier : The same, for classes.
    load : Read a saved model.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from slfn import SLFNRegressor
    >>> X, y = make_friedman1(600, noise=1, random_state=0)
    >>> model = SLFNRegressor().fit(X[:500], y[:500])
    >>> model.score(X[500:], y[500:]) > 0.8
    True
    >>> lower, upper = model.predict_interval(X[500:], coverage=0.9)
    """

    _task = "regression"

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Any, Any]:
        """Predict conformal intervals, which hold the target for a share of new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, as for `predict`.
        coverage : float above 0 and below 1
            The share of rows, like the training rows, whose target should lie within the bounds.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The bounds.
        """
        lower, upper = self._apply(partial(_interval, coverage=coverage), X)
        return lower, upper

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²; for several targets, the mean of each one's R² on the rows that have it.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The rows to score, as for `fit`.

        Returns
        -------
        score : float
            The coefficient of determination.
        """
        truth, predicted, weights = self._truth_and_predictions(X, y, sample_weight)
        columns = zip(as_values(truth).T, predicted.T, ~missing_targets(truth).T, strict=True)
        scores = [
            r2_score(true[present], prediction[present], sample_weight=weights[present])
            for true, prediction, present in columns
            if present.any()
        ]
        return float(np.mean(scores))


@documented
@dataclass(eq=False, repr=False)
class SLFNClassifier(ClassifierMixin, ClassifierSettings, SLFN):
    """A single-hidden-layer network for classification, with one column of labels or several.

    It takes tables as they are, with missing values, categories and dates. With no parameters it chooses the
    whole model: for most tables, an ensemble on learned embeddings, with early stopping and calibration.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several targets
        The sorted labels, in the order of the columns of `predict_proba`.

    See Also
    --------
    SLFNRegressor : The same, for numeric targets.
    load : Read a saved model.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from slfn import SLFNClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = SLFNClassifier().fit(X[:500], y[:500])
    >>> model.score(X[500:], y[500:]) > 0.9
    True
    >>> model.predict_proba(X[500:]).shape
    (69, 2)
    """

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

    @available_if(has_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn more rows online. It needs algo="elm", and a class may first appear in any call.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            A batch of any size, down to one row.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The labels.
        classes : array-like, or a list of them for several targets, default=None
            Labels to expect, even if this batch lacks them.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        if self.class_weight == BALANCED:
            raise SlfnError(
                "class_weight='balanced' needs all rows at once. Give partial_fit a dict of weights."
            )
        expected = []
        if classes is not None:
            per_target = classes if np.ndim(classes[0]) else [classes]
            expected = [sorted_labels(np.asarray(labels)) for labels in per_target]
        return self._partial_fit(X, y, sample_weight, expected)

    def predict_proba(self, X: Any) -> Any:
        """Predict calibrated class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, as for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes), or a list of them for several targets
            The columns are in the order of `classes_`.
        """
        return self._apply(_probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. With several targets, a row must have all its known labels right.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The rows to score, as for `fit`.

        Returns
        -------
        score : float
            The weighted share of rows that are right.
        """
        truth, predicted, weights = self._truth_and_predictions(X, y, sample_weight)
        right = np.where(missing_targets(truth), predicted, truth) == predicted
        return float(np.average(right.all(axis=1), weights=weights))

    def _set_model(self, model: Model) -> Self:
        assert isinstance(model.decoder, ClassDecoder)
        labels = model.decoder.labels
        self.classes_ = labels[0] if len(labels) == 1 else labels
        return super()._set_model(model)

    def _rows(self, X: Any, y: Any, **columns: Any) -> Source:
        if y is not None and not cluster.is_dask(y):
            y = arguments.targets(y)
            fractional = y.dtype.kind == "f" and (y % 1 > 0).any()
            if fractional and len(np.unique(y)) > min(_MOST_FRACTIONAL_LABELS, len(y) / 2):
                raise SlfnError("Unknown label type: continuous. For a numeric target, use SLFNRegressor.")
        return super()._rows(X, y, **columns)


def _probabilities(model: Model, X: Any, threads: int | str) -> Any:
    per_target = model.probabilities(X, threads)
    return per_target[0] if len(per_target) == 1 else per_target


def _interval(model: Model, X: Any, threads: int | str, coverage: float) -> list[np.ndarray]:
    return [squeeze_targets(bounds) for bounds in model.answer(X, threads).warned().interval(coverage)]
