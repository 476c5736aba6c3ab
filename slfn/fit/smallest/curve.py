"""The validation metric against the width, and the network that it picks."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from slfn.core.training import Scores
from slfn.errors import SlfnError
from slfn.fit.run import Run


class Width(NamedTuple):
    hidden: int
    bytes: int  # of the constants in a float32 C export
    val_score: float  # by the metric


def width_of(run: Run) -> int:
    return run.kept.W.shape[1]


def scores_of(run: Run) -> Scores:
    assert run.loop.kept_scores is not None
    return run.loop.kept_scores


@dataclass
class Curve:
    """One network for each width. The narrowest that is `within` a share of the best is the chosen one."""

    within: float
    least_loss: float = math.inf
    _scores: dict[int, Scores] = field(default_factory=dict)
    _bytes: dict[int, int] = field(default_factory=dict)
    _contenders: dict[int, tuple[Run, str]] = field(default_factory=dict)  # and why each stopped

    def add(self, run: Run, reason: str, has_fewer_columns: bool = False) -> None:
        """It must beat another of its width; with fewer columns, it need only stay the chosen one."""
        hidden, scores = width_of(run), scores_of(run)
        self.least_loss = min(self.least_loss, scores.loss)
        with_it = self._scores | {hidden: scores}
        is_better = hidden not in self._scores or scores < self._scores[hidden]
        if is_better or (has_fewer_columns and self.admits(run) and min(self._admitted(with_it)) == hidden):
            self._scores, self._bytes[hidden] = with_it, _exported_bytes(run)
            self._contenders[hidden] = run, reason
            self._release()

    def _release(self) -> None:
        """A run holds rows. It can no longer be chosen if it falls short, or a narrower one does as well."""
        admitted, kept = self._admitted(self._scores), list[int]()
        for hidden in sorted(self._contenders.keys() & admitted):
            if not kept or self._scores[hidden].cost < self._scores[kept[-1]].cost:
                kept.append(hidden)
        self._contenders = {hidden: self._contenders[hidden] for hidden in kept}

    def _admitted(self, scores: dict[int, Scores]) -> list[int]:
        best = min(scores.values()).cost
        return [hidden for hidden, own in scores.items() if self._is_within(own.cost, best)]

    def _is_within(self, cost: float, best: float) -> bool:
        return cost == best or cost <= best + self.within * abs(best)

    def admits(self, run: Run) -> bool:
        return self._is_within(scores_of(run).cost, min(self._scores.values()).cost)

    def is_near(self, run: Run) -> bool:
        """By the metric or by the loss, since a count of mistakes often misses by chance."""
        return self.admits(run) or self._is_within(scores_of(run).loss, self.least_loss)

    @property
    def chosen(self) -> Run:
        return self._contenders[min(self._contenders)][0]

    @property
    def stop_reason(self) -> str:
        return self._contenders[min(self._contenders)][1]

    @property
    def widths(self) -> list[Width]:
        return [
            Width(hidden, self._bytes[hidden], own.metric) for hidden, own in sorted(self._scores.items())
        ]


def _exported_bytes(run: Run) -> int:
    from slfn.export import exported_bytes  # it imports pandas, which arrays do without

    try:
        return exported_bytes(run.model(None, hurried=True))
    except SlfnError:  # an activation that has no export
        return 4 * (run.kept.W.size + run.kept.U.size)
