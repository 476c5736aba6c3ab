"""A bounded sample of the test rows, gathered while they are scored, and cutting answers to match."""

from dataclasses import replace

import numpy as np

from slfn.core.rows.blocks import Chunk
from slfn.fit.evaluation import Answer, join


def answer_at(answer: Answer, rows: np.ndarray) -> Answer:
    """Return the answer for some of its rows."""
    return Answer(answer.predictions[rows], [P[rows] for P in answer.probabilities])


def joined_answers(answers: list[Answer]) -> Answer:
    per_target = zip(*(answer.probabilities for answer in answers), strict=True)
    return Answer(np.vstack([answer.predictions for answer in answers]), list(map(np.vstack, per_target)))


def without_inputs(chunk: Chunk) -> Chunk:
    return replace(chunk, X=np.empty((len(chunk.y), 0)))


class Sample:
    """A recorder that keeps about `count` evenly spaced rows of `total`, with their answers."""

    def __init__(self, count: int, total: int, keeps_inputs: bool) -> None:
        self._share, self._keeps_inputs, self._seen = count / total, keeps_inputs, 0
        self._chunks: list[Chunk] = []
        self._answers: list[Answer] = []

    def __call__(self, chunk: Chunk, answer: Answer) -> None:
        due = (np.arange(self._seen, self._seen + len(chunk.y) + 1) * self._share).astype(int)
        self._seen += len(chunk.y)
        if len(kept := np.flatnonzero(np.diff(due))):
            self._chunks.append((chunk if self._keeps_inputs else without_inputs(chunk)).take(kept))
            self._answers.append(answer_at(answer, kept))

    @property
    def rows(self) -> Chunk | None:
        return join(self._chunks) if self._chunks else None

    @property
    def answer(self) -> Answer:
        return joined_answers(self._answers)
