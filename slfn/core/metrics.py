"""The metrics, by scikit-learn's definitions. Each is read from a tally of rows, and tallies add up.

With two classes, `f1` and `average_precision` are those of the positive class. With more, they and `auc` are
means over the classes, each against the rest. Several targets give the mean of their figures.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from slfn.core.ranking import Ranking, area_under_roc, average_precision
from slfn.errors import SlfnError

FOR_CLASSES = ("error", "log_loss", "brier", "auc", "average_precision", "f1", "balanced_accuracy")
FOR_VALUES = ("error", "rmse", "mae", "r2")
# For regression too, but only on request: they are undefined for a prediction that is not positive.
DEVIANCES = ("poisson_deviance", "gamma_deviance", "tweedie_deviance")
NAMES = tuple(dict.fromkeys(FOR_CLASSES + FOR_VALUES + DEVIANCES))
NEED_PROBABILITIES = ("log_loss", "brier", "auc", "average_precision")
HIGHER_IS_BETTER = ("accuracy", "auc", "average_precision", "f1", "balanced_accuracy", "r2")

TWEEDIE_POWER = 1.5  # unless the loss has one
MISSING_LABEL = -1  # the code of a missing label
_EPS = float(np.finfo(np.float64).eps)


def tweedie_power(loss: object) -> float:
    """Return the power at which to measure the Tweedie deviance of a model with this loss."""
    return getattr(loss, "power", TWEEDIE_POWER)


def applicable(classification: bool) -> tuple[str, ...]:
    """Return the metrics that every model of a task has."""
    return FOR_CLASSES if classification else FOR_VALUES


def resolve(name: str, classification: bool) -> str:
    """Return the metric that the setting `metric` names for a task."""
    if name == "auto":
        return "error" if classification else "rmse"
    choices = FOR_CLASSES if classification else FOR_VALUES + DEVIANCES
    if name not in choices:
        raise SlfnError(
            f"metric={name} does not apply to {'classification' if classification else 'regression'}. "
            f"Choose from {', '.join(choices)}."
        )
    return name


def cost(name: str, value: float) -> float:
    """Turn a metric's value so that lower is better. An undefined one is the worst."""
    if math.isnan(value):
        return math.inf
    return -value if name in HIGHER_IS_BETTER else value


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
        """Return a metric for each target: NaN where it is undefined, as `auc` is for one class."""
        return [target.value(name) for target in self.targets]

    def value(self, name: str) -> float:
        """Return a metric's mean over the targets. In regression, `error` is the RMSE of all of them."""
        power = 2 if name == "error" and isinstance(self.targets[0], _Residuals) else 1
        return _mean([value**power for value in self.values(name)]) ** (1 / power)


def tally_values(
    truth: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray | None = None,
    names: Collection[str] = (),
    power: float = TWEEDIE_POWER,
) -> Tally:
    """Tally what the regression metrics need, and those of the `DEVIANCES` that are in `names`.

    Both arrays are rows × targets. A missing value in `truth` costs only that target its row.
    """
    powers = {name: p for name, p in zip(DEVIANCES, (1, 2, power), strict=True) if name in names}
    weights = np.ones(len(truth)) if weights is None else weights
    columns = zip(np.asarray(truth, np.float64).T, predicted.T, strict=True)
    return Tally(
        tuple(_Residuals.of(powers, *_kept(~np.isnan(y), y, guess, weights)) for y, guess in columns)
    )


