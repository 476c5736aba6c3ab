"""Shapley values as named columns, for a file of predictions and for a served request."""

import numpy as np

from slfn.explanation.explanation import encoded_rows, feature_names
from slfn.explanation.shapley import Explainer
from slfn.model.answer import Answer
from slfn.model.model import Model


class ContributionTable:
    """For each output, the base value and then each column's contribution."""

    def __init__(self, model: Model) -> None:
        self._explainer = Explainer(model)

    @property
    def header(self) -> list[str]:
        outputs, columns = self._explainer.scale.names, feature_names(self._explainer.model)
        header = []
        for suffix in [f"_{output}" for output in outputs] if len(outputs) > 1 else [""]:
            header += [f"base_value{suffix}", *(f"contribution{suffix}_{column}" for column in columns)]
        return header

    def columns(self, answer: Answer) -> list[np.ndarray]:
        explainer = self._explainer
        values = explainer.values(encoded_rows(answer), answer.threads)
        columns = []
        for base_value, contributions in zip(explainer.base_values, values.T, strict=True):
            columns += [np.full(len(values), base_value), *contributions]
        return columns
