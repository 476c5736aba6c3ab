"""The decoder of a regressor: from the user's units to the network's targets, and back."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from slfn.core import metrics
from slfn.data.target_arrays import as_values
from slfn.operations import Dense, Map, Operation, Sort, clip
from slfn.store import Store, require

_FAR_BELOW = 10  # standard deviations
_LARGEST_LOG = 700  # that a float64 can undo


@dataclass(frozen=True, eq=False)
class RegressionDecoder:
    """Each target, or its logarithm where `log`, is one standardised output. Predictions are clipped.

    With several quantile `levels` there is one target, and an output for each level.
    """

    task: ClassVar[str] = "regression"
    labels: ClassVar[None] = None
    class_bounds: ClassVar[tuple[int, ...]] = ()
    positives: ClassVar[tuple[int, ...]] = ()

    names: list[str]  # of the targets
    center: np.ndarray
    scale: np.ndarray
    log: np.ndarray = field(default_factory=lambda: np.array(False))
    low: np.ndarray = field(default_factory=lambda: np.array(-np.inf))
    high: np.ndarray = field(default_factory=lambda: np.array(np.inf))
    tweedie_power: float = metrics.TWEEDIE_POWER  # of the deviance that `tally` counts
    levels: tuple[float, ...] = ()  # rising, if the outputs are quantiles

    def __post_init__(self) -> None:
        for name in ("center", "scale", "log", "low", "high"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.outputs).copy())

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def output_names(self) -> list[str]:
        """What each column of the predictions is called: by its target, or by its quantile level."""
        return [f"{level:g}" for level in self.levels] if self.has_several_levels else self.names

    @property
    def has_several_levels(self) -> bool:
        return len(self.levels) > 1

    @cached_property
    def has_logs(self) -> bool:
        return bool(self.log.any())

    @property
    def settings(self) -> dict[str, object]:
        """The settings that calibration chose, of which a regressor has none."""
        return {}

    def encode(self, y: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Standardise targets. One that has no logarithm, in a new row, counts as far below the others."""
        values = as_values(y)
        if self.has_logs:
            with np.errstate(all="ignore"):
                logs = np.where(values <= 0, self.center - _FAR_BELOW * self.scale, np.log(values))
            values = np.where(self.log, logs, values)
        return np.ascontiguousarray((values - self.center) / self.scale, dtype)

    def decode(self, Y: np.ndarray) -> np.ndarray:
        """Return rows × outputs in the user's units, from outputs that have been through the link."""
        values = Y * self.scale + self.center
        if self.has_logs:
            values = np.where(self.log, np.exp(np.minimum(values, _LARGEST_LOG)), values)
        values = np.minimum(np.maximum(values, self.low), self.high)
        return np.sort(values, axis=1) if self.has_several_levels else values  # so that they never cross

    def point_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Return rows × targets, for metrics. Of several quantiles, that is the one nearest to the median."""
        if not self.has_several_levels:
            return predictions
        return predictions[:, [np.abs(np.subtract(self.levels, 0.5)).argmin()]]

    def probabilities(self, Y: np.ndarray) -> list[np.ndarray]:
        return []

    def tally(
        self, Y: np.ndarray, T: np.ndarray, weights: np.ndarray | None, names: Collection[str]
    ) -> metrics.Tally:
        """Count what these metrics need, from outputs after the link and coded targets."""
        truth, predicted = (self.point_predictions(self.decode(coded)) for coded in (T, Y))
        return metrics.tally_values(truth, predicted, weights, names, self.tweedie_power)

    def export(self, U: np.ndarray, link: str) -> list[Operation]:
        """Return the operations from the hidden outputs to the predictions, given the output layer."""
        operations: list[Operation]
        if link == "exp":
            to_units = Map.of("the link", "exp(z) * scale + center", scale=self.scale, center=self.center)
            operations = [Dense("output", U[:-1], U[-1]), to_units]
        else:
            operations = [Dense("output", U[:-1] * self.scale, U[-1] * self.scale + self.center)]
        if self.has_logs:
            is_log = self.log.astype(float)
            operations.append(Map.of("from a log scale", "exp(z) if is_log else z", is_log=is_log))
        operations += clip("the targets' range", self.low, self.high)
        return [*operations, Sort(self.outputs)] if self.has_several_levels else operations

    def write(self, store: Store) -> None:
        store.put(target_center=self.center, target_scale=self.scale)
        if self.levels:
            store.put(target_levels=np.array(self.levels))
        if self.has_logs or np.isfinite([self.low, self.high]).any():
            store.put(target_log=self.log, target_low=self.low, target_high=self.high)

    @classmethod
    def read(cls, store: Store, names: list[str]) -> "RegressionDecoder":
        levels = tuple(store.floats("target_levels", None).tolist()) if "target_levels" in store else ()
        require(len(levels) < 2 or len(names) == 1, "it has several quantile levels and several targets")
        count = max(len(names), len(levels))
        center, scale = store.floats("target_center", count), store.floats("target_scale", count)
        decoder = cls(names, center, scale, levels=levels)
        if "target_log" not in store:
            return decoder
        log = store.array("target_log", count)
        require(log.dtype == bool, f"target_log has type {log.dtype}")
        low, high = store.bounds("target_low", "target_high", count)
        return replace(decoder, log=log, low=low, high=high)
