"""Scoring any method by its predictions, a chunk at a time."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from slfn.core import metrics
from slfn.core.clock import now
from slfn.core.rows.blocks import Chunk, LocalSource, Source
from slfn.core.rows.threads import use_threads
from slfn.data.matrices import dense
from slfn.data.target_arrays import missing_targets


class Answer(NamedTuple):
    predictions: np.ndarray  # rows × targets, as the user's labels or in the user's units
    probabilities: list[np.ndarray]  # for each target, rows × its labels; none for quantities


@dataclass(frozen=True)
class Predictor:
    """What a method has learnt, whatever the method."""

    names: list[str]  # of the targets
    labels: list[np.ndarray] | None  # for each target; None for quantities
    answer: Callable[[Any], Answer]
    positives: tuple[int, ...] = ()  # the position of each target's positive class


class Recorder(Protocol):
    def __call__(self, chunk: Chunk, answer: Answer, /) -> None: ...


def chunks(rows: Source) -> Iterator[Any]:
    """The items of a source on this machine, one at a time."""
    assert isinstance(rows, LocalSource)
    return (item for item in rows.results() if item is not None)


def join(parts: list[Chunk]) -> Chunk:
    """The rows of several chunks as one, with a dense matrix or a DataFrame."""
    import pandas as pd

    tables = hasattr(parts[0].X, "iloc")
    X = pd.concat([part.X for part in parts]) if tables else np.vstack([dense(part.X) for part in parts])
    weights = [part.weights for part in parts if part.weights is not None]
    return Chunk(0, X, np.vstack([part.y for part in parts]), np.concatenate(weights) if weights else None)


class Tallier:
    """Tallies answers against the truth. A label that the predictor does not know gets a code of its own."""

    def __init__(self, predictor: Predictor, names: Collection[str]) -> None:
        self._names, self._positives = names, predictor.positives
        self._codes = [
            {label: at for at, label in enumerate(each.tolist())} for each in predictor.labels or ()
        ]

    def _coded(self, y: np.ndarray) -> np.ndarray:
        coded, present = np.full(y.shape, metrics.MISSING_LABEL), ~missing_targets(y)
        for at, (column, codes) in enumerate(zip(y.T, self._codes, strict=True)):
            known = present[:, at]
            coded[known, at] = [codes.setdefault(label, len(codes)) for label in column[known].tolist()]
        return coded

    def __call__(self, chunk: Chunk, answer: Answer) -> metrics.Tally:
        if not self._codes:
            return metrics.tally_values(chunk.y, answer.predictions, chunk.weights, self._names)
        truth, predicted = self._coded(chunk.y), self._coded(answer.predictions)
        return metrics.tally_classes(
            truth, answer.probabilities, chunk.weights, self._names, predicted, self._positives
        )


def evaluate(
    predictor: Predictor,
    rows: Source,
    names: Collection[str],
    threads: int | str,
    recorders: Collection[Recorder] = (),
) -> tuple[metrics.Tally, float]:
    """A tally for the metrics in `names`, and the seconds that predicting took, reading and scoring aside."""

    def timed(chunk: Chunk) -> tuple[Chunk, Answer, float, float] | None:
        start = now()
        return (chunk, predictor.answer(chunk.X), start, now()) if len(chunk.y) else None

    tallier, total, seconds, busy_until = Tallier(predictor, names), None, 0.0, 0.0
    with use_threads(threads):
        for chunk, answer, start, end in chunks(rows.map(timed)):
            seconds += max(end - max(start, busy_until), 0)  # threads overlap
            busy_until = max(busy_until, end)
            total = tallier(chunk, answer) if total is None else total + tallier(chunk, answer)
            for record in recorders:
                record(chunk, answer)
    assert total is not None
    return total, seconds
