"""Scoring a network on some rows: by the metric, the loss and the plain error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.calibration.temperature import with_temperature
from slfn.core import metrics
from slfn.core.loss import AppliedLoss
from slfn.core.network import Network
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Source
from slfn.core.rows.weights import given_weights
from slfn.core.training import Scores
from slfn.model.decoders import Decoder
from slfn.settings.settings import MEAN_LOSS
from slfn.training.preparation import Prepared
from slfn.training.problem import applied_loss

Totals = tuple[metrics.Tally, float, float]  # with the summed loss, and the rows' weight


@dataclass(frozen=True)
class Scorer:
    """Scores outputs in the user's units or labels. It holds no rows, so it can go to a worker."""

    decoder: Decoder
    loss: AppliedLoss
    metric: str

    @classmethod
    def of(cls, prepared: Prepared, metric: str | None = None) -> "Scorer":
        settings = prepared.settings
        return cls(prepared.decoder, applied_loss(settings, prepared.rows), metric or settings.metric)

    def on_rows(self, network: Network, blocks: Source, sample: Callable[[], Block]) -> Scores:
        """Score all the blocks. Probabilities that the link does not give are calibrated on `sample()`."""
        scorer = self
        if self.metric in metrics.NEED_PROBABILITIES and network.link != "softmax":
            rows = sample()
            scorer = self.calibrated(network.outputs(rows.X), rows)
        return scorer._scores(blocks.reduce(partial(scorer._totals_of_block, network)), network.link)

    def on_sample(self, network: Network, rows: Block) -> Scores:
        """Score one block by the plain error and the loss, whatever the metric."""
        return replace(self, metric="error").on_outputs(network, network.outputs(rows.X), rows)

    def on_outputs(self, network: Network, Y: np.ndarray, rows: Block) -> Scores:
        """Score outputs, before the link, that networks like this one gave for these rows."""
        return self._scores(self._totals(network, Y, rows), network.link)

    def calibrated(self, Y: np.ndarray, rows: Block) -> "Scorer":
        """Return the scorer whose probabilities have the temperature that suits these outputs."""
        whole, truth = self.loss.scored(Y, rows)
        return replace(self, decoder=with_temperature(self.decoder, whole, replace(rows, T=truth)))

    def held_out(self, network: Network, Y: np.ndarray, rows: Block) -> HeldOut:
        """Return a network's outputs on rows that it did not train on, with any offsets added."""
        whole, truth = self.loss.scored(Y, rows)
        return HeldOut.of(network.linked(whole), replace(rows, T=truth), self.decoder)

    def _totals_of_block(self, network: Network, block: Block) -> Totals:
        return self._totals(network, network.outputs(block.X), block)

    @np.errstate(all="ignore")  # outputs that overflow score worst
    def _totals(self, network: Network, Y: np.ndarray, rows: Block) -> Totals:
        loss, weights = self.loss, given_weights(rows)
        if not loss.has_missing_targets and np.isnan(rows.T).any():
            loss = replace(loss, has_missing_targets=True)
        names = (self.metric,) if network.link == loss.link else (self.metric, "log_loss")
        whole, truth = loss.scored(Y, rows)
        tally = self.decoder.tally(network.linked(whole), truth, weights, names)
        return tally, float(weights @ loss.value(loss.with_offsets(Y, rows), rows.T)), float(weights.sum())

    def _scores(self, totals: Totals, link: str) -> Scores:
        tally, summed_loss, weight = totals
        # A network with a softmax of its own was not trained on the loss in force.
        has_own_softmax = link == "softmax" and self.loss.link != "softmax"
        loss = tally.value("log_loss") if has_own_softmax else summed_loss / weight
        value = loss if self.metric == MEAN_LOSS else tally.value(self.metric)
        return Scores(
            metrics.cost(self.metric, value), metrics.cost(MEAN_LOSS, loss), value, tally.value("error")
        )
