"""How a network does on some rows: by the metric, the loss and the plain error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.core import metrics
from slfn.core.loss import AppliedLoss
from slfn.core.network import CodedNetwork, Network
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point
from slfn.core.rows.blocks import Source
from slfn.core.rows.weights import given_weights
from slfn.core.training import Scores
from slfn.fit import calibration
from slfn.fit.settings import MEAN_LOSS
from slfn.model.targets import Classes, Values

Totals = tuple[metrics.Tally, float, float]  # with the summed loss, and the weight


def network_at(problem: Problem, point: Point) -> Network:
    """A plugin that builds its own points need not know the loss's link."""
    link = problem.loss.link if point.link == "identity" else point.link
    layers = problem.activation, point.W.astype(problem.dtype), point.U.astype(problem.dtype), link
    return Network(*layers) if point.code is None else CodedNetwork(*layers, point.code)


def tally(
    targets: Classes | Values,
    Y: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray | None,
    names: tuple[str, ...],
) -> metrics.Tally:
    """Y and T are coded; Y has been through `Network.linked`."""
    if isinstance(targets, Values):
        return metrics.tally_values(targets.decode(T), targets.decode(Y), weights)
    truth = label_positions(targets, T)
    needs_probabilities = any(name in metrics.NEED_PROBABILITIES for name in names)
    scores = targets.probabilities(Y) if needs_probabilities else targets.split(Y)
    return metrics.tally_classes(truth, scores, weights, names, positives=targets.positives)


def label_positions(classes: Classes, T: np.ndarray) -> np.ndarray:
    """Rows × targets: the position of each coded label among its target's labels."""
    return np.column_stack([_positions(part) for part in classes.split(T)])


def _positions(T: np.ndarray) -> np.ndarray:
    positions = T.argmax(axis=1)
    code = T[np.arange(len(T)), positions]
    return np.where(code > 0, positions, np.where(code < 0, T.shape[1], metrics.GAP))


@dataclass(frozen=True)
class Scorer:
    targets: Classes | Values
    loss: AppliedLoss
    metric: str

    def on_rows(self, network: Network, blocks: Source, sample: Callable[[], Block]) -> Scores:
        """Probabilities that the metric needs and the link does not give are calibrated on `sample()`."""
        scorer = self
        if self.metric in metrics.NEED_PROBABILITIES and network.link != "softmax":
            scorer = self.calibrated(network.outputs(sample().X), sample())
        return scorer._scores(blocks.reduce(partial(scorer._of_block, network)), network.link)

    def on_outputs(self, network: Network, Y: np.ndarray, rows: Block) -> Scores:
        """Of outputs, before the link, that networks like this one gave."""
        return self._scores(self._totals(network, Y, rows), network.link)

    def calibrated(self, Y: np.ndarray, rows: Block) -> "Scorer":
        if isinstance(self.targets, Values):
            return self
        return replace(
            self, targets=replace(self.targets, sharpness=calibration.sharpness(self.targets, Y, rows))
        )

    def _of_block(self, network: Network, block: Block) -> Totals:
        return self._totals(network, network.outputs(block.X), block)

    @np.errstate(all="ignore")  # outputs that overflow score worst
    def _totals(self, network: Network, Y: np.ndarray, rows: Block) -> Totals:
        loss, weights = self.loss, given_weights(rows)
        if not loss.gaps and np.isnan(rows.T).any():
            loss = replace(loss, gaps=True)
        names = (self.metric,) if network.link == loss.link else (self.metric, "log_loss")
        counted = tally(self.targets, network.linked(Y), rows.T, weights, names)
        return counted, float(weights @ loss.value(Y, rows.T)), float(weights.sum())

    def _scores(self, totals: Totals, link: str) -> Scores:
        counted, summed, weight = totals
        # A point with a softmax of its own was not trained on the loss in force.
        loss = counted.value("log_loss") if link == "softmax" != self.loss.link else summed / weight
        figure = loss if self.metric == MEAN_LOSS else counted.value(self.metric)
        cost = metrics.cost(self.metric, figure)
        return Scores(cost, metrics.cost(MEAN_LOSS, loss), figure, counted.value("error"))
