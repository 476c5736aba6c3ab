"""Scoring a network or a baseline by its predictions, a chunk at a time."""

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
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder


class Answer(NamedTuple):
    """A method's predictions and probabilities for some rows."""

    predictions: np.ndarray  # rows × targets, as the user's labels or in the user's units
    probabilities: list[np.ndarray]  # for each target, rows × its labels; empty in regression
    quantiles: dict[str, np.ndarray] | None = None  # by level, if there are several


@dataclass(frozen=True)
class Predictor:
    """A fitted network or baseline, as far as scoring needs it."""

    names: list[str]  # of the targets
    labels: list[np.ndarray] | None  # for each target; None in regression
    answer: Callable[[Any], Answer]
    positives: tuple[int, ...] = ()  # the position of each target's positive class
    tweedie_power: float = metrics.TWEEDIE_POWER


def predictor_of(model: Model) -> Predictor:
    """Describe a network's model. Of several quantiles, the one nearest to the median is its prediction."""
    decoder = model.decoder

    def answer(X: object) -> Answer:
        answered = model.answer(X, threads=1)  # the chunks are what runs in parallel
        predictions, quantiles = answered.predictions, None
        if isinstance(decoder, RegressionDecoder) and decoder.has_several_levels:
            quantiles = dict(zip(decoder.output_names, predictions.T, strict=True))
        return Answer(decoder.point_predictions(predictions), answered.probabilities, quantiles)

    return Predictor(decoder.names, decoder.labels, answer, decoder.positives)


class Recorder(Protocol):
    """Something that is shown each scored chunk with its predictions, such as a file's writer."""

    def __call__(self, chunk: Chunk, answer: Answer, /) -> None: ...


def chunks(rows: Source) -> Iterator[Any]:
    """Yield the items of a source on this machine, one at a time."""
    assert isinstance(rows, LocalSource)
    return (item for item in rows.results() if item is not None)


def join(pieces: list[Chunk]) -> Chunk:
    """Join several chunks into one, whose X is a dense matrix or a DataFrame."""
    import pandas as pd

    inputs = [chunk.X for chunk in pieces]
    X = pd.concat(inputs) if hasattr(inputs[0], "iloc") else np.vstack([dense(matrix) for matrix in inputs])
    y = np.vstack([chunk.y for chunk in pieces])
    weights = [chunk.weights for chunk in pieces if chunk.weights is not None]
    return Chunk(0, X, y, np.concatenate(weights) if weights else None)


class Tallier:
    """Adds up what the metrics need. A label that the predictor does not know gets a new code."""

    def __init__(self, predictor: Predictor, names: Collection[str]) -> None:
        self._names = names
        self._positives = predictor.positives
        self._power = predictor.tweedie_power
        self._codes = [
            {label: code for code, label in enumerate(labels.tolist())} for labels in predictor.labels or ()
        ]

    def _coded(self, y: np.ndarray) -> np.ndarray:
        coded = np.full(y.shape, metrics.MISSING_LABEL)
        present = ~missing_targets(y)
        for target, (column, codes) in enumerate(zip(y.T, self._codes, strict=True)):
            known = present[:, target]
            coded[known, target] = [codes.setdefault(label, len(codes)) for label in column[known].tolist()]
        return coded

    def __call__(self, chunk: Chunk, answer: Answer) -> metrics.Tally:
        if not self._codes:
            return metrics.tally_values(chunk.y, answer.predictions, chunk.weights, self._names, self._power)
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
    """Return the tally for the metrics in `names`, and the seconds spent on predicting alone."""

    def timed(chunk: Chunk) -> tuple[Chunk, Answer, float, float] | None:
        start = now()
        return (chunk, predictor.answer(chunk.X), start, now()) if len(chunk.y) else None

    tallier = Tallier(predictor, names)
    total = None
    seconds = busy_until = 0.0
    with use_threads(threads):
        for chunk, answer, start, end in chunks(rows.map(timed)):
            seconds += max(end - max(start, busy_until), 0)  # threads overlap
            busy_until = max(busy_until, end)
            total = tallier(chunk, answer) if total is None else total + tallier(chunk, answer)
            for record in recorders:
                record(chunk, answer)
    assert total is not None
    return total, seconds
