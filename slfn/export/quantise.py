"""A plan with int8 weights. Only their storage changes: the arithmetic stays in floating point."""

from dataclasses import replace

import numpy as np

from slfn.export.plan import ExportPlan
from slfn.operations import Dense, Distances, Interpolate, Join, Lookup, Map, Operation, Windows, run

_LARGEST = 127
# A factor for each of a layer's inputs takes a table, so it must cut the rounding noise by this much.
_WORTHWHILE_GAIN = 1.5


def quantised(plan: ExportPlan, probes: np.ndarray) -> ExportPlan:
    """Round the plan's weights to int8. The probes give the mean and the spread of each layer's inputs."""
    layers = _steps(plan.predict.layers, plan.predict.encoding(probes))
    return replace(plan, predict=replace(plan.predict, layers=layers))


def _steps(steps: list[Operation], Z: np.ndarray) -> list[Operation]:
    quantised_steps: list[Operation] = []
    for step in steps:
        replacement = _step(step, Z)
        quantised_steps += replacement
        Z = run(replacement, Z)
    return quantised_steps


def _step(step: Operation, Z: np.ndarray) -> list[Operation]:
    match step:
        case Join():
            branches = [
                replace(branch, operations=_steps(branch.operations, Z[:, branch.positions]))
                for branch in step.branches
            ]
            return [replace(step, branches=branches)]
        case Dense() if step.weights.shape[1] > 1:  # a single output's weights are few, and count the most
            return _dense(step, Z)
        case Windows() if np.ptp(step.layer.weights):
            weights, scale = _rounded(step.layer.weights)
            mean_error = (Z.mean(axis=0)[step.positions.T] * (weights * scale - step.layer.weights)).sum(
                axis=0
            )
            return [
                Windows(step.positions, Dense(step.layer.name, weights, step.layer.bias - mean_error, scale))
            ]
        case Distances():
            centres, scale = _rounded(step.centres, axis=None)
            return [Distances(centres, float(scale))]
        case Interpolate():
            values, scales = zip(*map(_rounded, step.values), strict=True)
            return [Interpolate(step.knots, list(values)), _times(np.concatenate(scales))]
        case Lookup():
            tables, scales = zip(*map(_rounded, step.tables), strict=True)
            return [Lookup(list(tables)), _times(np.array(scales))]
    return [step]


def _times(scale: np.ndarray) -> Map:
    return Map.of("the values' scale", "z * scale", scale=scale)


def _rounded(weights: np.ndarray, axis: int | None = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights as int8, and the scale to multiply those by."""
    largest = np.abs(weights).max(axis=axis)
    scale = np.where(largest > 0, largest, 1) / _LARGEST
    return np.round(weights / scale).astype(np.int8), scale


def _dense(layer: Dense, Z: np.ndarray) -> list[Operation]:
    """Round a layer with a scale for each output and, if it pays, a factor for each input."""
    mean, spread = Z.mean(axis=0), Z.std(axis=0)

    def with_factors(factor: np.ndarray) -> tuple[list[Operation], float]:
        """Return the layer's steps with these factors, and their rounding noise."""
        weights, scale = _rounded(layer.weights / factor[:, None])
        error = weights * scale * factor[:, None] - layer.weights
        # The bias takes up the error's mean, which leaves only the inputs' spread to act on it.
        dense = Dense(layer.name, weights, layer.bias - mean @ error, scale)
        scaling = [Map.of("the size of its weights", "z * factor", factor=factor)] if np.ptp(factor) else []
        return [*scaling, dense], float(np.linalg.norm(spread[:, None] * error))

    largest = np.abs(layer.weights).max(axis=1)
    as_floats = np.where(largest > 0, largest, largest.max() or 1)
    as_bytes = np.ceil(as_floats / as_floats.max() * 255)
    *cheaper, (finest, least_noise) = map(with_factors, (np.ones_like(as_floats), as_bytes, as_floats))
    return next((steps for steps, noise in cheaper if noise <= _WORTHWHILE_GAIN * least_noise), finest)
