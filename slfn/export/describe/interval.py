"""The bounds of a prediction interval, as an export's operations. `TargetIntervals.bounds` defines them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from slfn.export.describe.encoding import Encoding
from slfn.export.plan import Interval, Program
from slfn.model.intervals import LARGEST_LOG_MARGIN, ColumnCurves, Intervals, normal_multiplier
from slfn.operations import Branch, Dense, Features, Interpolate, Join, Map, Operation, clip

_TINY = 1e-36  # stands in for 0 under a logarithm


def interval(encoding: Encoding, coverage: float) -> Interval:
    """Describe the way from the inputs and the predictions to the lower bounds, and then the upper ones."""
    intervals = encoding.inputs.model.require_intervals()
    width, count = len(encoding.inputs.center), len(intervals.targets)
    columns = np.concatenate(
        [
            curves.columns
            for target in intervals.targets
            for curves in (target.log_spread, target.widening.curves)
        ]
    )
    encoded = encoding.of(np.unique(columns[columns < width]))
    predictions = Branch("predictions", len(encoding.inputs) + np.arange(count), [])
    features = Features(
        [Join("encoded", [*encoded.joins[0].branches, predictions])],
        np.r_[encoded.columns, width + np.arange(count)],
        np.r_[encoded.shifts, np.zeros(count)],
    )
    return Interval(coverage, Program(features.joins[0], _Bounds(intervals, features, coverage).operations()))


@dataclass(frozen=True)
class _Bounds:
    """No operation multiplies two vectors, so a margin's two factors are added as logarithms."""

    intervals: Intervals
    features: Features  # the encoded columns that the curves read, and then the predictions
    coverage: float

    @property
    def _count(self) -> int:
        return len(self.intervals.targets)

    @property
    def _prediction_places(self) -> np.ndarray:
        return np.arange(len(self.features.columns))[-self._count :]

    @property
    def _units(self) -> np.ndarray:
        """The size of each target's multipliers, which is taken out so that float32 can square them."""
        largest = self.intervals.multipliers(self.coverage).max(axis=0)
        return np.where(largest > 0, largest, 1)

    def operations(self) -> list[Operation]:
        count, identity = self._count, np.eye(self._count)
        is_log = self.intervals.gather("log").astype(np.float64)
        both_sides = np.hstack([identity, identity])
        factors = [
            self._log_spreads(),
            self._log_multipliers(),
            Branch("centres", self._prediction_places, []),
        ]

        to_margins: list[Operation] = [
            Dense("log_margins", np.vstack([both_sides, np.eye(2 * count)]), np.zeros(2 * count)),
            Map.of("the margin", "exp(z)"),
        ]
        to_centres: list[Operation] = []
        to_units: list[Operation] = []
        if is_log.any():
            largest = np.where(np.tile(is_log, 2), LARGEST_LOG_MARGIN, np.inf)
            to_margins.append(Map.of("keep it finite", "min(z, largest)", largest=largest))
            formula = "log(max(z, tiny)) if is_log else z"
            to_centres.append(Map.of("to a log scale", formula, is_log=is_log, tiny=_TINY))
            to_units.append(Map.of("from a log scale", "exp(z) if is_log else z", is_log=np.tile(is_log, 2)))
        margins = Branch("margins", np.arange(3 * count), to_margins)
        centres = Branch("centres", 3 * count + np.arange(count), to_centres)
        low, high = (np.tile(self.intervals.gather(name), 2) for name in ("low", "high"))
        return [
            Join("factors", factors),
            Join("around", [margins, centres]),
            Dense("sides", np.vstack([block_diag(-identity, identity), both_sides]), np.zeros(2 * count)),
            *to_units,
            *clip("the targets' bounds", low, high),
        ]

    def _log_spreads(self) -> Branch:
        curves = [self._or_flat(target.log_spread) for target in self.intervals.targets]
        sums = block_diag(*(np.ones((len(group.columns), 1)) for group in curves))
        return self._interpolated("spread", curves, [Dense("log_spread", sums, np.log(self._units))])

    def _log_multipliers(self) -> Branch:
        """Widen the multipliers of the lower sides, and then of the upper ones."""
        widenings = [target.widening for target in self.intervals.targets]
        curves = [self._or_flat(widening.curves) for widening in widenings]
        curves = [
            replace(group, values=group.values / unit)
            for group, unit in zip(curves, self._units, strict=True)
        ]
        memberships = [
            widening.membership if len(widening.terms) else np.ones((1, 1)) for widening in widenings
        ]
        to_terms = block_diag(*memberships)
        has_one_hot = to_terms.shape[0] > to_terms.shape[1]
        to_targets = block_diag(*(np.ones((membership.shape[1], 1)) for membership in memberships))
        weights = normal_multiplier(self.coverage) ** 2 * np.tile(to_targets, 2)
        multipliers = self.intervals.multipliers(self.coverage) / self._units
        steps: list[Operation] = [
            *([Dense("terms", to_terms, np.zeros(to_terms.shape[1]))] if has_one_hot else []),
            Map.of("the added variance", "z * z"),
            Dense("squared_multipliers", weights, multipliers.ravel() ** 2),
            Map.of("the logarithm of its root", "0.5 * log(max(z, tiny))", tiny=_TINY),
        ]
        return self._interpolated("widening", curves, steps)

    def _or_flat(self, curves: ColumnCurves) -> ColumnCurves:
        """Where a target has no curves, stand in one of a prediction that is always 0."""
        if len(curves.columns):
            return curves
        return ColumnCurves(self.features.columns[-1:], np.array([[0.0, 1.0]]), np.zeros((1, 2)))

    def _interpolated(self, name: str, curves: list[ColumnCurves], later: list[Operation]) -> Branch:
        places = np.array([self.features.places[column] for group in curves for column in group.columns])
        knots = [row for group in curves for row in group.knots]
        values = [row[:, None] for group in curves for row in group.values]
        shifted_knots = list(map(np.subtract, knots, self.features.shifts[places]))
        return Branch(name, places, [Interpolate(shifted_knots, values), *later])
