"""A plan with int8 weights. Only their storage changes: the arithmetic stays in floating point."""

from dataclasses import replace

import numpy as np

from slfn.export.steps import Dense, Distances, Interpolate, Join, Lookup, Map, Plan, Step, run

_LARGEST = 127
# A factor for each of a layer's inputs takes a table, so it must cut the rounding noise by this much.
_WORTHWHILE_GAIN = 1.5


def quantised(plan: Plan, probes: np.ndarray) -> Plan:
    """The probes show each layer the mean and the spread of its inputs."""
    layers = _steps(plan.predict.layers, plan.predict.encoding(probes))
    return replace(plan, predict=replace(plan.predict, layers=layers))


def _steps(steps: list[Step], Z: np.ndarray) -> list[Step]:
    made: list[Step] = []
    for step in steps:
        own = _step(step, Z)
        made, Z = made + own, run(own, Z)
    return made


def _step(step: Step, Z: np.ndarray) -> list[Step]:
    match step:
        case Join():
            branches = [replace(own, steps=_steps(own.steps, Z[:, own.positions])) for own in step.branches]
            return [replace(step, branches=branches)]
        case Dense() if step.weights.shape[1] > 1:  # a single output's weights are few, and count the most
            return _dense(step, Z)
        case Distances():
            centres, size = _rounded(step.centres, axis=None)
            return [Distances(centres, float(size))]
        case Interpolate():
            values, sizes = zip(*map(_rounded, step.values), strict=True)
            return [Interpolate(step.knots, list(values)), _times(np.concatenate(sizes))]
        case Lookup():
            tables, sizes = zip(*map(_rounded, step.tables), strict=True)
            return [Lookup(list(tables)), _times(np.array(sizes))]
    return [step]


def _times(step: np.ndarray) -> Map:
    return Map.of("the values' step", "z * step", step=step)


def _rounded(weights: np.ndarray, axis: int | None = 0) -> tuple[np.ndarray, np.ndarray]:
    largest = np.abs(weights).max(axis=axis)
    step = np.where(largest > 0, largest, 1) / _LARGEST
    return np.round(weights / step).astype(np.int8), step


def _dense(layer: Dense, Z: np.ndarray) -> list[Step]:
    """Each output's weights share a step. Each input has a factor too, of a byte or a float, if that pays."""
    mean, spread = Z.mean(axis=0), Z.std(axis=0)

    def rounded(factor: np.ndarray) -> tuple[list[Step], float]:
        weights, step = _rounded(layer.weights / factor[:, None])
        error = weights * step * factor[:, None] - layer.weights
        # The bias takes up the error's mean, which leaves only the inputs' spread to act on it.
        dense = Dense(layer.name, weights, layer.bias - mean @ error, step)
        scaling = [Map.of("the size of its weights", "z * factor", factor=factor)] * bool(np.ptp(factor))
        return [*scaling, dense], float(np.linalg.norm(spread[:, None] * error))

    largest = np.abs(layer.weights).max(axis=1)
    exact = np.where(largest > 0, largest, largest.max() or 1)
    *cheap, (fine, least) = map(rounded, (np.ones_like(exact), np.ceil(exact / exact.max() * 255), exact))
    return next((steps for steps, noise in cheap if noise <= _WORTHWHILE_GAIN * least), fine)
