"""Making a classifier's probabilities, and its threshold, agree with rows that it was not trained on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy import linalg

from slfn.core import metrics
from slfn.core.lazy import Lazy
from slfn.core.linalg import sums
from slfn.core.network import Network, outputs
from slfn.core.passes import weighted_design
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.weights import are_counts, given_weights
from slfn.fit.survey import Size
from slfn.model.targets import Classes, Values

_LIMITS = 1e-3, 1e3
# With this many rows per unit, a row's own pull on its output is too small to matter.
_PLENTY_OF_ROWS = 20
_CUTS_PER_CLASS = 40
_PRIOR_POWERS = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2)


@dataclass(frozen=True)
class HeldOut:
    """Outputs, through `Network.linked`, of networks that had not seen these rows. `targets` coded both."""

    rows: Block  # without their inputs
    targets: Classes | Values
    outputs: Lazy[np.ndarray] = Lazy()  # noqa: RUF009  A descriptor.

    @classmethod
    def of(
        cls, outputs: np.ndarray | Callable[[], np.ndarray], rows: Block, targets: Classes | Values
    ) -> "HeldOut":
        bare = Block(0, np.empty((len(rows.T), 0)), rows.T, rows.weights, numbers=rows.numbers)
        return cls(bare, targets, outputs)

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            batches.join([self.rows, other.rows]), self.targets, np.vstack([self.outputs, other.outputs])
        )

    def take(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(batches.take(self.rows, rows), self.targets, lambda: self.outputs[rows])


def is_optimistic(rows: float, units: int) -> bool:
    """Whether the training rows' own outputs would make the model too sure of itself."""
    return rows < _PLENTY_OF_ROWS * units


def left_out_outputs(
    H: np.ndarray, U: np.ndarray, rows: Block, total: sums.Sums, penalty: np.ndarray
) -> np.ndarray:
    """Each training row's outputs had it been left out of the solve, so that no row need be held back."""
    Y = outputs(H, U)
    gram, output_bias = sums.Gram(total.gram, total.eps), len(penalty) > H.shape[1]
    factor = sums.factorise(gram, np.maximum(penalty, _floor(gram, H.shape[1], output_bias)))
    if factor is None:
        return Y
    design = weighted_design(H, total.shift, np.ones(len(H)), output_bias)
    solved = linalg.solve_triangular(factor.astype(H.dtype), design.T, lower=True, check_finite=False)
    weights = given_weights(rows)
    leverage = (1 if are_counts(weights) else weights) * np.einsum("ij,ij->j", solved, solved)
    return rows.T + (Y - rows.T) / np.maximum(1 - leverage, 1e-6)[:, None]


def left_out(
    network: Network, rows: Block, targets: Classes | Values, total: sums.Sums, penalty: np.ndarray
) -> HeldOut:
    """`left_out_outputs` of a network, once they are needed."""
    return HeldOut.of(partial(_left_out_of, network, rows := _copied(rows), total, penalty), rows, targets)


def seen(network: Network, rows: Block, targets: Classes) -> HeldOut:
    """Training rows in place of held-out ones, where they are too many to mislead or none are left."""
    return HeldOut.of(partial(network.outputs, (rows := _copied(rows)).X), rows, targets)


def _copied(rows: Block) -> Block:
    """A view would keep its whole sample alive for as long as the model."""
    return batches.take(rows, np.arange(len(rows.T)))


def _left_out_of(network: Network, rows: Block, total: sums.Sums, penalty: np.ndarray) -> np.ndarray:
    return left_out_outputs(network.layer.forward(rows.X).H, network.U, rows, total, penalty)


def _floor(gram: sums.Gram, units: int, output_bias: bool) -> np.ndarray:
    return sums.penalties(sums.smallest_ridge(gram, units, output_bias), units, output_bias)


def sharpness(classes: Classes, Y: np.ndarray, rows: Block) -> float:
    """The factor s that gives softmax(s·Y) the least log-loss on these rows. It cannot change a label."""
    return _best_factor(classes, Y, np.zeros(Y.shape[1]), rows, _LIMITS)


