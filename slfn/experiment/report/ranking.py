"""Ranking methods across data sets (Demšar, 2006; Benavoli, Corani and Mangili, 2016)."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from slfn.experiment.report import significance
from slfn.experiment.report.data_sets import DataSet

MAX_TESTED = 12  # methods, from the best rank down, whose pairs are tested and drawn


def _by_data_set(data_sets: list[DataSet], column: str) -> pd.DataFrame:
    """Gather a column of each data set's `methods` into a table of data sets × methods."""
    columns = {data_set.name: data_set.methods.set_index("method")[column] for data_set in data_sets}
    return pd.DataFrame(columns).T


@dataclass
class Ranking:
    """The methods' mean ranks over the data sets, and the tests of their differences."""

    data_sets: list[DataSet]  # those on which every ranked method has a score
    costs: pd.DataFrame  # those data sets × the ranked methods, the best mean rank first
    seconds: pd.DataFrame  # likewise
    all_costs: pd.DataFrame  # all data sets × all methods, with NaN for a missing score
    has_units: pd.Series  # by data set: whether its metric depends on the units of its target

    @classmethod
    def of(cls, data_sets: list[DataSet]) -> "Ranking | None":
        """Rank the methods that have a score on most data sets, on the data sets that have them all."""
        all_costs = _by_data_set(data_sets, "cost")
        costs = all_costs.dropna(how="all")
        costs = costs.loc[:, costs.notna().mean() > 0.5].dropna()
        if min(costs.shape) < 2:
            return None
        mean_ranks = costs.rank(axis=1).mean()
        costs = costs[mean_ranks.sort_values(kind="stable").index]
        return cls(
            data_sets=[data_set for data_set in data_sets if data_set.name in costs.index],
            costs=costs,
            seconds=_by_data_set(data_sets, "seconds_mean").loc[costs.index, costs.columns],
            all_costs=all_costs,
            has_units=pd.Series({data_set.name: data_set.metric.has_units for data_set in data_sets}),
        )

    @property
    def leader(self) -> str:
        return self.costs.columns[0]

    @property
    def left_out(self) -> list[str]:
        """The data sets and the methods that missing scores keep out of the ranks."""
        data_sets = self.all_costs.index.difference(self.costs.index)
        methods = self.all_costs.columns.difference(self.costs.columns)
        return [*data_sets, *methods]

    @property
    def n_pairs(self) -> int:
        return math.comb(self.costs.shape[1], 2)

    @property
    def data_sets_needed(self) -> int:
        return significance.data_sets_needed(self.n_pairs)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self.costs.rank(axis=1)

    @cached_property
    def friedman(self) -> tuple[float, float]:
        """Friedman's statistic and its p-value."""
        return significance.friedman(self.ranks.to_numpy())

    def _leads(self, a: str, b: str) -> np.ndarray:
        """Return by how much A is better than B on each data set where both have a score.

        No third method has any part in this, as Benavoli et al. ask.
        """
        pair = self.all_costs[[a, b]].dropna()
        # Wilcoxon ranks differences across data sets, so a target in dollars must not outweigh one in metres.
        magnitudes = pair.abs().mean(axis=1).replace(0, 1)
        scales = magnitudes.where(self.has_units[pair.index], 1)
        return ((pair[b] - pair[a]) / scales).to_numpy()

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """For each pair, A's `wins`, `ties` and `losses` against B, and Wilcoxon's `p` and `p_holm`."""
        rows = []
        for a, b in combinations(self.costs.columns[:MAX_TESTED], 2):
            leads = self._leads(a, b)
            record = {"wins": (leads > 0).sum(), "ties": (leads == 0).sum(), "losses": (leads < 0).sum()}
            rows.append({"a": a, "b": b, **record, "p": significance.wilcoxon(leads)})
        pairs = pd.DataFrame(rows)
        return pairs.assign(p_holm=significance.holm(pairs["p"].to_numpy(), self.n_pairs))

    @cached_property
    def methods(self) -> pd.DataFrame:
        """A row for each method. Its `wins`, `ties`, `losses` and `p_holm` are against the leader."""
        others = self.costs.columns[1:]
        extra_costs = self.all_costs[others].sub(self.all_costs[self.leader], axis=0)
        leader_pairs = self.pairs[self.pairs["a"] == self.leader].set_index("b")
        rows = pd.DataFrame({"mean_rank": self.ranks.mean()}).assign(
            firsts=(self.costs.rank(axis=1, method="min") == 1).sum(),
            wins=(extra_costs < 0).sum(),
            ties=(extra_costs == 0).sum(),
            losses=(extra_costs > 0).sum(),
            p_holm=leader_pairs["p_holm"],
            seconds=np.exp(np.log(self.seconds.where(self.seconds > 0)).mean()),
        )
        is_behind = (rows["p_holm"] < significance.ALPHA) & (rows["losses"] > rows["wins"])
        return rows.assign(beaten=is_behind & self.methods_differ).rename_axis("method")

    @property
    def methods_differ(self) -> bool:
        """Whether Friedman's test finds a difference, without which no pair counts. Two need no such test."""
        _, p = self.friedman
        return self.n_pairs == 1 or p < significance.ALPHA

    @property
    def unbeaten(self) -> list[str]:
        """The tested methods that the leader is not ahead of beyond noise."""
        tested = self.methods[1:MAX_TESTED]
        return list(tested.index[~tested["beaten"]])

    @property
    def leader_wins_everywhere(self) -> bool:
        """Whether the leader wins on every data set, which needs no test across them."""
        return all(data_set.winner == self.leader for data_set in self.data_sets)

    @property
    def winner(self) -> str | None:
        return self.leader if self.leader_wins_everywhere or not self.unbeaten else None
