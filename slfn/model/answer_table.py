"""A model's answers as named columns, for a file of predictions and for a served request."""

from dataclasses import dataclass

import numpy as np

from slfn.model.answer import Answer
from slfn.model.classification import ClassDecoder
from slfn.model.model import Model


@dataclass(frozen=True)
class AnswerTable:
    """A table of the predictions and, if asked for, each class's probability or an interval's bounds."""

    model: Model
    probabilities: bool = False
    interval: float | None = None  # the share of rows that the bounds cover

    @property
    def header(self) -> list[str]:
        decoder = self.model.decoder
        names = decoder.names if isinstance(decoder, ClassDecoder) else decoder.output_names
        suffixes = [f"_{name}" for name in names] if len(names) > 1 else [""]
        header = [f"prediction{suffix}" for suffix in suffixes]
        if self.probabilities and isinstance(decoder, ClassDecoder):
            for suffix, labels in zip(suffixes, decoder.labels, strict=True):
                header += [f"probability{suffix}_{label}" for label in labels]
        if self.interval is not None:
            header += [f"{bound}{suffix}" for bound in ("lower", "upper") for suffix in suffixes]
        return header

    def columns(self, answer: Answer) -> list[np.ndarray]:
        """Return the columns that `header` names."""
        matrices = [answer.predictions]
        if self.probabilities:
            matrices += answer.probabilities
        if self.interval is not None:
            matrices += answer.interval(self.interval)
        return [column for matrix in matrices for column in matrix.T]
