"""Fitting a baseline: one estimator for each target, with the search that `tune.trials` gives any method."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from slfn import registry
from slfn.baselines.inputs import Inputs, gather
from slfn.baselines.targets import Predict, TargetFitter, thread_pools
from slfn.core import metrics
from slfn.core.baseline import Matrix, concerns_baselines
from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.facts import Keys
from slfn.core.parts import trait
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.threads import resolve_threads, use_threads
from slfn.data.config import CLASSIFICATION
from slfn.data.splits import count_rows
from slfn.errors import SlfnError
from slfn.fit.class_weights import weighed
from slfn.fit.description import TrainingData
from slfn.fit.evaluation import Answer, Predictor, chunks, evaluate, join
from slfn.fit.finishing import tunes_decision, with_tuned_decision
from slfn.fit.positive import ClassTotals, class_totals, positive_setting, require_two_classes, with_positive
from slfn.fit.preparation import validation_split
from slfn.fit.selection import Score, Search, TrialObserver, draw, select
from slfn.fit.settings import MEAN_LOSS, Settings
from slfn.model.targets import Classes, gaps_in, sorted_labels

_CALIBRATION_CHUNKS = 64


@dataclass(frozen=True)
class BaselineFit:
    predictor: Predictor
    params: Keys
    train_seconds: float
    tune_seconds: float
    search: Search | None


def _calibration_rows(val: Source) -> Chunk:
    return join(list(islice(chunks(val), _CALIBRATION_CHUNKS)))


def _of_target(rows: Chunk, at: int) -> Chunk:
    """The rows that have a value for one target, with only that target."""
    gaps, rows = gaps_in(rows.y)[:, at], replace(rows, y=rows.y[:, [at]])
    return rows.take(np.flatnonzero(~gaps)) if gaps.any() else rows


@dataclass(frozen=True)
class _Prepared:
    """The training rows as a matrix, ready for any number of fits."""

    names: list[str]
    inputs: Inputs
    train: Chunk
    val: Source | None
    matrix: Matrix
    class_totals: ClassTotals

    @classmethod
    def of(cls, settings: Settings, data: TrainingData) -> "_Prepared":
        with use_threads(settings.threads):
            rows, val = weighed(settings.class_weight, data.train, data.val)
            inputs, train = gather(rows, trait(settings.algo, "raw_inputs"), data.image_shape is not None)
        variance = sum(column[~np.isnan(column)].var() for column in train.X.T if not np.isnan(column).all())
        classify, (count, width) = data.task == CLASSIFICATION, train.X.shape
        matrix = Matrix(classify, count, width, inputs.categorical, float(variance))
        names = data.target_names or [f"y{at}" for at in range(train.y.shape[1])]
        totals = class_totals(train) if classify else ()
        if classify and settings.class_weight is not None:  # which does not change the rarer class
            totals = data.train.reduce(class_totals)
        return cls(names, inputs, train, val, matrix, totals)

    def _held_out(self, at: int) -> Chunk | None:
        if self.val is None:
            return None
        rows = _calibration_rows(self.val)
        return _of_target(replace(rows, X=self.inputs(rows.X)), at)

    def fit(self, settings: Settings) -> Predictor:
        labels: list[np.ndarray] = []
        fitted: list[Predict] = []
        for at, name in enumerate(self.names):
            fitter = TargetFitter(settings, self.matrix, _of_target(self.train, at))
            if not len(fitter.rows.y):
                raise SlfnError(f"No training row has a value for the target {name}. Leave that target out.")
            if self.matrix.classify:
                labels.append(sorted_labels(fitter.rows.y.ravel()))
                fitted.append(fitter.classifier(labels[-1], partial(self._held_out, at)))
            else:
                fitted.append(fitter.regressor())

        def answer(rows: object) -> Answer:
            X = self.inputs(rows)
            outputs = [predict(X) for predict in fitted]
            if not labels:
                return Answer(np.column_stack(outputs), [])
            chosen = [own[P.argmax(axis=1)] for own, P in zip(labels, outputs, strict=True)]
            return Answer(np.stack(chosen, axis=1, dtype=object), outputs)

        if not labels:
            return Predictor(self.names, None, answer)
        classes = with_positive(Classes(self.names, labels), settings.positive, self.class_totals)
        return Predictor(self.names, labels, answer, classes.positives)


def _space(baseline: object, matrix: Matrix) -> Keys:
    """What it declares, but for the options that the user has changed."""
    declared = baseline.space(matrix) if hasattr(baseline, "space") else {}
    space = {f"algo.{key.removeprefix('algo.')}": values for key, values in declared.items()}
    own, usual = registry.options(baseline), registry.options(type(baseline)()) if space else {}
    changed = {f"algo.{name}" for name in usual if repr(own[name]) != repr(usual[name])}
    return {key: values for key, values in space.items() if key not in changed}


def _search(
    settings: Settings, data: TrainingData, prepared: _Prepared, on_trial: TrialObserver | None
) -> Search | None:
    if not (space := _space(settings.algo, prepared.matrix) if settings.tune.trials else {}):
        return None
    classify = prepared.matrix.classify
    if data.val is None:
        train, val = validation_split(data.train, count_rows(data.train), settings.seed, classify)
        prepared = _Prepared.of(settings, replace(data, train=train, val=val))
    names = settings.metric, "log_loss" if classify else "rmse"  # the second breaks ties

    def score(keys: Keys) -> Score:
        if prepared.val is None:
            raise SlfnError("tune.trials needs validation rows, and too few rows spare none. Set it to 0.")
        tally, _ = evaluate(prepared.fit(settings.changed(keys)), prepared.val, names, settings.threads)
        return Score(*map(tally.value, names))

    candidates = draw(space, settings.tune.trials, settings.seed)
    return select("trials", candidates, score, settings.metric, on_trial)


def _decision(settings: Settings, predictor: Predictor, train: Chunk, val: Source | None) -> Classes:
    """The classes with their threshold or decision weights, by the same rules as a network's."""
    classes = Classes(predictor.names, predictor.labels or [], positives=predictor.positives)
    if settings.threshold != AUTO:
        require_two_classes(classes)
        return replace(classes, threshold=float(settings.threshold))
    if val is None or not tunes_decision(settings, classes):
        return classes

    def coded(rows: Chunk) -> Block:
        return Block(0, rows.X, classes.encode(rows.y, np.dtype(np.float32)), rows.weights)

    rows = _calibration_rows(val)
    probabilities = predictor.answer(rows.X).probabilities
    return with_tuned_decision(classes, settings.metric, probabilities, coded(rows), coded(train))


