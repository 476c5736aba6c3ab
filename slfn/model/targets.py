"""From the user's labels or values to the network's outputs, and back."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from slfn.core.lazy import Lazy
from slfn.errors import SlfnError
from slfn.model.store import Store, require

MAX_CLASSES = 10_000
_LISTED_CODES = 200
_FAR = 10  # standard deviations
_LARGEST_LOG = 700  # that a float64 can undo


def gaps_in(y: np.ndarray) -> np.ndarray:
    """Which cells of rows × targets are gaps. Only one of several targets may have any."""
    if y.shape[1] == 1 or y.dtype.kind not in "fO":
        return np.zeros(y.shape, bool)
    if y.dtype != object:
        return np.isnan(y)
    from pandas import isna

    return isna(y)


def sorted_labels(labels: np.ndarray) -> np.ndarray:
    try:
        found = np.array(sorted(set(labels.tolist())), object) if labels.dtype == object else _unique(labels)
    except TypeError as error:
        raise SlfnError("The labels mix text with numbers or gaps. Give them all one type.") from error
    if found.dtype.kind in "fO" and any(label is None or label != label for label in found.tolist()):
        raise SlfnError("The target y contains NaN or gaps. Drop those rows.")
    if len(found) > MAX_CLASSES:
        raise SlfnError(
            f"The target has over {MAX_CLASSES:,} classes. If it holds quantities, make the task regression."
        )
    return found


def _unique(values: np.ndarray) -> np.ndarray:
    """`np.unique` hashes, which takes several times as long as sorting a few kinds of number."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def united(a: list[np.ndarray], b: list[np.ndarray]) -> list[np.ndarray]:
    if [(own.dtype, own.tolist()) for own in a] == [(own.dtype, own.tolist()) for own in b]:
        return a
    if len(a) != len(b) or any(
        len({isinstance(own[0], str) for own in pair if len(own)}) > 1 for pair in zip(a, b, strict=True)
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
    """Each target's labels own consecutive outputs, coded +1 for the row's label and −1 for the others.

    `positives` has the position of each target's positive class, and is empty for the second throughout.
    With a `threshold`, that class is predicted where its probability is at least that. `decision_weights`
    multiply the probabilities before the largest is chosen.
    """

    names: list[str]
    labels: list[np.ndarray]
    sharpness: Lazy[float] = Lazy(1.0)  # noqa: RUF009  A descriptor.
    threshold: float | None = None
    positives: tuple[int, ...] = ()
    decision_weights: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        """The sharpness itself, never the rows that it comes from."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def bounds(self) -> tuple[int, ...]:
        return (0, *np.cumsum([len(labels) for labels in self.labels]).tolist())

    def split(self, Y: np.ndarray) -> list[np.ndarray]:
        return [Y[:, start:stop] for start, stop in pairwise(self.bounds)]

    @property
    def outputs(self) -> int:
        return self.bounds[-1]

    @property
    def is_binary(self) -> bool:
        return self.bounds == (0, 2)

    @property
    def positive(self) -> int:
        """The position of the first target's positive class."""
        return self.positives[0] if self.positives else 1

    @property
    def predicts_likeliest(self) -> bool:
        return self.threshold is None and self.decision_weights is None

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A gap is NaN. A label that training never saw is −1 throughout, so it always counts as an error."""
        T, gaps = np.full((len(y), self.outputs), -1, dtype), gaps_in(y)
        firsts, has_gaps = np.arange(0, T.size, self.outputs), gaps.any()
        for start, column, gap, labels in zip(self.bounds, y.T, gaps.T, self.labels, strict=False):
            column = np.where(gap, labels[:1], column) if has_gaps else column
            index = labels[:-1].searchsorted(column)
            T.put((firsts + index + start)[labels.take(index) == column], 1)
            if has_gaps:
                T[gap, start : start + len(labels)] = np.nan
        return T

    @cached_property
    def codes(self) -> dict[object, np.ndarray]:
        """Each label's row of T, if there is one target with few labels."""
        labels = self.labels[0] if len(self.labels) == 1 and self.outputs <= _LISTED_CODES else np.zeros(0)
        return dict(zip(labels.tolist(), 2 * np.eye(len(labels)) - 1, strict=True))

    def positions(self, Y: np.ndarray) -> list[np.ndarray]:
        """For each target, where the predicted labels stand among its own."""
        if self.predicts_likeliest:
            return [part.argmax(axis=1) for part in self.split(Y)]
        return self.decide(self.probabilities(Y))

    def decide(self, probabilities: list[np.ndarray]) -> list[np.ndarray]:
        """For each target, the positions of the labels to predict from these probabilities."""
        if self.threshold is not None:
            reached = probabilities[0][:, self.positive] >= self.threshold
            return [np.where(reached, self.positive, 1 - self.positive)]
        if self.decision_weights is not None:
            probabilities = self.split(np.hstack(probabilities) * self.decision_weights)
        return [part.argmax(axis=1) for part in probabilities]

    def decode(self, Y: np.ndarray) -> np.ndarray:
        if len(self.labels) == 1 and self.predicts_likeliest:  # the usual case, which one row feels
            return self.labels[0][Y.argmax(axis=1), None]
        columns = [labels[at] for labels, at in zip(self.labels, self.positions(Y), strict=True)]
        mixed = len({column.dtype.kind for column in columns}) > 1
        return np.stack(columns, axis=1, dtype=object if mixed else None)

    def probabilities(self, Y: np.ndarray) -> list[np.ndarray]:
        return [np.exp(log_softmax(self.sharpness * part)) for part in self.split(Y.astype(np.float64))]

    def write(self, store: Store) -> None:
        store.header |= {"task": "classification", "targets": list(self.names)}
        store.header |= {"sharpness": self.sharpness, "threshold": self.threshold}
        store.header["positives"] = list(self.positives)
        store.put(decision_weights=self.decision_weights)
        store.header["labels"] = [_listed(own) if own.dtype.hasobject else None for own in self.labels]
        store.put(**{f"labels_{i}": own for i, own in enumerate(self.labels) if not own.dtype.hasobject})

    @classmethod
    def read(cls, store: Store) -> "Classes":
        names, threshold = _names(store), store.header["threshold"]
        labels = [
            store.array(f"labels_{i}", None) if listed is None else np.array(listed, dtype=object)
            for i, listed in enumerate(store.header["labels"])
        ]
        positives = tuple(store.header.get("positives", ()))  # formats 1 and 2 mean the second class
        require(len(positives) in (0, len(names)), "its positive classes do not match its targets")
        require(all(type(at) is int and at in (0, 1) for at in positives), "its positive class is not valid")
        weights = None
        if "decision_weights" in store:
            weights = store.floats("decision_weights", sum(own.size for own in labels))
            require((weights > 0).all(), "its decision weights are not positive")
        found = cls(names, labels, float(store.header["sharpness"]), threshold, positives, weights)
        require(len(labels) == len(names), "its labels do not match its targets")
        require(all(own.ndim == 1 and own.size for own in labels), "its labels are not lists")
        require(0 < found.sharpness < np.inf, "its sharpness is not a positive number")
        require(threshold is None or (found.is_binary and 0 < threshold < 1), "its threshold is not valid")
        return found


@dataclass(frozen=True, eq=False)
class Values:
    """Each target, or its logarithm where `log`, is one standardised output. Decoding clips to low, high."""

    names: list[str]
    center: np.ndarray
    scale: np.ndarray
    log: np.ndarray = field(default_factory=lambda: np.array(False))
    low: np.ndarray = field(default_factory=lambda: np.array(-np.inf))
    high: np.ndarray = field(default_factory=lambda: np.array(np.inf))

    def __post_init__(self) -> None:
        for name in ("log", "low", "high"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.outputs).copy())

    @property
    def outputs(self) -> int:
        return len(self.names)

    @cached_property
    def has_logs(self) -> bool:
        return bool(self.log.any())

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A new row's target may have no logarithm, and then counts as one far below the others."""
        values = as_values(y)
        if self.has_logs:
            with np.errstate(all="ignore"):
                logs = np.where(values <= 0, self.center - _FAR * self.scale, np.log(values))
            values = np.where(self.log, logs, values)
        return np.ascontiguousarray((values - self.center) / self.scale, dtype)

    def decode(self, Y: np.ndarray) -> np.ndarray:
        values = Y * self.scale + self.center
        if self.has_logs:
            values = np.where(self.log, np.exp(np.minimum(values, _LARGEST_LOG)), values)
        return np.minimum(np.maximum(values, self.low), self.high)

    def write(self, store: Store) -> None:
        store.header |= {"task": "regression", "targets": list(self.names)}
        store.put(target_center=self.center, target_scale=self.scale)
        if self.has_logs or np.isfinite([self.low, self.high]).any():
            store.put(target_log=self.log, target_low=self.low, target_high=self.high)

    @classmethod
    def read(cls, store: Store) -> "Values":
        names = _names(store)
        scaling = (store.floats(name, len(names)) for name in ("target_center", "target_scale"))
        if "target_log" not in store:
            return cls(names, *scaling)
        low, high = (store.floats(name, len(names), infinite=True) for name in ("target_low", "target_high"))
        log = store.array("target_log", len(names))
        require(log.dtype == bool, f"target_log has type {log.dtype}")
        require(
            ((low <= high) & (low < np.inf) & (high > -np.inf)).all(), "its targets' bounds leave no room"
        )
        return replace(cls(names, *scaling), log=log, low=low, high=high)


def as_values(y: np.ndarray) -> np.ndarray:
    """A gap is NaN."""
    gaps = gaps_in(y)
    try:
        values = np.ascontiguousarray(np.where(gaps, np.nan, y) if gaps.any() else y, np.float64)
    except (TypeError, ValueError) as error:
        raise SlfnError(
            f"Regression needs numbers as targets ({error}). For labels, use classification."
        ) from error
    if not (np.isfinite(values) | gaps).all():
        raise SlfnError("The target y contains NaN or infinity. Drop those rows.")
    return values


def _names(store: Store) -> list[str]:
    names = list(store.header["targets"])
    require(names and all(isinstance(name, str) for name in names), "its target names are not text")
    return names


def _listed(labels: np.ndarray) -> list[object]:
    """Labels that NumPy could store only by pickling them."""
    for label in labels:
        if not isinstance(label, str | int | float | np.integer | np.floating | np.bool_):
            raise SlfnError(
                f"A model file cannot hold the label {label!r}, a {type(label).__name__}. "
                "Use numbers, booleans or strings as labels."
            )
    return labels.tolist()
