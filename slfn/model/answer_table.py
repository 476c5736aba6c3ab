"""A model's answers as named columns, for a file of predictions and for a served request."""

from dataclasses import dataclass

import numpy as np

from slfn.model.answer import Answer
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model


@dataclass(frozen=True)
class AnswerTable:
    """The predictions; then, if asked for, each class's probability or an interval's bounds."""

    model: Model
    probabilities: bool = False
    interval: float | None = None  # the share of rows that the bounds cover

    @property
    def header(self) -> list[str]:
        targets = self.model.decoder
        suffixes = [f"_{name}" for name in targets.names] if len(targets.names) > 1 else [""]
        header = [f"prediction{suffix}" for suffix in suffixes]
        if self.probabilities and isinstance(targets, ClassDecoder):
            pairs = zip(suffixes, targets.labels, strict=True)
            header += [f"probability{suffix}_{label}" for suffix, labels in pairs for label in labels]
        if self.interval is not None:
            header += [f"{bound}{suffix}" for bound in ("lower", "upper") for suffix in suffixes]
        return header

    def columns(self, answer: Answer) -> list[np.ndarray]:
        parts = [answer.predictions, *(answer.probabilities if self.probabilities else ())]
        parts += () if self.interval is None else answer.interval(self.interval)
        return [column for part in parts for column in part.T]