def _deciding(classes: Classes, predictor: Predictor) -> Predictor:
    def answer(X: object) -> Answer:
        probabilities = predictor.answer(X).probabilities
        chosen = map(np.take, classes.labels, classes.decide(probabilities))
        return Answer(np.stack(list(chosen), axis=1, dtype=object), probabilities)

    return predictor if classes.predicts_likeliest else replace(predictor, answer=answer)


def fit(settings: Settings, data: TrainingData, on_trial: TrialObserver | None = None) -> BaselineFit:
    """As for a network, the clock covers preparing the rows and the one fit, but no search or import."""
    classify = data.task == CLASSIFICATION
    metric = metrics.resolve(AUTO if settings.metric == MEAN_LOSS else settings.metric, classify)
    settings = replace(settings, metric=metric, threads=resolve_threads(settings.threads))
    settings.check_task(classify)
    clock = Clock()
    prepared = _Prepared.of(settings, data)
    with clock.paused():
        thread_pools(type(settings.algo.estimator(prepared.matrix)).__module__)
        searching = Clock()
        search = _search(settings, data, prepared, on_trial)
        tune_seconds = searching.seconds if search else 0.0
    settings = settings.changed(search.chosen) if search else settings
    predictor = prepared.fit(settings)
    if classify:
        classes = _decision(settings, predictor, prepared.train, data.val)
        predictor = _deciding(classes, predictor)
        settings = settings.changed({"threshold": classes.threshold or AUTO} | positive_setting(classes))
    flat = settings.flat().items()
    params = {key: value for key, value in flat if concerns_baselines(key) and value not in (AUTO, None)}
    if not search:
        del params["tune.trials"]
    return BaselineFit(predictor, params, clock.seconds, tune_seconds, search)