def trust(classes: Classes, Y: np.ndarray, rows: Block) -> float:
    """The share s, at most 1, for which s·Y + (1 − s)·`log_shares` has the least log-loss on these rows."""
    shares = log_shares(classes, rows)
    return _best_factor(classes, Y - shares, shares, rows, (_LIMITS[0], 1.0))


def tempered(network: Network, share: float, towards: np.ndarray) -> Network:
    U = share * network.U
    U[-1] += (1 - share) * towards
    return replace(network, U=U)


def log_shares(classes: Classes, rows: Block) -> np.ndarray:
    """The outputs of the best constant, but for half a row more of each class."""
    weights = given_weights(rows)
    counts = weights @ (rows.T > 0) + weights.mean() / 2
    return np.log(np.hstack([own / own.sum() for own in classes.split(counts[None])]))[0]


def _best_factor(
    classes: Classes, Y: np.ndarray, offset: np.ndarray, rows: Block, limits: tuple[float, float]
) -> float:
    # In Fortran order, because NumPy is slow to reduce many short rows.
    Y, T = (np.asfortranarray(part, np.float64) for part in (Y, rows.T))
    # Platt's smoothing: rows that are all classified correctly must not send the factor to infinity.
    doubt = 1 / (Size.of(rows).repeats + 2)
    parts, wanted = [], 0.0
    for own, base, t in zip(*map(classes.split, (Y, offset[None], T)), strict=True):
        weighted = own * (given_weights(rows) * ~np.isnan(t[:, 0]))[:, None]
        wanted += (weighted * ((1 - doubt) * (t > 0) + doubt / t.shape[1])).sum()
        parts.append((own, base, weighted))

    @cache  # the root finder asks for the ends again
    def slope(log_factor: float) -> float:
        total = -wanted
        for own, base, weighted in parts:
            Z = np.exp(log_factor) * own + base
            odds = np.exp(Z - Z.max(axis=1, keepdims=True))
            total += ((odds * weighted).sum(axis=1) / odds.sum(axis=1)).sum()
        return total

    from scipy.optimize import brentq  # slow to import, and many fits need no calibration

    low, high = np.log(limits)
    if slope(high) <= 0 or slope(low) >= 0:
        return limits[int(slope(low) < 0)]
    return float(np.exp(brentq(slope, low, high, xtol=1e-10)))


def best_threshold(metric: str, P: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """The positive class's probability `P` from which to predict it; of those that do best, the nearest ½."""
    if is_positive.all() or not is_positive.any():
        return 0.5
    levels = np.linspace(0, 1, _CUTS_PER_CLASS)
    edges = np.unique([np.quantile(P[rows], levels) for rows in (is_positive, ~is_positive)])
    cuts = np.r_[0.5, (edges[1:] + edges[:-1]) / 2].clip(1e-12, 1 - 1e-12)
    truth, both = is_positive.astype(int)[:, None], np.column_stack([1 - P, P])

    def cost(cut: float) -> tuple[float, float]:
        predicted = (P[:, None] >= cut).astype(int)
        tally = metrics.tally_classes(truth, [both], weights, [metric], predicted)
        return metrics.cost(metric, tally.value(metric)), abs(cut - 0.5)

    return float(min(cuts, key=cost))


def best_decision_weights(
    classes: Classes,
    probabilities: list[np.ndarray],
    truth: np.ndarray,
    weights: np.ndarray,
    priors: np.ndarray,
) -> np.ndarray:
    """Weights 1 / priorᵖ for the probabilities, with the power p that gives the best balanced accuracy.

    p = 1 is best for exact probabilities, so it wins ties. `truth` is rows × targets of label positions.
    """
    metric = "balanced_accuracy"

    def cost(power: float) -> tuple[float, float]:
        predicted = np.column_stack(replace(classes, decision_weights=priors**-power).decide(probabilities))
        tally = metrics.tally_classes(truth, probabilities, weights, [metric], predicted)
        return metrics.cost(metric, tally.value(metric)), abs(power - 1)

    return priors ** -min(_PRIOR_POWERS, key=cost)
