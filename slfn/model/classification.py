"""The decoder of a classifier: from labels to the network's targets, and from its outputs to labels."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from slfn.core import metrics
from slfn.core.lazy import Lazy
from slfn.data.target_arrays import missing_targets
from slfn.errors import SlfnError, quoted
from slfn.operations import Dense, Operation, Softmax
from slfn.store import Store, require

_MOST_LISTED_LABELS = 200


@dataclass(frozen=True, eq=False)
class ClassDecoder:
    """Each target's labels own consecutive outputs, coded +1 for the row's label and −1 for the others.

    `positives` has the position of each target's positive class, and is empty for the second throughout.
    With a `threshold`, that class is predicted where its probability is at least that. `decision_weights`
    multiply the probabilities before the largest is chosen.
    """

    task: ClassVar[str] = "classification"

    names: list[str]  # of the targets
    labels: list[np.ndarray]  # of each target
    inverse_temperature: Lazy[float] = Lazy(1.0)  # noqa: RUF009  A descriptor.
    threshold: float | None = None
    positives: tuple[int, ...] = ()
    decision_weights: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        """Pickle the inverse temperature itself, never the held-out rows that it comes from."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def class_bounds(self) -> tuple[int, ...]:
        """Each target's outputs lie between two of these."""
        return (0, *np.cumsum([len(labels) for labels in self.labels]).tolist())

    def split(self, Y: np.ndarray) -> list[np.ndarray]:
        """Cut rows × outputs into each target's rows × labels."""
        return [Y[:, start:stop] for start, stop in pairwise(self.class_bounds)]

    @property
    def outputs(self) -> int:
        return self.class_bounds[-1]

    @property
    def is_binary(self) -> bool:
        """Whether there is one target, with two classes."""
        return self.class_bounds == (0, 2)

    @property
    def positive(self) -> int:
        """The position of the first target's positive class."""
        return self.positives[0] if self.positives else 1

    @cached_property
    def predicts_likeliest(self) -> bool:
        return self.threshold is None and self.decision_weights is None

    @property
    def settings(self) -> dict[str, object]:
        """The values of `positive` and `threshold` that are in force."""
        positive = {"positive": self.labels[0].tolist()[self.positive]} if self.is_binary else {}
        return positive | ({} if self.threshold is None else {"threshold": self.threshold})

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Code labels as ±1, and a missing one as NaN. An unknown label is −1 throughout: always an error."""
        T = np.full((len(y), self.outputs), -1, dtype)
        missing = missing_targets(y)
        has_missing = missing.any()
        row_starts = np.arange(0, T.size, self.outputs)
        for start, column, is_missing, labels in zip(
            self.class_bounds, y.T, missing.T, self.labels, strict=False
        ):
            column = np.where(is_missing, labels[:1], column) if has_missing else column
            index = labels[:-1].searchsorted(column)
            T.put((row_starts + index + start)[labels.take(index) == column], 1)
            if has_missing:
                T[is_missing, start : start + len(labels)] = np.nan
        return T

    @cached_property
    def encoded_labels(self) -> dict[object, np.ndarray]:
        """Each label's row of coded targets, if there is one target with few labels."""
        is_listed = len(self.labels) == 1 and self.outputs <= _MOST_LISTED_LABELS
        labels = self.labels[0].tolist() if is_listed else []
        return dict(zip(labels, 2 * np.eye(len(labels)) - 1, strict=True))

    def true_positions(self, T: np.ndarray) -> np.ndarray:
        """Turn coded targets into rows × targets of label positions, for `metrics.tally_classes`."""
        columns = []
        for coded in self.split(T):
            position = coded.argmax(axis=1)
            largest = coded[np.arange(len(coded)), position]
            unknown_or_missing = np.where(largest < 0, coded.shape[1], metrics.MISSING_LABEL)
            columns.append(np.where(largest > 0, position, unknown_or_missing))
        return np.column_stack(columns)

    def point_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Return rows × targets, for metrics. A classifier's predictions are that already."""
        return predictions

    def probabilities(self, Y: np.ndarray) -> list[np.ndarray]:
        """Return each target's rows × labels of probabilities."""
        return [
            softmax(self.inverse_temperature * scores, axis=1) for scores in self.split(Y.astype(np.float64))
        ]

    def positions(self, Y: np.ndarray) -> list[np.ndarray]:
        """For each target, return the positions of the labels to predict from these outputs."""
        if self.predicts_likeliest:
            return [scores.argmax(axis=1) for scores in self.split(Y)]
        return self.decide(self.probabilities(Y))

    def decide(self, probabilities: list[np.ndarray]) -> list[np.ndarray]:
        """For each target, return the positions of the labels to predict from these probabilities."""
        if self.threshold is not None:
            is_positive = probabilities[0][:, self.positive] >= self.threshold
            return [np.where(is_positive, self.positive, 1 - self.positive)]
        if self.decision_weights is not None:
            probabilities = self.split(np.hstack(probabilities) * self.decision_weights)
        return [shares.argmax(axis=1) for shares in probabilities]

    def decode(self, Y: np.ndarray) -> np.ndarray:
        """Return rows × targets of predicted labels."""
        if len(self.labels) == 1 and self.predicts_likeliest:  # a shortcut that a single row's latency feels
            return self.labels[0][Y.argmax(axis=1), None]
        columns = [
            labels[positions] for labels, positions in zip(self.labels, self.positions(Y), strict=True)
        ]
        has_mixed_types = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if has_mixed_types else None)

    def tally(
        self, Y: np.ndarray, T: np.ndarray, weights: np.ndarray | None, names: Collection[str]
    ) -> metrics.Tally:
        """Count what these metrics need, from outputs and coded targets."""
        needs_probabilities = any(name in metrics.NEED_PROBABILITIES for name in names)
        scores = self.probabilities(Y) if needs_probabilities else self.split(Y)
        return metrics.tally_classes(self.true_positions(T), scores, weights, names, positives=self.positives)

    def export(self, U: np.ndarray, link: str) -> list[Operation]:
        """Return the operations from the hidden outputs to the probabilities, given the output layer."""
        U = U * self.inverse_temperature
        return [Dense("output", U[:-1], U[-1]), Softmax(self.class_bounds)]

    def write(self, store: Store) -> None:
        store.header["sharpness"] = self.inverse_temperature
        store.header["threshold"] = self.threshold
        store.header["positives"] = list(self.positives)
        store.header["labels"] = [
            _listed(labels) if labels.dtype.hasobject else None for labels in self.labels
        ]
        store.put(decision_weights=self.decision_weights)
        for target, labels in enumerate(self.labels):
            store.put(**{f"labels_{target}": None if labels.dtype.hasobject else labels})

    @classmethod
    def read(cls, store: Store, names: list[str]) -> "ClassDecoder":
        header = store.header
        per_target = [
            store.array(f"labels_{target}", None) if listed is None else np.array(listed, dtype=object)
            for target, listed in enumerate(header["labels"])
        ]
        require(len(per_target) == len(names), "its labels do not match its targets")
        require(all(labels.ndim == 1 and labels.size for labels in per_target), "its labels are not lists")
        positives = tuple(header["positives"])
        require(len(positives) in (0, len(names)), "its positive classes do not match its targets")
        require(all(type(at) is int and at in (0, 1) for at in positives), "its positive class is not valid")
        weights = None
        if "decision_weights" in store:
            weights = store.floats("decision_weights", sum(labels.size for labels in per_target))
            require((weights > 0).all(), "its decision weights are not positive")
        threshold = header["threshold"]
        decoder = cls(names, per_target, float(header["sharpness"]), threshold, positives, weights)
        require(0 < decoder.inverse_temperature < np.inf, "its sharpness is not a positive number")
        require(threshold is None or (decoder.is_binary and 0 < threshold < 1), "its threshold is not valid")
        return decoder


def _listed(labels: np.ndarray) -> list[object]:
    """Return labels for JSON that NumPy could store only by pickling them."""
    for label in labels:
        if not isinstance(label, str | int | float | np.integer | np.floating | np.bool_):
            raise SlfnError(
                f"A model file cannot hold the label {quoted(label)}, a {type(label).__name__}. "
                "Use numbers, booleans or strings as labels."
            )
    return labels.tolist()
