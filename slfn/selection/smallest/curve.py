"""The validation metric against the width, and the network that it picks."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from slfn.core.training import Scores
from slfn.errors import SlfnError
from slfn.training.assembly import assemble
from slfn.training.epochs import Trained


class Width(NamedTuple):
    """One point of the curve."""

    hidden: int
    bytes: int  # of the constants in a C export: in integers if it has bits, and otherwise in float32
    val_score: float  # by the metric
    bits: int | None

    def recorded(self) -> dict[str, float]:
        """Return it as `widths_` and a result list it."""
        return {name: value for name, value in self._asdict().items() if value is not None}


def scores_of(network: Trained) -> Scores:
    assert network.scores is not None  # the search always has validation rows
    return network.scores


@dataclass
class Curve:
    """The best network of each width. The narrowest that is `within` a share of the best is chosen."""

    within: float
    least_loss: float = math.inf
    _scores: dict[int, Scores] = field(default_factory=dict)
    _widths: dict[int, Width] = field(default_factory=dict)
    _candidates: dict[int, Trained] = field(default_factory=dict)

    def add(self, network: Trained, has_fewer_columns: bool = False) -> None:
        """Keep a network if it beats the one of its width or, with fewer columns, would still be chosen."""
        hidden, scores = network.hidden, scores_of(network)
        self.least_loss = min(self.least_loss, scores.loss)
        with_it = self._scores | {hidden: scores}
        is_better = hidden not in self._scores or scores < self._scores[hidden]
        if is_better or (
            has_fewer_columns and self.admits(network) and min(self._admitted(with_it)) == hidden
        ):
            self._scores = with_it
            self._widths[hidden] = Width(hidden, constant_bytes(network), scores.metric, network.problem.bits)
            self._candidates[hidden] = network
            self._release_losers()

    def _release_losers(self) -> None:
        """Free the rows of networks that fall short, or that a narrower one matches."""
        kept: list[int] = []
        for hidden in sorted(self._candidates.keys() & self._admitted(self._scores)):
            if not kept or self._scores[hidden].cost < self._scores[kept[-1]].cost:
                kept.append(hidden)
        self._candidates = {hidden: self._candidates[hidden] for hidden in kept}

    def _admitted(self, scores_by_width: dict[int, Scores]) -> list[int]:
        best = min(scores_by_width.values()).cost
        return [hidden for hidden, scores in scores_by_width.items() if self._is_within(scores.cost, best)]

    def _is_within(self, cost: float, best: float) -> bool:
        return cost == best or cost <= best + self.within * abs(best)

    def admits(self, network: Trained) -> bool:
        """Tell whether its metric is close enough to the best."""
        return self._is_within(scores_of(network).cost, min(self._scores.values()).cost)

    def is_near(self, network: Trained) -> bool:
        """Tell whether its metric or its loss is close enough. An error rate often misses by chance."""
        return self.admits(network) or self._is_within(scores_of(network).loss, self.least_loss)

    @property
    def chosen(self) -> Trained:
        return self._candidates[min(self._candidates)]

    @property
    def widths(self) -> list[Width]:
        return [self._widths[hidden] for hidden in sorted(self._widths)]


def constant_bytes(network: Trained) -> int:
    from slfn.export import exported_bytes  # it imports pandas, which arrays do without

    model = assemble(network)
    for precision in ("integer", "float32"):
        with suppress(SlfnError):  # as for a model without bits, or an activation that has no export
            return exported_bytes(model, precision)
    return 4 * (network.point.W.size + network.point.U.size)
