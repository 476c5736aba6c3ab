"""Fitting a baseline: an estimator for each target, tuned and calibrated by the networks' own functions."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from slfn import registry
from slfn.baselines.estimators import Predict, TargetFitter, thread_pools
from slfn.baselines.inputs import Inputs, gather
from slfn.calibration.decision import tunes_decision, with_tuned_decision
from slfn.core import metrics
from slfn.core.baseline import Matrix, concerns_baselines
from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.threads import resolve_threads, use_threads
from slfn.core.traits import trait
from slfn.data.class_weights import with_class_weights
from slfn.data.target_arrays import missing_targets, sorted_labels
from slfn.errors import SlfnError
from slfn.fit.evaluation import Answer, Predictor, chunks, evaluate, join
from slfn.model.classification import ClassDecoder
from slfn.model.positive import class_totals, require_two_classes, with_positive
from slfn.selection.search import NO_ROWS_FOR_TRIALS, Score, Search, TrialObserver, random_search
from slfn.settings.settings import MEAN_LOSS, Settings
from slfn.training.data import TrainingData

_CALIBRATION_CHUNKS = 64


@dataclass(frozen=True)
class BaselineFit:
    """A fitted baseline, and the record of its fit."""

    predictor: Predictor
    params: Keys
    train_seconds: float
    tune_seconds: float
    search: Search | None


def fit(settings: Settings, data: TrainingData, on_trial: TrialObserver | None = None) -> BaselineFit:
    """Fit a baseline. As for a network, training time covers preprocessing, but no search or import."""
    metric = metrics.resolve(AUTO if settings.metric == MEAN_LOSS else settings.metric, data.classify)
    settings = replace(settings, metric=metric, threads=resolve_threads(settings.threads))
    settings.check_task(data.classify)
    clock = Clock()
    rows = _Rows.of(settings, data)
    with clock.paused():
        thread_pools(type(settings.algo.estimator(rows.matrix)).__module__)
        search_clock = Clock()
        search = _search(settings, data, rows, on_trial)
        tune_seconds = search_clock.seconds if search else 0.0
    settings = settings.changed(search.chosen if search else {})

    predictor = rows.fit(settings)
    if rows.decoder:
        decoder = _with_decision(rows.decoder, settings, predictor, rows.training, data.val)
        predictor = _deciding(decoder, predictor)
        settings = settings.changed(decoder.settings)
    params = {
        name: value
        for name, value in settings.flat().items()
        if concerns_baselines(name) and value != AUTO and (value is not None or name.startswith("algo."))
    }
    if not search:
        del params["tune.trials"]
    return BaselineFit(predictor, params, clock.seconds, tune_seconds, search)


@dataclass(frozen=True)
class _Rows:
    """The training rows as one matrix, ready for any number of fits."""

    names: list[str]  # of the targets
    decoder: ClassDecoder | None  # None in regression
    inputs: Inputs
    training: Chunk
    validation: Source | None
    matrix: Matrix

    @classmethod
    def of(cls, settings: Settings, data: TrainingData) -> "_Rows":
        with use_threads(settings.threads):
            weighted, validation = with_class_weights(settings.class_weight, data.train, data.val)
            inputs, training = gather(
                weighted, data.task, trait(settings.algo, "raw_inputs"), data.image_shape is not None
            )
        X, y = training.X, training.y
        variance = sum(column[~np.isnan(column)].var() for column in X.T if not np.isnan(column).all())
        matrix = Matrix(data.classify, len(X), X.shape[1], inputs.categorical, float(variance))
        names = data.target_names or [f"y{target}" for target in range(y.shape[1])]
        has_value = ~missing_targets(y)
        for name, rows in zip(names, has_value.T, strict=True):
            if not rows.any():
                raise SlfnError(f"No training row has a value for the target {name}. Leave that target out.")
        decoder = None
        if data.classify:
            labels = [sorted_labels(column[rows]) for column, rows in zip(y.T, has_value.T, strict=True)]
            # Class weights shape the training, and do not change which class is the rarer.
            totals = (
                class_totals(training) if settings.class_weight is None else data.train.reduce(class_totals)
            )
            decoder = with_positive(ClassDecoder(names, labels), settings.positive, totals)
        return cls(names, decoder, inputs, training, validation, matrix)

    def fit(self, settings: Settings) -> Predictor:
        decoder = self.decoder
        fitted: list[Predict] = []
        for target in range(len(self.names)):
            fitter = TargetFitter(settings, self.matrix, _of_target(self.training, target))
            if decoder:
                fitted.append(fitter.classifier(decoder.labels[target], partial(self._held_out, target)))
            else:
                fitted.append(fitter.regressor())

        def answer(rows: object) -> Answer:
            X = self.inputs(rows)
            outputs = [predict(X) for predict in fitted]
            return _decided(decoder, outputs) if decoder else Answer(np.column_stack(outputs), [])

        if decoder is None:
            return Predictor(self.names, None, answer)
        return Predictor(self.names, decoder.labels, answer, decoder.positives)

    def _held_out(self, target: int) -> Chunk | None:
        if self.validation is None:
            return None
        rows = _calibration_rows(self.validation)
        return _of_target(replace(rows, X=self.inputs(rows.X)), target)


def _search(
    settings: Settings, data: TrainingData, rows: _Rows, on_trial: TrialObserver | None
) -> Search | None:
    space = _space(settings.algo, rows.matrix) if settings.tune.trials else {}
    if not space:
        return None
    if data.val is None:
        rows = _Rows.of(settings, data.with_validation(settings.seed))
    names = settings.metric, "log_loss" if data.classify else "rmse"  # the second breaks ties

    def score(candidate: Keys) -> Score:
        if rows.validation is None:
            raise SlfnError(NO_ROWS_FOR_TRIALS)
        tally, _ = evaluate(rows.fit(settings.changed(candidate)), rows.validation, names, settings.threads)
        return Score(*map(tally.value, names))

    return random_search(space, settings, score, on_trial)


def _space(baseline: object, matrix: Matrix) -> Keys:
    """Return the search space that a baseline declares, less the options that the user has changed."""
    declared = baseline.space(matrix) if hasattr(baseline, "space") else {}
    if not declared:
        return {}
    options, defaults = registry.options(baseline), registry.options(type(baseline)())
    changed = {name for name in defaults if repr(options[name]) != repr(defaults[name])}
    space = {name.removeprefix("algo."): values for name, values in declared.items()}
    return {f"algo.{name}": values for name, values in space.items() if name not in changed}


def _with_decision(
    decoder: ClassDecoder,
    settings: Settings,
    predictor: Predictor,
    training: Chunk,
    validation: Source | None,
) -> ClassDecoder:
    """Return the decoder with the threshold that was asked for, or with a decision that is tuned."""
    if settings.threshold != AUTO:
        require_two_classes(decoder)
        return replace(decoder, threshold=float(settings.threshold))
    if validation is None or not tunes_decision(settings, decoder):
        return decoder

    def encoded(rows: Chunk) -> Block:
        return Block(0, rows.X, decoder.encode(rows.y, np.dtype(np.float32)), rows.weights)

    rows = _calibration_rows(validation)
    probabilities = predictor.answer(rows.X).probabilities
    return with_tuned_decision(decoder, settings.metric, probabilities, encoded(rows), encoded(training))


def _deciding(decoder: ClassDecoder, predictor: Predictor) -> Predictor:
    if decoder.predicts_likeliest:
        return predictor
    return replace(predictor, answer=lambda X: _decided(decoder, predictor.answer(X).probabilities))


def _decided(decoder: ClassDecoder, probabilities: list[np.ndarray]) -> Answer:
    labels = map(np.take, decoder.labels, decoder.decide(probabilities))
    return Answer(np.stack(list(labels), axis=1, dtype=object), probabilities)


def _calibration_rows(validation: Source) -> Chunk:
    return join(list(islice(chunks(validation), _CALIBRATION_CHUNKS)))


def _of_target(rows: Chunk, target: int) -> Chunk:
    """Return the rows that have a value for one target, with only that target."""
    is_missing = missing_targets(rows.y)[:, target]
    rows = replace(rows, y=rows.y[:, [target]])
    return rows.take(np.flatnonzero(~is_missing)) if is_missing.any() else rows
