"""From the user's labels or values to the network's outputs, and back."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from slfn.errors import SlfnError

MAX_CLASSES = 10_000


def sorted_labels(labels: np.ndarray) -> np.ndarray:
    try:
        found = (
            np.array(sorted(set(labels.tolist())), object) if labels.dtype == object else np.unique(labels)
        )
    except TypeError as error:
        raise SlfnError("The labels mix text with numbers or gaps. Give them all one type.") from error
    if found.dtype.kind in "fO" and any(label is None or label != label for label in found.tolist()):
        raise SlfnError("The target y contains NaN or gaps. Drop those rows.")
    if len(found) > MAX_CLASSES:
        raise SlfnError(
            f"The target has over {MAX_CLASSES:,} classes. If it holds quantities, make the task regression."
        )
    return found


def united(a: list[np.ndarray], b: list[np.ndarray]) -> list[np.ndarray]:
    if len(a) != len(b) or any(
        isinstance(x[0], str) != isinstance(y[0], str) for x, y in zip(a, b, strict=True)
    ):
        raise SlfnError(
            "These labels are not of the kind that the model was fitted on. Give them in the same form."
        )
    return [sorted_labels(np.concatenate(pair)) for pair in zip(a, b, strict=True)]


def log_softmax(Y: np.ndarray) -> np.ndarray:
    Y = Y - Y.max(axis=1, keepdims=True)
    return Y - np.log(np.exp(Y).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Classes:
    """Each target's labels own consecutive outputs, coded +1 for the row's label and −1 for the others."""

    names: list[str]
    labels: list[np.ndarray]
    sharpness: float = 1.0

    @cached_property
    def bounds(self) -> tuple[int, ...]:
        return (0, *np.cumsum([len(labels) for labels in self.labels]).tolist())

    def split(self, Y: np.ndarray) -> list[np.ndarray]:
        return [Y[:, start:stop] for start, stop in pairwise(self.bounds)]

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A label that training never saw is −1 throughout, so it always counts as an error."""
        T = np.full((len(y), self.bounds[-1]), -1, dtype)
        starts = np.arange(len(y)) * T.shape[1]
        for first, column, labels in zip(self.bounds[:-1], y.T, self.labels, strict=True):
            index = labels[:-1].searchsorted(column)
            T.ravel()[(starts + first + index)[labels.take(index) == column]] = 1
        return T

    def decode(self, Y: np.ndarray) -> np.ndarray:
        columns = [
            labels[part.argmax(axis=1)] for labels, part in zip(self.labels, self.split(Y), strict=True)
        ]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if mixed else None)

    def probabilities(self, Y: np.ndarray) -> list[np.ndarray]:
        return [np.exp(log_softmax(self.sharpness * part)) for part in self.split(Y.astype(np.float64))]

    def row_errors(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        rows = np.arange(len(Y))
        wrong = [t[rows, y.argmax(axis=1)] < 0 for y, t in zip(self.split(Y), self.split(T), strict=True)]
        return sum(wrong[1:], wrong[0].astype(np.float64)) / len(wrong)

    def row_losses(self, Y: np.ndarray, T: np.ndarray, link: str) -> np.ndarray:
        if link != "softmax":
            return ((Y - T) ** 2).sum(axis=1)
        return -(np.hstack([log_softmax(part) for part in self.split(Y)]) * (T > 0)).sum(axis=1)

    def error(self, mean_row_error: float) -> float:
        """The share misclassified."""
        return float(mean_row_error)


@dataclass(frozen=True, eq=False)
class Values:
    """Each target is one output, standardised."""

    names: list[str]
    center: np.ndarray
    scale: np.ndarray

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ascontiguousarray((as_values(y) - self.center) / self.scale, dtype)

    def decode(self, Y: np.ndarray) -> np.ndarray:
        return Y * self.scale + self.center

    def row_errors(self, Y: np.ndarray, T: np.ndarray) -> np.ndarray:
        return (((Y - T) * self.scale) ** 2).mean(axis=1)

    def row_losses(self, Y: np.ndarray, T: np.ndarray, link: str) -> np.ndarray:
        return ((Y - T) ** 2).sum(axis=1)

    def error(self, mean_row_error: float) -> float:
        """The root-mean-square error, in the user's units."""
        return float(np.sqrt(mean_row_error))


def as_values(y: np.ndarray) -> np.ndarray:
    try:
        values = np.ascontiguousarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise SlfnError(
            f"Regression needs numbers as targets ({error}). For labels, use classification."
        ) from error
    if not np.isfinite(values).all():
        raise SlfnError("The target y contains NaN or infinity. Drop those rows.")
    return values
