"""The metrics that rank rows by probability, AUC and average precision, in flat memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

MAX_RANKED = 2**22  # probabilities that are ranked exactly; more are counted in bins
_MAX_BINS = 2**18
_EPS = float(np.finfo(np.float64).eps)

ScoredRows = tuple[np.ndarray, np.ndarray, np.ndarray]  # true classes, probabilities and row weights


@dataclass(frozen=True)
class Ranking:
    """Blocks of scored rows or, once those are too many, their histogram. Rankings add up."""

    blocks: tuple[ScoredRows, ...]
    histogram: np.ndarray | None = None  # classes × bins × (other rows, the class's rows)

    def __add__(self, other: "Ranking") -> "Ranking":
        blocks = self.blocks + other.blocks
        histograms = [ranking.histogram for ranking in (self, other) if ranking.histogram is not None]
        if sum(P.size for _, P, _ in blocks) > MAX_RANKED // (4 if histograms else 1):
            histograms.append(_histogram(blocks))
            blocks = ()
        return Ranking(blocks, sum(histograms[1:], histograms[0]) if histograms else None)

    def by_class(self, metric: Callable[[np.ndarray], float]) -> list[float]:
        """Return a metric, `area_under_roc` or `average_precision`, for each class against the rest."""
        if self.histogram is not None:
            return [metric(weights) for weights in self.histogram + _histogram(self.blocks)]
        if not self.blocks:
            return []
        truth, P, weights = map(np.concatenate, zip(*self.blocks, strict=True))
        values = []
        for label, probabilities in enumerate(P.T):
            ranks = np.unique(probabilities, return_inverse=True)[1]
            values.append(metric(_weights_by_rank(ranks, truth == label, weights, len(P))))
        return values


def _weights_by_rank(ranks: np.ndarray, positive: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return the weight of the negative and of the positive rows at each rank, size × 2."""
    return np.bincount(2 * ranks + positive, weights, 2 * size).reshape(size, 2)


def _histogram(blocks: Sequence[ScoredRows]) -> np.ndarray:
    """Count the rows in bins of the log-odds, which are finest around even odds."""
    if not blocks:
        return np.zeros(1)
    truth, P, weights = map(np.concatenate, zip(*blocks, strict=True))
    bins = min(_MAX_BINS, MAX_RANKED // P.shape[1])
    histograms = []
    for label, column in enumerate(P.T):
        log_odds = np.log(column + 1e-300, dtype=np.float64) - np.log(1 - column + _EPS, dtype=np.float64)
        ranks = ((1 + log_odds / (4 + np.abs(log_odds))) * (bins / 2)).astype(np.intp)
        histograms.append(_weights_by_rank(ranks, truth == label, weights, bins))
    return np.stack(histograms)


def area_under_roc(weights_by_rank: np.ndarray) -> float:
    """Return the chance that a positive row outranks a negative one, with a tie as half."""
    negative, positive = weights_by_rank.T
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else math.nan


def average_precision(weights_by_rank: np.ndarray) -> float:
    """Return the precision among the rows that rank at least as high, averaged over the positive rows."""
    negative, positive = weights_by_rank[::-1].T
    scored = positive > 0
    precisions = positive.cumsum()[scored] / (negative + positive).cumsum()[scored]
    return float(positive[scored] @ precisions / positive.sum()) if scored.any() else math.nan