def tally_classes(
    truth: np.ndarray,
    probabilities: Sequence[np.ndarray],
    weights: np.ndarray | None = None,
    names: Collection[str] = FOR_CLASSES,
    predicted: np.ndarray | None = None,
    positives: Sequence[int] = (),
) -> Tally:
    """Tally what the classification metrics in `names` need.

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
            _Counts.of(names, positive, *_kept(y != MISSING_LABEL, y, guess, P, weights))
            for y, guess, P, positive in columns
        )
    )


def _kept(rows: np.ndarray, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    return arrays if rows.all() else [array[rows] for array in arrays]


def _mean(values: Sequence[float]) -> float:
    """Return the mean of the values that are not NaN."""
    defined = [value for value in values if not math.isnan(value)]
    return _ratio(sum(defined), len(defined))


def _ratio(a: float, b: float) -> float:
    return float(a / b) if b else math.nan


@dataclass(frozen=True)
class _Residuals:
    """The weighted sums of one regression target."""

    weight: float
    mean: float
    spread: float  # the sum of squares about the mean
    squared: float
    absolute: float
    deviances: dict[str, float]

    @classmethod
    def of(
        cls, powers: dict[str, float], truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray
    ) -> "_Residuals":
        weight = float(weights.sum())
        residuals = truth - predicted
        mean = float(truth[0] + weights @ (truth - truth[0]) / weight) if weight else 0.0
        return cls(
            weight,
            mean,
            spread=float(weights @ (truth - mean) ** 2),
            squared=float(weights @ residuals**2),
            absolute=float(weights @ np.abs(residuals)),
            deviances={name: _deviance(truth, predicted, weights, power) for name, power in powers.items()},
        )

    def __add__(self, other: "_Residuals") -> "_Residuals":
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0.0
        difference = other.mean - self.mean
        return _Residuals(
            weight,
            mean=self.mean + difference * share,
            spread=self.spread + other.spread + difference**2 * self.weight * share,
            squared=self.squared + other.squared,
            absolute=self.absolute + other.absolute,
            deviances={name: total + other.deviances[name] for name, total in self.deviances.items()},
        )

    def value(self, name: str) -> float:
        if name == "r2" and self.weight:
            return 1 - self.squared / self.spread if self.spread else float(self.squared == 0)
        if name == "mae":
            return _ratio(self.absolute, self.weight)
        if name in DEVIANCES:
            return _ratio(self.deviances[name], self.weight)
        return math.sqrt(_ratio(self.squared, self.weight))


@np.errstate(all="ignore")  # a prediction that has overflowed scores worst
def _deviance(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, power: float) -> float:
    """Return the summed Tweedie deviance for a power from 1 to 2, or NaN for values outside its domain."""
    mean = predicted.astype(np.float64)
    if (mean <= 0).any() or (truth <= 0 if power == 2 else truth < 0).any():
        return math.nan
    if power == 1:
        halves = truth * np.log(np.where(truth > 0, truth / mean, 1)) - truth + mean
    elif power == 2:
        halves = np.log(mean / truth) + truth / mean - 1
    else:
        low, high = 1 - power, 2 - power
        halves = truth**high / (low * high) - truth * mean**low / low + mean**high / high
    return 2 * float(weights @ halves)


@dataclass(frozen=True)
class _Counts:
    """The weighted counts and sums of one classification target."""

    labels: int
    positive: int
    counts: np.ndarray  # for each label, the weight of the rows that have it, are predicted to, and both
    log_loss: float
    brier: float
    ranking: Ranking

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
        codes, scored = (truth - positive, P[:, positive, None]) if labels == 2 else (truth, P)
        blocks = ((codes, scored, weights),) if "auc" in names or "average_precision" in names else ()
        return cls(labels, positive, counts, log_loss, brier, Ranking(blocks))

    def __add__(self, other: "_Counts") -> "_Counts":
        short, long = sorted((self.counts, other.counts), key=np.size)
        counts = long.astype(np.float64)
        counts[:, : short.shape[1]] += short
        log_loss = self.log_loss + other.log_loss
        brier = self.brier + other.brier
        return _Counts(self.labels, self.positive, counts, log_loss, brier, self.ranking + other.ranking)

    def value(self, name: str) -> float:
        actual, predicted, right = self.counts
        weight = float(actual.sum())
        binary = len(actual) == 2
        match name:
            case "error":
                return _ratio((actual - right).sum(), weight)
            case "log_loss":
                return _ratio(self.log_loss, weight)
            case "brier":
                return _ratio(self.brier, 2 * weight if binary else weight)
            case "auc":
                return _mean(self.ranking.by_class(area_under_roc))
            case "average_precision":
                return _mean(self.ranking.by_class(average_precision))
            case "balanced_accuracy":
                return _mean(list(map(_ratio, right, actual)))
        f1 = list(map(_ratio, 2 * right, actual + predicted))
        return float(np.nan_to_num(f1[self.positive])) if binary and weight else _mean(f1)
