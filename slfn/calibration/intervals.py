"""Fitting a regressor's prediction intervals to its held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slfn.calibration import conformal, widening
from slfn.calibration.bounds import real_bounds
from slfn.calibration.categories import EncodedCategory, encoded_categories, variance_between
from slfn.calibration.held_out import HeldOut, as_numbers
from slfn.core.rows.blocks import Source
from slfn.core.rows.moments import Moments
from slfn.core.rows.weights import given_weights
from slfn.errors import SlfnError
from slfn.model.intervals import Intervals, TargetIntervals, normal_multiplier
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.clipping import Clipping

_MOST_ROWS, _FEWEST_SAMPLED_ROWS, _MOST_CELLS = 4096, 256, 2**22
_TYPICAL_COVERAGE = 0.9  # at which the multipliers are read as a normal distribution's
_SAME_COLUMN = 0.9999  # a correlation


class TrainingRanges(NamedTuple):
    """The statistics of the training rows' encoded columns, and of their regression targets."""

    inputs: Moments
    targets: Moments | None


def lazy_intervals(
    model: Model, held_out: HeldOut, sources: tuple[Source, ...], ranges: TrainingRanges
) -> Callable[[], Intervals | None]:
    """Read a sample of the held-out rows from `sources` now, and return the function that fits intervals."""
    pipeline = model.pipeline
    most_rows = min(_MOST_ROWS, max(_FEWEST_SAMPLED_ROWS, _MOST_CELLS // pipeline.width))
    held_out = held_out.take(slice(None, None, math.ceil(held_out.count / most_rows)))
    X = held_out.look_up(sources, lambda chunk: pipeline.encode(chunk.X))
    return _Fitter(model, held_out, X, ranges).fit


@dataclass(frozen=True, eq=False)
class _Fitter:
    model: Model
    held_out: HeldOut
    encoded: np.ndarray  # the held-out rows' inputs
    ranges: TrainingRanges

    def fit(self) -> Intervals | None:
        held_out = self.held_out
        is_known = ~np.isnan(held_out.truth)
        if (
            is_known.sum(axis=0).min() < conformal.FEWEST_ROWS
            or not np.isfinite(self._errors[is_known]).all()
        ):
            return None
        features = np.hstack([self._features, held_out.predictions])
        targets = []
        for errors, has_truth in zip(self._errors.T, is_known.T, strict=True):
            rows = held_out.take(has_truth).rows
            targets.append(
                conformal.conformal_intervals(
                    features[has_truth], errors[has_truth], given_weights(rows), rows.groups, rows.times
                )
            )
        row_spreads = np.column_stack([target.spread(features) for target in targets])
        spreads = np.sqrt(np.mean(row_spreads**2, axis=0))
        multipliers = np.array([target.multipliers_for(_TYPICAL_COVERAGE).mean() for target in targets])
        typical_errors = spreads * multipliers / normal_multiplier(_TYPICAL_COVERAGE)
        numbers, categories = self._terms(spreads * self._drift(self._errors / row_spreads))
        return Intervals(
            tuple(
                self._completed(target, at, widening.widening_of(numbers, categories, at, spread, error))
                for at, (target, spread, error) in enumerate(
                    zip(targets, spreads, typical_errors, strict=True)
                )
            )
        )

    def _completed(self, target: TargetIntervals, position: int, added: widening.Widening) -> TargetIntervals:
        low, high = (float(bound[position]) for bound in self._bounds)
        return replace(target, widening=added, log=bool(self._is_log[position]), low=low, high=high)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets' bounds. A network that the user named has none on its predictions."""
        decoder = self._decoder
        if np.isfinite([decoder.low, decoder.high]).any() or self.ranges.targets is None:
            return decoder.low, decoder.high
        return real_bounds(self.held_out.truth, self.ranges.targets)

    @property
    def _decoder(self) -> RegressionDecoder:
        assert isinstance(self.model.decoder, RegressionDecoder)
        return self.model.decoder

    @cached_property
    def _is_log(self) -> np.ndarray:
        """For each target, whether to measure errors between logarithms. A count of 0 has none."""
        predicts_logarithm = self._decoder.log | (self.model.network.link == "exp")
        return predicts_logarithm & ~(self.held_out.truth <= 0).any(axis=0)

    def _on_error_scale(self, values: np.ndarray) -> np.ndarray:
        return np.where(self._is_log, np.log(np.maximum(values, np.finfo(np.float64).tiny)), values)

    @cached_property
    def _errors(self) -> np.ndarray:
        return self._on_error_scale(self.held_out.truth) - self._on_error_scale(self.held_out.predictions)

    @cached_property
    def _clipping(self) -> Clipping | None:
        first_step = self.model.pipeline.steps[0]
        return first_step if isinstance(first_step, Clipping) else None

    @cached_property
    def _is_read(self) -> np.ndarray:
        """Which encoded columns the network reads. The intervals must need no other."""
        pipeline = self.model.pipeline
        return np.isin(np.arange(pipeline.width), pipeline.needed_columns(pipeline.scaling.used)[0])

    @property
    def _features(self) -> np.ndarray:
        """The inputs that the spread may follow."""
        X = self._clipping.transform(self.encoded) if self._clipping else self.encoded
        # Beyond the held-out period, a curve of the time would hold on to the errors of its last days.
        return X * (self._is_read & ~self._is_time)

    def _terms(self, drift: np.ndarray) -> tuple[list[widening.Term], list[widening.Term]]:
        """Return what the numbers add beyond their range, and what unknown categories add.

        `drift` is the part of each target's held-out error that will grow with time.
        """
        pipeline = self.model.pipeline
        low, high = self._training_range()
        numbers = np.flatnonzero(pipeline.columns[0].is_measured & self._is_read & (low < high))
        categories = [category for category in encoded_categories(pipeline.encoder) if self._widens(category)]
        probe = widening.Probe(self._predict, self.encoded, len(numbers) + len(categories))

        linked = self.model.linear_term.columns if self.model.linear_term else ()
        number_terms = []
        for column in numbers.tolist():
            if self._is_time[column]:
                term = widening.beyond_latest(column, low[column], high[column], drift, self._horizon(column))
            else:
                term = widening.beyond_range(probe, column, low[column], high[column], column in linked)
            number_terms.append(term)
        predictions = self._on_error_scale(self.held_out.predictions)
        return number_terms, list(widening.unknown_categories(probe, categories, predictions))

    def _predict(self, X: np.ndarray) -> np.ndarray:
        try:
            return self._on_error_scale(self._model_of_encoded_rows.answer(X, threads=1).predictions)
        except SlfnError:  # the outputs overflow, and a term that is not a number is left out
            return np.full((len(X), self._decoder.outputs), np.nan)

    @cached_property
    def _model_of_encoded_rows(self) -> Model:
        return replace(self.model, pipeline=replace(self.model.pipeline, encoder=None))

    def _training_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's range. It leaves outliers out, unless enough held-out rows speak for them."""
        low, high = self.ranges.inputs.low, self.ranges.inputs.high
        if ordinary := self._clipping and self._clipping.ordinary:
            low = np.where(
                (self.encoded < ordinary.low).sum(axis=0) < conformal.FEWEST_ROWS, ordinary.low, low
            )
            high = np.where(
                (self.encoded > ordinary.high).sum(axis=0) < conformal.FEWEST_ROWS, ordinary.high, high
            )
        return low.astype(np.float64), high.astype(np.float64)

    def _widens(self, category: EncodedCategory) -> bool:
        """Tell whether an unknown category adds to the error. Held out in groups, every category was new."""
        groups, indices = self.held_out.rows.groups, category.indices(self.encoded)
        if groups is not None:
            is_known = indices > 0
            pairs = set(zip(indices[is_known].tolist(), groups[is_known].tolist(), strict=True))
            if len(pairs) == len(np.unique(indices[is_known])):
                return False
        return bool(self._is_read[category.columns].any())

    @cached_property
    def _is_time(self) -> np.ndarray:
        """Which encoded columns hold the time by which the rows were held out."""
        times = self.held_out.rows.times
        if times is None or self.held_out.horizons is None:
            return np.zeros(self.encoded.shape[1], bool)
        X, times = self.encoded - self.encoded.mean(axis=0), as_numbers(times)
        times -= times.mean()
        return np.abs(times @ X) > _SAME_COLUMN * np.linalg.norm(times) * np.linalg.norm(X, axis=0)

    def _horizon(self, column: int) -> float:
        """Return how far ahead of their training the held-out rows lay, in the units of a column of times."""
        horizons, times = self.held_out.horizons, self.held_out.rows.times
        assert horizons is not None
        assert times is not None
        return float(horizons.mean() * np.ptp(self.encoded[:, column]) / np.ptp(as_numbers(times)))

    def _drift(self, scores: np.ndarray) -> np.ndarray:
        """Estimate the size of each target's errors that lasts for a period, as noise does not."""
        times, scores = self.held_out.rows.times, np.nan_to_num(scores)
        if times is None:
            return np.zeros(scores.shape[1])
        # A few large errors, as on holidays, would otherwise cancel the level of their period.
        limit = np.quantile(np.abs(scores), _TYPICAL_COVERAGE, axis=0)
        return np.sqrt(variance_between(1 + conformal.periods_of(times), scores.clip(-limit, limit)))
