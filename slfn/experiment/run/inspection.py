"""What a single job measures beyond its metrics, for its report and the terminal's last lines."""

import math
from collections.abc import Sequence

from slfn.data.dataset import Dataset
from slfn.experiment.result import Diagnostics, Effect, Result
from slfn.experiment.run import effects, importances
from slfn.experiment.run.samples import Sample
from slfn.experiment.run.scores import Constant, score_intervals
from slfn.fit.evaluation import Predictor, Recorder
from slfn.settings.settings import Settings

_BOOTSTRAP_CELLS, _FEWEST_BOOTSTRAP_ROWS = 10_000, 500  # a cell is a row's probability or prediction
_MOST_EFFECTS = 6


class Inspection:
    """Watches the passes that score a job, and then fills in its result's importances and diagnostics."""

    def __init__(self, predictor: Predictor, dataset: Dataset, names: Sequence[str]) -> None:
        self._predictor, self._dataset, self._names = predictor, dataset, names
        self._constant = Constant(predictor, names)
        outputs = sum(map(len, predictor.labels)) if predictor.labels else len(predictor.names)
        resampled = max(_FEWEST_BOOTSTRAP_ROWS, _BOOTSTRAP_CELLS // outputs)
        self._to_resample = Sample(resampled, dataset.test_rows, keeps_inputs=False)
        shuffled = importances.sample_size(dataset.test.first(lambda chunk: chunk.X.shape[1]))
        self._to_shuffle = Sample(shuffled, dataset.test_rows, keeps_inputs=True)
        self.training_recorders: list[Recorder] = [self._constant.learn]
        self.test_recorders: list[Recorder] = [self._constant.score, self._to_resample, self._to_shuffle]

    def record(self, result: Result, settings: Settings, is_log: bool) -> None:
        """`is_log` says whether the model multiplies its columns' effects, as it does under a log link."""
        predictor, constant = self._predictor, self._constant
        assert constant.tally is not None
        constant_scores = {name: constant.tally.value(name) for name in self._names}
        quoted = [name for name in ("error", "auc", "r2", result.params.get("metric")) if name in self._names]
        scores = {name: result.metrics[f"test_{name}"] for name in quoted if f"test_{name}" in result.metrics}
        result.diagnostics = Diagnostics(
            targets=list(predictor.names),
            constant=[
                value if predictor.labels is None else str(value) for value in constant.answer.predictions[0]
            ],
            constant_scores={name: score for name, score in constant_scores.items() if math.isfinite(score)},
            intervals=score_intervals(
                predictor, self._to_resample, scores, self._dataset.test_rows, settings.seed
            ),
        )
        if predictor.labels and len(predictor.labels) == 1 and len(predictor.labels[0]) == 2:
            position = (predictor.positives or [1])[0]
            result.diagnostics["positive"] = str(predictor.labels[0].tolist()[position])
            result.diagnostics["positive_share"] = float(constant.answer.probabilities[0][0, position])
        if rows := self._to_shuffle.rows:
            metric = result.importance_metric = importances.metric_for(predictor, rows, settings.metric)
            ranking = importances.importances(predictor, rows, metric, settings.seed, settings.threads)
            result.importances = ranking.rises
            result.diagnostics["importance_margins"] = ranking.margins
            if self._dataset.image_shape is None:  # one pixel's effect tells nobody anything
                result.diagnostics["effects"] = self._effects(rows.X, ranking.rises, is_log)

    def _effects(self, X: object, rises: dict[str, float], is_log: bool) -> dict[str, Effect]:
        columns = importances.input_columns(X)
        leading = [name for name, rise in rises.items() if rise > 0][:_MOST_EFFECTS]
        by_name = {name: effects.effect(self._predictor, X, columns[name], is_log) for name in leading}
        return {name: effect for name, effect in by_name.items() if effect}
