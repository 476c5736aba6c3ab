"""What a test score is to be judged by: a constant prediction's score, and the score's own uncertainty."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from slfn.core import metrics
from slfn.core.rows.blocks import Chunk
from slfn.core.rows.weights import given_weights
from slfn.data.matrices import dense
from slfn.data.target_arrays import as_values, missing_targets
from slfn.experiment.run.samples import Sample, answer_at
from slfn.fit.evaluation import Answer, Predictor, Tallier

_RESAMPLES = 200
_Z = 1.96  # for 95%
_UNBOUNDED = ("log_loss", "brier", "rmse", "mae", *metrics.DEVIANCES)


class Constant:
    """The best prediction that ignores the inputs: the training rows' mean, or their shares of the classes.

    `learn` is a recorder for the training rows, and `score` is one for the test rows. With the position of
    an `exposure` column, the constant is a rate, which that column multiplies.
    """

    def __init__(self, predictor: Predictor, names: Sequence[str], exposure: int | None) -> None:
        self._exposure = exposure
        self._labels, self._tallier = predictor.labels, Tallier(predictor, names)
        self._sums, self._weights = np.zeros((2, len(predictor.names)))
        self._class_weights = [Counter[object]() for _ in predictor.labels or ()]
        self.tally: metrics.Tally | None = None

    def learn(self, chunk: Chunk, _: Answer) -> None:
        weights = given_weights(chunk)[:, None] * ~missing_targets(chunk.y)
        self._weights += (weights * self._exposures(chunk)).sum(axis=0)
        if self._labels is None:
            self._sums += (weights * np.nan_to_num(as_values(chunk.y))).sum(axis=0)
        for totals, labels, label_weights in zip(self._class_weights, chunk.y.T, weights.T, strict=False):
            for label, weight in zip(labels.tolist(), label_weights.tolist(), strict=True):
                totals[label] += weight  # type: ignore[assignment]

    def score(self, chunk: Chunk, _: Answer) -> None:
        answer = answer_at(self.answer, np.zeros(len(chunk.y), int))
        if self._exposure is not None:
            answer = Answer(answer.predictions * self._exposures(chunk), [])
        tally = self._tallier(chunk, answer)
        self.tally = tally if self.tally is None else self.tally + tally

    def _exposures(self, chunk: Chunk) -> np.ndarray | float:
        if self._exposure is None:
            return 1.0
        by_position = chunk.X.iloc if hasattr(chunk.X, "iloc") else chunk.X
        return dense(by_position[:, [self._exposure]])

    @property
    def answer(self) -> Answer:
        """The answer for one row."""
        if self._labels is None:
            return Answer((self._sums / self._weights)[None], [])
        shares, commonest = [], []
        for totals, labels in zip(self._class_weights, self._labels, strict=True):
            weights = np.array([totals[label] for label in labels.tolist()], float)
            shares.append(weights[None] / weights.sum())
            commonest.append(labels.tolist()[weights.argmax()])
        return Answer(np.array([commonest], object), shares)


def score_intervals(
    predictor: Predictor, sample: Sample, scores: dict[str, float], test_rows: int, seed: int
) -> dict[str, list[float]]:
    """Return a 95% interval around each metric's score, from a bootstrap of a sample of the test rows."""
    rows, answer = sample.rows, sample.answer
    assert rows is not None
    count, rng, tallier = len(rows.y), np.random.default_rng(seed), Tallier(predictor, list(scores))
    resamples = (rng.integers(count, size=count) for _ in range(_RESAMPLES))
    tallies = (tallier(rows.take(drawn), answer_at(answer, drawn)) for drawn in resamples)
    values = np.array([[tally.value(name) for name in scores] for tally in tallies])
    intervals = {}
    for (name, score), resampled in zip(scores.items(), values.T, strict=True):
        defined = resampled[np.isfinite(resampled)]
        variance = defined.var() * count / test_rows if len(defined) > _RESAMPLES / 2 else 0.0
        is_share = predictor.labels is not None and name not in _UNBOUNDED
        if is_share and name == "error":
            intervals[name] = _wilson(score, score * (1 - score) / variance if variance else test_rows)
        elif variance:
            lowest, highest = -np.inf if name == "r2" else 0, 1 if is_share or name == "r2" else np.inf
            intervals[name] = np.clip(
                score + _Z * np.sqrt(variance) * np.array([-1, 1]), lowest, highest
            ).tolist()
    return intervals


def _wilson(share: float, rows: float) -> list[float]:
    """Return Wilson's interval for a share, which keeps its width where no row, or every row, is wrong."""
    middle = (share + _Z**2 / (2 * rows)) / (1 + _Z**2 / rows)
    margin = _Z * np.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2)) / (1 + _Z**2 / rows)
    return [max(0.0, float(middle - margin)), min(1.0, float(middle + margin))]
