"""Permutation importances: how much worse the test rows score when one of the user's columns is shuffled."""

from typing import Any

import numpy as np

from slfn.core import metrics
from slfn.core.rows.blocks import Chunk
from slfn.core.rows.threads import ordered_map, use_threads
from slfn.fit.evaluation import Answer, Predictor, Tallier, join

MAX_COLUMNS = 400
MAX_ROWS = 2000
PREDICTED_ROWS = 40_000  # over all the shuffles, which bounds the cost
MAX_SHUFFLES = 5
_ROWS_AT_ONCE = 4096


class Sample:
    """Collects evenly spaced test rows, as many as the bound allows for the number of columns."""

    def __init__(self, test_rows: int) -> None:
        self._rows, self._seen = test_rows, 0
        self._parts: list[Chunk] = []

    def __call__(self, chunk: Chunk, _answer: Answer) -> None:
        if (columns := chunk.X.shape[1]) <= MAX_COLUMNS:
            share = min(MAX_ROWS, PREDICTED_ROWS // columns) / self._rows
            due = (np.arange(self._seen, self._seen + len(chunk.y) + 1) * share).astype(int)
            self._seen += len(chunk.y)
            if len(kept := np.flatnonzero(np.diff(due))):
                self._parts.append(chunk.take(kept))

    def joined(self) -> Chunk | None:
        return join(self._parts) if self._parts else None


def _shuffled(X: Any, shuffles: list[tuple[int, np.ndarray]]) -> Any:
    """One copy of the rows for each shuffle, with that column in that order."""
    rows = np.tile(np.arange(len(X)), (len(shuffles), 1))
    copies = X.iloc[rows.ravel()].copy() if hasattr(X, "iloc") else X[rows.ravel()]
    for column in {column for column, _ in shuffles}:
        order = np.concatenate([each if at == column else rows[0] for at, each in shuffles])
        if hasattr(X, "iloc"):
            copies.isetitem(column, X.iloc[order, column].array)
        else:
            copies[:, column] = X[order, column]
    return copies


def metric_for(predictor: Predictor, sample: Chunk, chosen: str) -> str:
    """The job's metric, if the sample defines it. The error rate misses rare classes, so it gives way."""
    classifies = predictor.labels is not None
    if chosen in metrics.applicable(classifies) and chosen != "error":
        tally = Tallier(predictor, [chosen])(sample, predictor.answer(sample.X))
        if np.isfinite(tally.value(chosen)):
            return chosen
    return "log_loss" if classifies else "rmse"


def importances(
    predictor: Predictor, sample: Chunk, metric: str, seed: int, threads: int | str
) -> dict[str, float]:
    """By column, the largest first. A file's columns that are no input come empty, and are left out."""
    X, rows, rng = sample.X, len(sample.y), np.random.default_rng(seed)
    table = hasattr(X, "iloc")
    columns = np.flatnonzero(X.notna().any()) if table else np.arange(X.shape[1])
    repeats = int(np.clip(PREDICTED_ROWS // (rows * max(len(columns), 1)), 1, MAX_SHUFFLES))
    shuffles = [(int(column), rng.permutation(rows)) for column in columns for _ in range(repeats)]
    step, tallier = max(1, _ROWS_AT_ONCE // rows), Tallier(predictor, [metric])
    batches = (shuffles[first : first + step] for first in range(0, len(shuffles), step))

    def errors(answer: Answer) -> list[float]:
        cuts = [slice(first, first + rows) for first in range(0, len(answer.predictions), rows)]
        each = (Answer(answer.predictions[cut], [P[cut] for P in answer.probabilities]) for cut in cuts)
        return [metrics.cost(metric, tallier(sample, one).value(metric)) for one in each]

    with use_threads(threads):
        (unshuffled,) = errors(predictor.answer(X))
        answers = ordered_map(lambda batch: predictor.answer(_shuffled(X, batch)), batches)
        rises = np.reshape(
            [error - unshuffled for answer in answers for error in errors(answer)], (-1, repeats)
        )
    names = [str(X.columns[column]) if table else f"x{column}" for column in columns]
    return dict(sorted(zip(names, rises.mean(axis=1).tolist(), strict=True), key=lambda item: -item[1]))
