"""What a single job measures beyond its metrics, for its report and the terminal's last lines."""

import math
from collections.abc import Sequence
from dataclasses import replace

from slfn.core import metrics
from slfn.core.rows.blocks import Chunk
from slfn.data.dataset import Dataset
from slfn.experiment.result import Diagnostics, Result
from slfn.experiment.run import effects, importances
from slfn.experiment.run.samples import Sample
from slfn.experiment.run.scores import Constant, score_intervals
from slfn.fit.evaluation import Predictor, Recorder
from slfn.preprocessing.columns import Columns
from slfn.settings.settings import Settings

_BOOTSTRAP_CELLS, _FEWEST_BOOTSTRAP_ROWS = 10_000, 500  # a cell is a row's probability or prediction
_MOST_EFFECTS = 6


class Inspection:
    """Watches the passes that score a job, and then fills in its result's importances and diagnostics."""

    def __init__(
        self, predictor: Predictor, dataset: Dataset, names: Sequence[str], settings: Settings
    ) -> None:
        self._predictor, self._dataset, self._names, self._settings = predictor, dataset, names, settings
        columns = dataset.test.first(_columns_of)
        self._exposure = (
            None if settings.exposure is None else columns.position("exposure", settings.exposure)
        )
        self._constant = Constant(predictor, names, self._exposure)

        outputs = sum(map(len, predictor.labels)) if predictor.labels else len(predictor.names)
        resampled = max(_FEWEST_BOOTSTRAP_ROWS, _BOOTSTRAP_CELLS // outputs)
        self._to_resample = Sample(resampled, dataset.test_rows, keeps_inputs=False)
        self._to_shuffle = Sample(importances.sample_size(len(columns)), dataset.test_rows, keeps_inputs=True)
        self.training_recorders: list[Recorder] = [self._constant.learn]
        self.test_recorders: list[Recorder] = [self._constant.score, self._to_resample, self._to_shuffle]

    def record(self, result: Result, is_log: bool) -> None:
        """`is_log` says whether the model multiplies its columns' effects, as it does under a log link."""
        result.diagnostics = self._scores(result)
        rows = self._to_shuffle.rows
        if rows is None:
            return
        settings, predictor = self._settings, self._predictor
        columns = importances.input_columns(rows.X)
        columns = {name: column for name, column in columns.items() if column != self._exposure}
        metric = importances.metric_for(predictor, rows, settings.metric, self._names)
        ranking = importances.importances(predictor, rows, columns, metric, settings.seed, settings.threads)
        result.importance_metric, result.importances = metric, ranking.rises
        result.diagnostics["importance_margins"] = ranking.margins
        if self._dataset.image_shape is None:  # one pixel's effect tells nobody anything
            leading = [name for name, rise in ranking.rises.items() if rise > 0][:_MOST_EFFECTS]
            by_name = {name: effects.effect(predictor, rows.X, columns[name], is_log) for name in leading}
            result.diagnostics["effects"] = {name: effect for name, effect in by_name.items() if effect}

    def _scores(self, result: Result) -> Diagnostics:
        """Describe the targets, the constant and the intervals."""
        predictor, constant = self._predictor, self._constant
        assert constant.tally is not None
        constant_scores = {name: constant.tally.value(name) for name in self._names}
        quoted = ("error", "auc", "r2", *metrics.DEVIANCES, result.params.get("metric"))
        scores = {
            name: result.metrics[f"test_{name}"]
            for name in self._names
            if name in quoted and f"test_{name}" in result.metrics
        }
        predictions = constant.answer.predictions[0].tolist()
        diagnostics = Diagnostics(
            targets=list(predictor.names),
            constant=predictions if predictor.labels is None else [str(label) for label in predictions],
            constant_scores={name: score for name, score in constant_scores.items() if math.isfinite(score)},
            intervals=score_intervals(
                predictor, self._to_resample, scores, self._dataset.test_rows, self._settings.seed
            ),
        )
        if predictor.labels and [len(labels) for labels in predictor.labels] == [2]:
            position = (predictor.positives or [1])[0]
            diagnostics["positive"] = str(predictor.labels[0].tolist()[position])
            diagnostics["positive_share"] = float(constant.answer.probabilities[0][0, position])
        return diagnostics


def _columns_of(chunk: Chunk) -> Columns:
    """Describe the user's columns well enough to find one that a setting names."""
    names = [str(name) for name in chunk.X.columns] if hasattr(chunk.X, "iloc") else None
    return replace(Columns.of_array(chunk.X.shape[1]), user_names=names)
