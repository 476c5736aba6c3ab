"""What the classifier and the regressor share: parameters, fitting, predicting and saving."""

import os
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import Field, asdict, dataclass, field, fields, replace
from functools import lru_cache, partial
from inspect import cleandoc
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from slfn import cluster, registry
from slfn.core.checks import AUTO
from slfn.core.keys import help_text, key
from slfn.core.rows.blocks import Chunk, Source, common_length
from slfn.core.rows.threads import use_threads
from slfn.core.traits import trait
from slfn.data.frames import as_frame, is_table
from slfn.errors import SlfnError
from slfn.estimators import arguments, validation_rows
from slfn.explanation.explanation import Explanation, explain
from slfn.explanation.shapley import feature_importances
from slfn.fit.fitting import Fit, TrainingData, fit
from slfn.fit.progress import fit_aloud
from slfn.model.model import Model
from slfn.online import learning, starting
from slfn.settings.settings import Settings, SharedSettings, Tune

Estimator = TypeVar("Estimator", bound="type[SLFN]")
Ask = Callable[[Model, Any, int | str], Any]  # of a model, rows and threads


def meaning(option: Field[Any]) -> str:
    """A key's help text, as a sentence about a parameter."""
    text = re.sub(r"\bnull\b", "None", help_text(option)).replace(".OPTION", "__OPTION")
    return f"{text if text.startswith(AUTO) else text[:1].upper() + text[1:]}."


