"""Out-of-fold outputs: a network is trained for each fold, and predicts the rows that it did not see.

Model selection, calibration, thresholds and prediction intervals are all functions of these outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from slfn.calibration.held_out import HeldOut
from slfn.core.clock import Clock
from slfn.core.network import Network
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.threads import ordered_map
from slfn.training.epochs import Trained, train_epochs
from slfn.training.folds import Fold
from slfn.training.scoring import Scorer


@dataclass(frozen=True)
class OutOfFold:
    """Folds, and the network that each one trained."""

    folds: tuple[Fold, ...]
    networks: tuple[Network, ...]

    @classmethod
    def of(cls, folds: Sequence[Fold], results: Sequence[Trained]) -> "OutOfFold":
        trained = (replace(fold, trained=result) for fold, result in zip(folds, results, strict=True))
        return cls(tuple(trained), tuple(result.network for result in results))

    @cached_property
    def rows(self) -> Block:
        """Every fold's held-out rows."""
        return batches.join([fold.held_out for fold in self.folds])

    @cached_property
    def outputs(self) -> np.ndarray:
        """The outputs for `rows`, before the link and without their offsets."""
        pairs = zip(self.networks, self.folds, strict=True)
        return np.vstack([network.outputs(fold.held_out.X) for network, fold in pairs])

    @property
    def held_out(self) -> HeldOut:
        held_out = Scorer.of(self.folds[0].prepared).held_out(self.networks[0], self.outputs, self.rows)
        return held_out.in_periods([fold.held_out for fold in self.folds])


def cross_predict(
    folds: Sequence[Fold],
    last_epoch: int | None = None,
    on_epoch: Callable[[int, list[Trained]], None] | None = None,
) -> OutOfFold:
    """Train each fold's network, unless it is trained already. They take their epochs side by side.

    `on_epoch` is given the number of each epoch, and the results so far.
    """
    runs = [
        iter([fold.trained])
        if fold.trained
        else train_epochs(
            fold.prepared, Clock(), seed=fold.seed, last_epoch=last_epoch, tolerance=fold.tolerance
        )
        for fold in folds
    ]
    results = list(ordered_map(next, runs))
    for epoch in count():
        if on_epoch:
            on_epoch(epoch, results.copy())
        if all(result.stop_reason and len(result.history) <= epoch + 1 for result in results):
            break
        running = [position for position, result in enumerate(results) if not result.stop_reason]
        advanced = ordered_map(next, [runs[position] for position in running])
        for position, result in zip(running, advanced, strict=True):
            results[position] = result
    return OutOfFold.of(folds, results)
