"""A model's outputs along paths, each of which turns a background row into a row, a column at a time.

The players are the user's columns that the model reads. For one row, the outputs have the shape
paths × (players + 1) × 2 × outputs: at step k, first with the k first players of the path's order taken from
the row, and then with all but those.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from slfn.core import kernels
from slfn.explanation.kernels.paths import outputs_along_paths, player_terms
from slfn.model.forward import unit_spans, unscaled_weights
from slfn.model.model import Model
from slfn.preprocessing.downsampling import Downsampling

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Paths:
    """For each path, an encoded background row and an order of the players."""

    players: np.ndarray  # positions among the user's columns, rising
    background: np.ndarray
    orders: np.ndarray  # paths × players


class PathOutputs(Protocol):
    """Computes the outputs along the `Paths` of encoded rows. No row's result depends on the other rows."""

    def __call__(self, X: np.ndarray) -> np.ndarray: ...


def path_outputs(model: Model, paths: Paths, projection: np.ndarray) -> PathOutputs:
    """Choose the compiled way if it suits the model. `projection` multiplies the outputs."""
    layer, pipeline = model.network.layer, model.pipeline
    image = pipeline.find(Downsampling)
    averages_pixels = image is not None and image.new_shape != image.shape
    is_additive = not (averages_pixels or (layer.radial and pipeline.scaling.basis is not None))
    kind = AdditivePaths if is_additive and layer.code != kernels.NO_KERNEL else PlainPaths
    return kind(model, paths, projection)


class PlainPaths:
    """Builds every row along the paths, and predicts it. It suits any model."""

    def __init__(self, model: Model, paths: Paths, projection: np.ndarray) -> None:
        self.model = replace(model, pipeline=replace(model.pipeline, encoder=None))
        self.paths, self.projection = paths, projection
        ranks = np.zeros((len(paths.orders), model.pipeline.n_features), int)
        ranks[:, paths.players] = paths.orders.argsort(axis=1)
        self.ranks = ranks[:, model.pipeline.columns[0].origins]  # paths × encoded columns

    def __call__(self, X: np.ndarray) -> np.ndarray:
        steps = np.arange(len(self.paths.players) + 1)
        count = max(1, _CELLS_AT_ONCE // (2 * len(steps) * X.shape[1]))
        spans = [slice(first, first + count) for first in range(0, len(self.ranks), count)]
        return np.stack([np.concatenate([self._outputs(row, steps, span) for span in spans]) for row in X])

    def _outputs(self, row: np.ndarray, steps: np.ndarray, span: slice) -> np.ndarray:
        is_taken = self.ranks[span, None] < steps[:, None]
        is_taken = np.stack([is_taken, ~is_taken], axis=2)
        rows = np.where(is_taken, row, self.paths.background[span, None, None])
        Y = self.model.outputs(rows.reshape(-1, len(row)), threads=1) @ self.projection
        return Y.reshape(*rows.shape[:-1], -1)


class AdditivePaths:
    """Uses that a unit's input is a sum over the players, so that a step costs one addition for each unit.

    The features are the scaled columns, before any PCA. Each belongs to one player.
    """

    def __init__(self, model: Model, paths: Paths, projection: np.ndarray) -> None:
        network, pipeline = model.network, model.pipeline
        self.pipeline, self.layer, self.orders = pipeline, network.layer, paths.orders
        self.dtype = network.W.dtype

        used = pipeline.scaling.used
        self.feature_players = np.searchsorted(paths.players, pipeline.columns[-1].origins[used])
        if self.layer.radial:  # ‖x‖² is a sum over the columns too
            weights = np.vstack([self.layer.A[used], np.tile(self.layer.A[-2], (len(used), 1))])
            self.feature_players = np.tile(self.feature_players, 2)
        else:
            weights = unscaled_weights(pipeline.scaling, network)[used]
        self.weights, self.spans = np.ascontiguousarray(weights, self.dtype), unit_spans(weights)

        U = network.U.astype(np.float64) @ projection
        self.U, self.output_bias = np.ascontiguousarray(U[:-1].T, self.dtype), U[-1]

        self.background = paths.background
        terms, starts = zip(*map(self._terms, self._features(paths.background)), strict=True)
        self.background_terms, self.starts = np.stack(terms), np.stack(starts)
        read_columns, self.first_inputs = np.unique(pipeline.columns[0].origins, return_index=True)
        self.is_player = np.isin(read_columns, paths.players)
        self.linear = LinearPaths(model, paths, projection) if model.linear_term else None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        paths, players = self.orders.shape
        Y = np.empty((len(X), paths, players + 1, 2, len(self.U)))
        fixed = self.layer.code, self.U, self.orders, self.background_terms, self.starts
        for features, changes, outputs in zip(self._features(X), self._changes(X), Y, strict=True):
            outputs_along_paths(*fixed, *self._terms(features), changes, outputs)
        Y += self.output_bias
        return self.linear.term.floored(Y) + self.linear(X) if self.linear else Y

    def _changes(self, X: np.ndarray) -> np.ndarray:
        """Tell, for rows × paths × players, where a row differs from the path's background row."""
        differs = X[:, None] != self.background
        if len(self.first_inputs) < X.shape[1]:
            differs = np.logical_or.reduceat(differs, self.first_inputs, axis=2)
        return np.ascontiguousarray(differs[:, :, self.is_player])

    def _features(self, X: np.ndarray) -> np.ndarray:
        scaled = self.pipeline.scaling.scaled(self.pipeline.unscaled(X), self.dtype)
        return np.hstack([scaled, scaled**2]) if self.layer.radial else scaled

    def _terms(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return players × units of what each player adds to the units' inputs, and those inputs."""
        terms = np.zeros((self.orders.shape[1], self.layer.units), self.dtype)
        player_terms(features, self.feature_players, self.weights, self.spans, terms)
        return terms, terms.sum(axis=0) + self.layer.bias


class LinearPaths:
    """The part of the outputs that a model's linear term adds."""

    def __init__(self, model: Model, paths: Paths, projection: np.ndarray) -> None:
        assert model.linear_term is not None
        self.term, self.orders = model.linear_term, paths.orders
        self.weights = self.term.weights @ projection
        origins = model.pipeline.columns[0].origins[self.term.columns]
        self.feature_players = np.searchsorted(paths.players, origins)
        terms = self._terms(paths.background)
        self.starts = terms.sum(axis=1, keepdims=True)
        self.background_terms = np.take_along_axis(terms, self.orders[:, :, None], axis=1)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        steps = self._terms(X)[:, self.orders] - self.background_terms
        taken = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0), (0, 0)))
        return np.stack([self.starts + taken, self.starts + taken[:, :, -1:] - taken], axis=3)

    def _terms(self, X: np.ndarray) -> np.ndarray:
        """Return rows × players × outputs of what each player adds."""
        terms = np.zeros((len(X), self.orders.shape[1], self.weights.shape[1]))
        features = self.term.features(X).T
        for player, feature, weights in zip(self.feature_players, features, self.weights, strict=True):
            terms[:, player] += feature[:, None] * weights
        return terms
