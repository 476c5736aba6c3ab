"""The base of the classifier and the regressor: fitting, predicting and saving."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from slfn import cluster, registry
from slfn.core.checks import AUTO
from slfn.core.rows.blocks import Chunk, Source, common_length
from slfn.core.rows.threads import use_threads
from slfn.core.traits import trait
from slfn.data.frames import as_frame, is_table
from slfn.errors import SlfnError
from slfn.estimators import arguments, validation_rows
from slfn.estimators.configurable import ConfigurableEstimator
from slfn.explanation.explanation import Explanation, explain
from slfn.explanation.shapley import feature_importances
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.fit.progress import fit_verbosely
from slfn.model.model import Model
from slfn.online import learning, starting

ModelMethod = Callable[[Model, Any, int | str], Any]  # takes a model, rows and threads


@lru_cache  # every call of `partial_fit` asks
def _solves_once(name: str) -> bool:
    with suppress(SlfnError):  # it is for `fit` to report a wrong name
        return bool(trait(registry.create("algo", name), "single_pass"))
    return False


def has_partial_fit(estimator: "SLFN") -> bool:
    """Return True for an algorithm that can learn online, and otherwise raise AttributeError."""
    algo = estimator.algo
    if not (_solves_once(algo) if isinstance(algo, str) else trait(algo, "single_pass")):
        raise AttributeError("partial_fit needs algo='elm'.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class SLFN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ConfigurableEstimator):
    """The base of both estimators."""

    _task: ClassVar[str]
    # Groups that a search or a pipeline routes to its splitter must govern the rows held out here too.
    __metadata_request__fit: ClassVar = {"groups": True}

    model_: Model = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train a new model.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
            The inputs, which may have missing values. A table may also have categories and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Among several, some values may be missing.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight w counts as w such rows.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on one side wherever the fit holds rows out.
        X_val, y_val, sample_weight_val : array-like, default=None
            Validation rows, in the form of X, y and sample_weight. The fit then holds out no rows of its
            own: it stops early and calibrates on these.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._reset()
        X = arguments.training_inputs(self, X)
        rows = self._in_time_order(X, self._rows(X, y, sample_weight=sample_weight, groups=groups))
        settings, data = self._settings(), self._data(rows, y)
        if not (X_val is None and y_val is None and sample_weight_val is None):
            X_val = validation_rows.validation_inputs(X, X_val, y_val)
            val = validation_rows.numbered_apart(
                self._rows(X_val, y_val, sample_weight=sample_weight_val), rows
            )
            data = replace(data, val=val, members_stop_on_val=True)
        return self._record(
            fit_verbosely(settings, data, self.verbose) if self.verbose else fit(settings, data)
        )

    def _in_time_order(self, X: Any, rows: Source) -> Source:
        """Give the rows the times that `split__time` finds or names. `auto` looks only at a local table."""
        if self.split__time is None or (self.split__time == AUTO and (cluster.is_dask(X) or not is_table(X))):
            return rows
        from slfn.data.time_order import SplitNeeds, order_in_time  # it imports pandas

        needs = SplitNeeds(self._task == "classification", ascending=self.half_life is not None)
        order = order_in_time(rows, self.split__time, needs)
        if self.verbose and order.note:
            print(order.note.replace("split.time", "split__time"), flush=True)
        return order.rows

    def _reset(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _data(self, rows: Source, y: Any, labels: list[np.ndarray] | None = None) -> TrainingData:
        return TrainingData(rows, None, self._task, arguments.target_names(y), self.image_shape, labels)

    def _record(self, done: Fit) -> Self:
        """Set the fitted attributes."""
        self.history_ = [
            {name: value for name, value in asdict(epoch).items() if name not in ("epochs", "train_error")}
            for epoch in done.history
        ]
        self.search_ = done.search and asdict(done.search)
        self.widths_ = [width.recorded() for width in done.widths]
        self.stop_reason_ = done.stop_reason
        self.n_iter_ = max(1, len(done.history) - 1)
        return self._set_model(done.model)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, labels: list[np.ndarray]) -> Self:
        if not self.__sklearn_is_fitted__():
            rows = self._rows(arguments.training_inputs(self, X), y, sample_weight=sample_weight)
            return self._record(starting.start(self._settings(), self._data(rows, y, labels)))
        model = self.model_
        X = arguments.later_inputs(self, model, X)
        is_unweighted = sample_weight is None and getattr(self, "class_weight", None) is None
        if is_unweighted and (
            done := learning.add_routine_rows(model, X, y, labels, self.half_life, self.ridge)
        ):
            self.model_ = done
            return self
        rows = self._rows(as_frame(X) if is_table(X) else X, y, sample_weight=sample_weight)
        settings = self._settings()
        if all_rows := starting.rows_to_restart_from(model, self._data(rows, y, labels)):
            return self._record(starting.start(settings, all_rows))
        with use_threads(settings.threads):
            return self._set_model(learning.add_rows(model, rows, settings, labels))

    @available_if(has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows online. It needs algo="elm".

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            A batch of any size, down to one row.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight, [])

    def predict(self, X: Any) -> Any:
        """Predict a label or a value for each row.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or Dask collection of shape (n_samples, n_features)
            The inputs. A table's columns are matched by name.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions; a lazy array if X is a Dask collection.
        """
        return self._apply(_predictions, X)

    def transform(self, X: Any) -> Any:
        """Compute the hidden layer's outputs, as features for another model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, as for `predict`.

        Returns
        -------
        H : ndarray of shape (n_samples, n_units)
            The outputs of the hidden units.
        """
        return self._apply(Model.hidden_outputs, X)

    def explain(self, X: Any, background: Any = None) -> Explanation:
        """Compute what each of the user's columns adds to each row's output, as Shapley values.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to explain, as for `predict`.
        background : array-like of shape (n_background, n_features), default=None
            The rows to compare with. None draws them from each column's quantiles in training.

        Returns
        -------
        explanation : Explanation
            It has SHAP's fields: `values`, `base_values`, `data` and `feature_names`.
        """
        check_is_fitted(self)
        X, background = (arguments.rows_to_explain(self, self.model_, rows) for rows in (X, background))
        return explain(self.model_, X, background, self.threads)

    def save(self, path: str | os.PathLike[str], sums: bool | None = None) -> None:
        """Write a model file, which `slfn.load` reads. It holds no pickle.

        Parameters
        ----------
        path : str or path-like
            The file, such as "model.npz".
        sums : bool, default=None
            Whether to keep what a loaded ELM needs for `partial_fit`. None keeps it only after `partial_fit`.
        """
        from slfn.model.file import save_model

        check_is_fitted(self)
        save_model(self.model_, path, sums)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @property
    def params_(self) -> dict[str, Any]:
        """Every setting that had an effect, with "auto" resolved."""
        return dict(self.model_.params)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each of the user's columns' share of the mean absolute Shapley value. They add up to 1."""
        check_is_fitted(self)
        return feature_importances(self.model_, self.threads)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights of the ordinary network on the encoded columns, with scaling and subspace folded in."""
        return [layer[:-1] for layer in self.model_.ordinary_layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases that go with `coefs_`."""
        return [layer[-1] for layer in self.model_.ordinary_layers()]

    @property
    def _n_features_out(self) -> int:
        return self.model_.network.W.shape[1]

    def _set_model(self, model: Model) -> Self:
        self.model_ = model
        self.n_features_in_ = model.pipeline.n_features
        if model.encoder is not None and not model.pipeline.takes_arrays:
            self.feature_names_in_ = np.array(model.encoder.names, object)
        return self

    def _rows(self, X: Any, y: Any, **columns: Any) -> Source:
        if y is None:
            raise SlfnError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return arguments.rows_of(X, y, **columns)

    def _apply(self, method: ModelMethod, X: Any, threads: int | None = None) -> Any:
        """Check X, and call a method of the model on it; on each partition, for a Dask collection."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if cluster.is_dask(X):
            return cluster.dask_predict(partial(self._apply, method, threads=1), X)
        return method(self.model_, arguments.later_inputs(self, self.model_, X), threads or self.threads)

    def _truth_and_predictions(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the true and the predicted targets, as rows × targets, and the rows' weights."""
        if cluster.is_dask(X):
            check_is_fitted(self)
            per_chunk = self._rows(X, y, sample_weight=sample_weight).reduce(
                self._chunk_truth_and_predictions
            )
            truth, predicted, weights = map(np.concatenate, zip(*per_chunk, strict=True))
            return truth, predicted, weights
        y, sample_weight = (
            values.compute() if cluster.is_dask(values) else values for values in (y, sample_weight)
        )
        predicted, truth = np.asarray(self._apply(_point_predictions, X)), arguments.targets(y)
        given = {} if sample_weight is None else {"sample_weight": len(sample_weight)}
        rows = common_length({"X": len(predicted), "y": len(truth)} | given)
        truth, predicted = truth.reshape(rows, -1), predicted.reshape(rows, -1)
        if truth.shape != predicted.shape:
            raise SlfnError(
                f"The model has {predicted.shape[1]} targets, but y has {truth.shape[1]}. Match them."
            )
        return truth, predicted, np.ones(rows) if sample_weight is None else np.asarray(sample_weight)

    def _chunk_truth_and_predictions(self, chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [self._truth_and_predictions(chunk.X, chunk.y, chunk.weights)]


def squeeze_targets(per_target: np.ndarray) -> np.ndarray:
    """Turn rows × 1 target into a vector, as scikit-learn does."""
    return per_target[:, 0] if per_target.shape[1] == 1 else per_target


def _point_predictions(model: Model, X: Any, threads: int | str) -> np.ndarray:
    return model.decoder.point_predictions(model.predict(X, threads))


def _predictions(model: Model, X: Any, threads: int | str) -> np.ndarray:
    return squeeze_targets(model.predict(X, threads))