def documented(cls: Estimator) -> Estimator:
    """Add to the docstring each parameter's meaning and default, from where its key is declared."""
    lines = [cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for option in filter(attrgetter("init"), fields(cls)):
        lines += [f"{option.name} : default={option.default!r}"]
        lines += textwrap.wrap(meaning(option), 100, initial_indent="    ", subsequent_indent="    ")
    cls.__doc__ = "\n".join(lines)
    return cls


@lru_cache  # every call of `partial_fit` asks
def _solves_once(name: str) -> bool:
    with suppress(SlfnError):  # it is for `fit` to report a wrong name
        return bool(trait(registry.create("algo", name), "single_pass"))
    return False


def _is_elm(estimator: "SLFN") -> bool:
    algo = estimator.algo
    if not (_solves_once(algo) if isinstance(algo, str) else trait(algo, "single_pass")):
        raise AttributeError("partial_fit needs algo='elm'.")
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class SLFN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, SharedSettings):
    """Its parameters are its fields, so a key that joins `SharedSettings` is one here too."""

    _task: ClassVar[str]
    # Groups that a search or a pipeline routes to its splitter must govern the rows held out here too.
    __metadata_request__fit: ClassVar = {"groups": True}

    tune__trials: int = key(Tune.trials, help_text(fields(Tune)[0]))
    split__time: str | int | None = key(
        AUTO,
        "the column that orders the rows in time, so that later rows are held out; null for random splits",
    )
    random_state: Any = key(Settings.seed, "fixes the held-out rows and the weights; null draws a seed")
    image_shape: tuple[int, int] | None = key(None, "a height and a width, if each row is an image")
    verbose: int = key(0, "1 prints the progress of a long fit, and 2 every trial and epoch")
    model_: Model = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.multi_output = True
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
        """Set parameters, or the options of a part that is named."""
        self.tune__trials = params.pop("tune__trials", self.tune__trials)
        self.split__time = params.pop("split__time", self.split__time)
        changes: dict[str, dict[str, Any]] = {}
        for name in list(params):
            kind, _, option = name.partition("__")
            if option and kind in registry.GROUPS:
                changes.setdefault(kind, {})[option] = params.pop(name)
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
        """Train afresh. A row of weight w counts as w such rows.

        Rows with the same value in `groups` stay on one side wherever the fit holds rows out. Given
        `X_val` and `y_val`, it holds none out: it stops early and calibrates on those.
        """
        self._forget()
        X = arguments.training_inputs(self, X)
        rows = self._in_time_order(X, self._rows(X, y, sample_weight=sample_weight, groups=groups))
        settings, data = self._settings(), self._data(rows, y)
        if not (X_val is None and y_val is None and sample_weight_val is None):
            X_val = validation_rows.validation_inputs(X, X_val, y_val)
            val = validation_rows.numbered_apart(
                self._rows(X_val, y_val, sample_weight=sample_weight_val), rows
            )
            data = replace(data, val=val, members_stop_on_val=True)
        return self._record(fit_aloud(settings, data, self.verbose) if self.verbose else fit(settings, data))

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

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _data(self, rows: Source, y: Any, labels: list[np.ndarray] | None = None) -> TrainingData:
        return TrainingData(rows, None, self._task, arguments.target_names(y), self.image_shape, labels)

    def _record(self, done: Fit) -> Self:
        self.history_ = [
            {k: v for k, v in asdict(e).items() if k not in ("epochs", "train_error")} for e in done.history
        ]
        self.search_ = done.search and asdict(done.search)
        self.widths_ = [width.recorded() for width in done.widths]
        self.stop_reason_, self.n_iter_ = done.stop_reason, max(1, len(done.history) - 1)
        return self._adopt(done.model)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, labels: list[np.ndarray]) -> Self:
        if not self.__sklearn_is_fitted__():
            rows = self._rows(arguments.training_inputs(self, X), y, sample_weight=sample_weight)
            return self._record(starting.start(self._settings(), self._data(rows, y, labels)))
        model = self.model_
        X = arguments.later_inputs(self, model, X)
        is_plain = sample_weight is None and getattr(self, "class_weight", None) is None
        if is_plain and (done := learning.add_routine_rows(model, X, y, labels, self.half_life, self.ridge)):
            self.model_ = done
            return self
        rows = self._rows(as_frame(X) if is_table(X) else X, y, sample_weight=sample_weight)
        settings = self._settings()
        if again := starting.rows_to_restart_from(model, self._data(rows, y, labels)):
            return self._record(starting.start(settings, again))
        with use_threads(settings.threads):
            return self._adopt(learning.add_rows(model, rows, settings, labels))

    @available_if(_is_elm)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, in an ELM. Any batch will do, down to one row."""
        return self._partial_fit(X, y, sample_weight, [])

    def predict(self, X: Any) -> Any:
        """A label or a value for each row; for several targets, rows × targets."""
        return self._ask(_predictions, X)

    def transform(self, X: Any) -> Any:
        """The hidden layer's outputs, rows × units, as features for another model."""
        return self._ask(Model.hidden_outputs, X)

    def explain(self, X: Any, background: Any = None) -> Explanation:
        """Compute what each of the user's columns adds to each row's output, as Shapley values.

        They compare a row with the `background` rows, which by default are drawn from each column's
        quantiles in training. The result has the fields of `shap.Explanation`.
        """
        check_is_fitted(self)
        X, background = (arguments.rows_to_explain(self, self.model_, rows) for rows in (X, background))
        return explain(self.model_, X, background, self.threads)

    def save(self, path: str | os.PathLike[str], sums: bool | None = None) -> None:
        """Write a model file. With `sums`, the default after `partial_fit`, a loaded ELM goes on learning."""
        from slfn.model.file import save_model

        check_is_fitted(self)
        save_model(self.model_, path, sums)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @property
    def params_(self) -> dict[str, Any]:
        """Every key as it was resolved."""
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

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.n_features_in_ = model.pipeline.n_features
        if model.encoder is not None and not model.pipeline.takes_arrays:
            self.feature_names_in_ = np.array(model.encoder.names, object)
        return self

    @classmethod
    def _keys(cls) -> list[str]:
        """The parameters that are keys of the same name."""
        own = {option.name for option in fields(cls)}
        return [option.name for option in fields(Settings) if option.name in own]

    def _settings(self) -> Settings:
        seed, keys = self.random_state, {name: getattr(self, name) for name in self._keys()}
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        if self.dtype in (np.float32, np.float64):  # type: ignore[comparison-overlap]
            keys["dtype"] = np.dtype(self.dtype).name
        return Settings(**keys, seed=int(seed), tune=Tune(self.tune__trials))

    def _rows(self, X: Any, y: Any, **columns: Any) -> Source:
        if y is None:
            raise SlfnError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return arguments.rows_of(X, y, **columns)

    def _ask(self, ask: Ask, X: Any, threads: int | None = None) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if cluster.is_dask(X):
            return cluster.dask_predict(partial(self._ask, ask, threads=1), X)
        return ask(self.model_, arguments.later_inputs(self, self.model_, X), threads or self.threads)

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The truth and the predictions, rows × targets, and the weights, of the same rows in one order."""
        if cluster.is_dask(X):
            check_is_fitted(self)
            parts = self._rows(X, y, sample_weight=sample_weight).reduce(self._scored_chunk)
            truth, predicted, weights = map(np.concatenate, zip(*parts, strict=True))
            return truth, predicted, weights
        y, sample_weight = (part.compute() if cluster.is_dask(part) else part for part in (y, sample_weight))
        predicted, truth = np.asarray(self._ask(_point_predictions, X)), arguments.targets(y)
        given = {} if sample_weight is None else {"sample_weight": len(sample_weight)}
        rows = common_length({"X": len(predicted), "y": len(truth)} | given)
        truth, predicted = truth.reshape(rows, -1), predicted.reshape(rows, -1)
        if truth.shape != predicted.shape:
            raise SlfnError(
                f"The model has {predicted.shape[1]} targets, but y has {truth.shape[1]}. Match them."
            )
        return truth, predicted, np.ones(rows) if sample_weight is None else np.asarray(sample_weight)

    def _scored_chunk(self, chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [self._scored(chunk.X, chunk.y, chunk.weights)]


def as_given(per_target: np.ndarray) -> np.ndarray:
    """One target is a vector, as in scikit-learn."""
    return per_target[:, 0] if per_target.shape[1] == 1 else per_target


def _point_predictions(model: Model, X: Any, threads: int | str) -> np.ndarray:
    return model.decoder.point_predictions(model.predict(X, threads))


def _predictions(model: Model, X: Any, threads: int | str) -> np.ndarray:
    return as_given(model.predict(X, threads))
