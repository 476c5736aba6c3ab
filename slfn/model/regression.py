"""The decoder of a regressor: from the user's units to the network's targets, and back."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from slfn.core import metrics
from slfn.data.target_arrays import as_values
from slfn.operations import Dense, Map, Operation, clip
from slfn.store import Store, require

_FAR = 10  # standard deviations
_LARGEST_LOG = 700  # that a float64 can undo


@dataclass(frozen=True, eq=False)
class RegressionDecoder:
    """Each target, or its logarithm where `log`, is one standardised output. Predictions are clipped."""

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

    def __post_init__(self) -> None:
        for name in ("log", "low", "high"):
            object.__setattr__(self, name, np.broadcast_to(getattr(self, name), self.outputs).copy())

    @property
    def outputs(self) -> int:
        return len(self.names)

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
                logs = np.where(values <= 0, self.center - _FAR * self.scale, np.log(values))
            values = np.where(self.log, logs, values)
        return np.ascontiguousarray((values - self.center) / self.scale, dtype)

    def decode(self, Y: np.ndarray) -> np.ndarray:
        """Return rows × targets in the user's units, from outputs that have been through the link."""
        values = Y * self.scale + self.center
        if self.has_logs:
            values = np.where(self.log, np.exp(np.minimum(values, _LARGEST_LOG)), values)
        return np.minimum(np.maximum(values, self.low), self.high)

    def probabilities(self, Y: np.ndarray) -> list[np.ndarray]:
        return []

    def tally(
        self, Y: np.ndarray, T: np.ndarray, weights: np.ndarray | None, names: Collection[str]
    ) -> metrics.Tally:
        """Count what these metrics need, from outputs after the link and coded targets."""
        return metrics.tally_values(self.decode(T), self.decode(Y), weights, names, self.tweedie_power)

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
        return operations + clip("the targets' range", self.low, self.high)

    def write(self, store: Store) -> None:
        store.put(target_center=self.center, target_scale=self.scale)
        if self.has_logs or np.isfinite([self.low, self.high]).any():
            store.put(target_log=self.log, target_low=self.low, target_high=self.high)

    @classmethod
    def read(cls, store: Store, names: list[str]) -> "RegressionDecoder":
        count = len(names)
        decoder = cls(names, store.floats("target_center", count), store.floats("target_scale", count))
        if "target_log" not in store:
            return decoder
        log = store.array("target_log", count)
        require(log.dtype == bool, f"target_log has type {log.dtype}")
        low, high = store.bounds("target_low", "target_high", count)
        return replace(decoder, log=log, low=low, high=high)
