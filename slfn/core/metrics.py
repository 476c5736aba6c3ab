"""The metrics, by scikit-learn's definitions. Each is read from a tally of rows, and tallies add up.

With two classes, `f1` and `average_precision` are those of the positive class. With more, they and `auc` are
means over the classes, each against the rest. Several targets give the mean of their figures.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from slfn.errors import SlfnError

FOR_CLASSES = ("error", "log_loss", "brier", "auc", "average_precision", "f1", "balanced_accuracy")
FOR_VALUES = ("error", "rmse", "mae", "r2")
NAMES = tuple(dict.fromkeys(FOR_CLASSES + FOR_VALUES))
NEED_PROBABILITIES = ("log_loss", "brier", "auc", "average_precision")
HIGHER_IS_BETTER = ("accuracy", "auc", "average_precision", "f1", "balanced_accuracy", "r2")

GAP = -1  # the code of a row that has no label
MAX_RANKED = 2**22  # probabilities that `auc` ranks exactly; more are counted in bins, so memory stays flat
_MAX_BINS = 2**18
_EPS = float(np.finfo(np.float64).eps)


def applicable(classification: bool) -> tuple[str, ...]:
    return FOR_CLASSES if classification else FOR_VALUES


def resolve(name: str, classification: bool) -> str:
    """The metric that the key `metric` names for a task."""
    if name == "auto":
        return "error" if classification else "rmse"
    if name not in applicable(classification):
        raise SlfnError(
            f"metric={name} does not apply to {'classification' if classification else 'regression'}. "
            f"Choose from {', '.join(applicable(classification))}."
        )
    return name


def cost(name: str, value: float) -> float:
    """A figure turned so that lower is better. One that the rows leave undefined is the worst."""
    return math.inf if math.isnan(value) else -value if name in HIGHER_IS_BETTER else value


class _TargetTally(Protocol):
    def __add__(self, other: Self, /) -> Self: ...

    def value(self, name: str) -> float: ...


@dataclass(frozen=True)
class Tally:
    """What the metrics need to know of some rows. `a + b` is the tally of both sets of rows."""

    targets: tuple[_TargetTally, ...]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(tuple(a + b for a, b in zip(self.targets, other.targets, strict=True)))

    def values(self, name: str) -> list[float]:
        """For each target; NaN where its rows leave the metric undefined, as one class does `auc`."""
        return [target.value(name) for target in self.targets]

    def value(self, name: str) -> float:
        """The mean over the targets; the `error` of several quantities is the RMSE of all of them."""
        power = 2 if name == "error" and isinstance(self.targets[0], _Residuals) else 1
        return _mean([value**power for value in self.values(name)]) ** (1 / power)


def tally_values(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> Tally:
    """Both arrays are rows × targets. NaN in `truth` is a gap, which costs only that target its row."""
    weights = np.ones(len(truth)) if weights is None else weights
    columns = zip(np.asarray(truth, np.float64).T, predicted.T, strict=True)
    return Tally(tuple(_Residuals.of(*_kept(~np.isnan(y), y, guess, weights)) for y, guess in columns))


def tally_classes(
    truth: np.ndarray,
    probabilities: Sequence[np.ndarray],
    weights: np.ndarray | None = None,
    names: Collection[str] = FOR_CLASSES,
    predicted: np.ndarray | None = None,
    positives: Sequence[int] = (),
) -> Tally:
    """Tally what the metrics in `names` need.

    `probabilities` has rows × labels for each target; any scores do, unless one of `names` is in
    NEED_PROBABILITIES. `truth` and `predicted` are rows × targets of positions among those labels. A position
    past the last is a label that the model does not know. By default the likeliest label is predicted.
    `positives` has the position of each target's positive class, which is the second by default.
    """
    weights = np.ones(len(truth)) if weights is None else weights
    guesses = [P.argmax(axis=1) for P in probabilities] if predicted is None else predicted.T
    columns = zip(truth.T, guesses, probabilities, positives or [1] * len(probabilities), strict=True)
    return Tally(
        tuple(
            _Counts.of(names, positive, *_kept(y != GAP, y, guess, P, weights))
            for y, guess, P, positive in columns
        )
    )


def _kept(rows: np.ndarray, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    return arrays if rows.all() else [array[rows] for array in arrays]


def _mean(values: Sequence[float]) -> float:
    """Of those that are defined."""
    defined = [value for value in values if not math.isnan(value)]
    return _ratio(sum(defined), len(defined))


def _ratio(a: float, b: float) -> float:
    return float(a / b) if b else math.nan


@dataclass(frozen=True)
class _Residuals:
    weight: float
    mean: float
    spread: float  # the sum of squares about the mean
    squared: float
    absolute: float

    @classmethod
    def of(cls, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> "_Residuals":
        weight, residuals = float(weights.sum()), truth - predicted
        mean = float(truth[0] + weights @ (truth - truth[0]) / weight) if weight else 0.0
        sums = (weights @ each for each in ((truth - mean) ** 2, residuals**2, np.abs(residuals)))
        return cls(weight, mean, *map(float, sums))

    def __add__(self, other: "_Residuals") -> "_Residuals":
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        spread = self.spread + other.spread + step**2 * self.weight * share
        mean = self.mean + step * share
        return _Residuals(weight, mean, spread, self.squared + other.squared, self.absolute + other.absolute)

    def value(self, name: str) -> float:
        if name == "r2" and self.weight:
            return 1 - self.squared / self.spread if self.spread else float(self.squared == 0)
        if name == "mae":
            return _ratio(self.absolute, self.weight)
        return math.sqrt(_ratio(self.squared, self.weight))


@dataclass(frozen=True)
class _Counts:
    labels: int
    positive: int
    counts: np.ndarray  # for each label, the weight of the rows that have it, are given it, and both
    log_loss: float
    brier: float
    ranking: "_Ranking"

    @classmethod
    def of(
        cls,
        names: Collection[str],
        positive: int,
        truth: np.ndarray,
        guess: np.ndarray,
        P: np.ndarray,
        weights: np.ndarray,
    ) -> "_Counts":
        labels = P.shape[1]
        size = max(labels, truth.max(initial=0) + 1)
        pairs = ((truth, weights), (guess, weights), (truth, weights * (truth == guess)))
        counts = np.stack([np.bincount(codes, shares, size) for codes, shares in pairs])
        log_loss = brier = math.nan
        if "log_loss" in names or "brier" in names:
            right = P[np.arange(len(P)), np.minimum(truth, labels - 1)].astype(np.float64) * (truth < labels)
            log_loss = -float(weights @ np.log(right.clip(_EPS, 1 - _EPS)))
            brier = float(weights @ (np.einsum("ij,ij->i", P, P, dtype=np.float64) - 2 * right + 1))
        ranked = (truth - positive, P[:, positive, None]) if labels == 2 else (truth, P)
        blocks = ((*ranked, weights),) if "auc" in names or "average_precision" in names else ()
        return cls(labels, positive, counts, log_loss, brier, _Ranking(blocks))

    def __add__(self, other: "_Counts") -> "_Counts":
        short, long = sorted((self.counts, other.counts), key=np.size)
        counts = long.astype(np.float64)
        counts[:, : short.shape[1]] += short
        log_loss, brier = self.log_loss + other.log_loss, self.brier + other.brier
        return _Counts(self.labels, self.positive, counts, log_loss, brier, self.ranking + other.ranking)

    def value(self, name: str) -> float:
        actual, given, right = self.counts
        weight, binary = float(actual.sum()), len(actual) == 2
        match name:
            case "error":
                return _ratio((actual - right).sum(), weight)
            case "log_loss":
                return _ratio(self.log_loss, weight)
            case "brier":
                return _ratio(self.brier, 2 * weight if binary else weight)
            case "auc":
                return self.ranking.mean_of(_area)
            case "average_precision":
                return self.ranking.mean_of(_average_precision)
            case "balanced_accuracy":
                return _mean(list(map(_ratio, right, actual)))
        f1 = list(map(_ratio, 2 * right, actual + given))
        return float(np.nan_to_num(f1[self.positive])) if binary and weight else _mean(f1)


@dataclass(frozen=True)
class _Ranking:
    """Blocks of (truth, probabilities, weights), or once those are too many, their histogram."""

    blocks: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]
    histogram: np.ndarray | None = None  # labels × bins × (other rows, the label's rows)

    def __add__(self, other: "_Ranking") -> "_Ranking":
        blocks = self.blocks + other.blocks
        histograms = [each.histogram for each in (self, other) if each.histogram is not None]
        if sum(P.size for _, P, _ in blocks) > MAX_RANKED // (4 if histograms else 1):
            blocks, histograms = (), [*histograms, _histogram(blocks)]
        return _Ranking(blocks, sum(histograms[1:], histograms[0]) if histograms else None)

    def mean_of(self, figure: Callable[[np.ndarray], float]) -> float:
        """The mean over the classes of a figure that is read from the weights at each rank."""
        if self.histogram is not None:
            return _mean([figure(levels) for levels in self.histogram + _histogram(self.blocks)])
        if not self.blocks:
            return math.nan
        truth, P, weights = map(np.concatenate, zip(*self.blocks, strict=True))
        ranks = (np.unique(column, return_inverse=True)[1] for column in P.T)
        return _mean([figure(_levels(rank, truth == at, weights, len(P))) for at, rank in enumerate(ranks)])


def _levels(ranks: np.ndarray, positive: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(2 * ranks + positive, weights, 2 * size).reshape(size, 2)


def _histogram(blocks: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Bins of the log-odds, which are finest around even odds."""
    if not blocks:
        return np.zeros(1)
    truth, P, weights = map(np.concatenate, zip(*blocks, strict=True))
    bins, levels = min(_MAX_BINS, MAX_RANKED // P.shape[1]), []
    for at, column in enumerate(P.T):
        odds = np.log(column + 1e-300, dtype=np.float64) - np.log(1 - column + _EPS, dtype=np.float64)
        ranks = ((1 + odds / (4 + np.abs(odds))) * (bins / 2)).astype(np.intp)
        levels.append(_levels(ranks, truth == at, weights, bins))
    return np.stack(levels)


def _area(levels: np.ndarray) -> float:
    """The chance that a positive row outranks a negative one, with a tie as half."""
    negative, positive = levels.T
    return _ratio(positive @ (negative.cumsum() - negative / 2), positive.sum() * negative.sum())


def _average_precision(levels: np.ndarray) -> float:
    """The precision among the rows that rank at least as high, averaged over the positive rows."""
    negative, positive = levels[::-1].T
    hits, flagged = positive.cumsum(), (negative + positive).cumsum()
    scored = positive > 0
    return _ratio(positive[scored] @ (hits[scored] / flagged[scored]), positive.sum())
