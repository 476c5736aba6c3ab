"""A plan with int8 weights. Only their storage changes: the arithmetic stays in floating point."""

from dataclasses import replace

import numpy as np

from slfn.export.steps import Dense, Distances, Map, Plan, Step, run

_LARGEST = 127
# A factor for each of a layer's inputs takes a table, so it must cut the rounding noise by this much.
_WORTHWHILE_GAIN = 1.5


def quantised(plan: Plan, probes: np.ndarray) -> Plan:
    """The probes show each layer the mean and the spread of its inputs."""
    layers: list[Step] = []
    Z = plan.features(probes)
    for layer in plan.layers:
        steps: list[Step] = [layer]
        if isinstance(layer, Dense):
            steps = _dense(layer, Z)
        elif isinstance(layer, Distances):
            centres, step = _rounded(layer.centres, axis=None)
            steps = [Distances(centres, float(step))]
        layers += steps
        Z = run(steps, Z)
    return replace(plan, layers=layers)


def _rounded(weights: np.ndarray, axis: int | None = 0) -> tuple[np.ndarray, np.ndarray]:
    largest = np.abs(weights).max(axis=axis)
    step = np.where(largest > 0, largest, 1) / _LARGEST
    return np.round(weights / step).astype(np.int8), step


def _dense(layer: Dense, Z: np.ndarray) -> list[Step]:
    """Each output's weights share a step. Where the inputs' weights differ much, each has a factor too."""
    mean, spread = Z.mean(axis=0), Z.std(axis=0)

    def rounded(factor: np.ndarray) -> tuple[Dense, float]:
        weights, step = _rounded(layer.weights / factor[:, None])
        error = weights * step * factor[:, None] - layer.weights
        # The bias takes up the error's mean, which leaves only the inputs' spread to act on it.
        return Dense(layer.name, weights, layer.bias - mean @ error, step), float(
            np.linalg.norm(spread[:, None] * error)
        )

    largest = np.abs(layer.weights).max(axis=1)
    factor = np.where(largest > 0, largest, 1)
    (plain, plain_noise), (balanced, noise) = rounded(np.ones_like(factor)), rounded(factor)
    if plain_noise <= _WORTHWHILE_GAIN * noise:
        return [plain]
    return [Map.of("the size of its weights", "z * factor", factor=factor), balanced]
