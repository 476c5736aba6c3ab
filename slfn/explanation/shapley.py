"""Shapley values, estimated from random orders of the columns and the reverse of each.

Along any one order the changes in the output add up to the whole change, and so their mean does. An order
with its reverse is exact for interactions of two columns, so few are needed.
"""

import math
from typing import Any

import numpy as np

from slfn.core.rows.threads import ordered_map, use_threads
from slfn.errors import SlfnError
from slfn.explanation.background import draw_rows
from slfn.explanation.paths import Paths, path_outputs
from slfn.explanation.scale import OutputScale
from slfn.explanation.screened import widened_importances, widened_values
from slfn.model.model import Model

PATHS = 32
MAX_BACKGROUND_ROWS = 1024
_MOST_TERMS = 2**29  # paths × players × units, which are held in memory
_OUTPUTS_AT_ONCE = 2**17
_IMPORTANCE_ROWS, _IMPORTANCE_CELLS = 512, 2**14


class Explainer:
    """Computes a model's Shapley values against some encoded background rows, or against drawn ones."""

    def __init__(self, model: Model, background: np.ndarray | None = None) -> None:
        self.model, self.scale = model, OutputScale.of(model)
        model = model.behind_screen()
        self._columns = model.pipeline.n_features
        self.paths = _paths(model, draw_rows(model, PATHS, seed=0) if background is None else background)
        self._outputs = path_outputs(model, self.paths, self.scale.projection)
        at_background = self._outputs(self.paths.background[:1])[0, :, 0, 0]
        self.base_values: np.ndarray = self.scale.finish(at_background).mean(axis=0)

    def values(self, X: np.ndarray, threads: int | str = "auto", wide_rows: Any = None) -> np.ndarray:
        """Return rows × the user's columns × outputs, for encoded rows. Screening needs the user's too."""
        outputs = len(self.base_values)
        count = max(1, _OUTPUTS_AT_ONCE // (self.paths.orders.size * outputs))
        spans = [slice(first, first + count) for first in range(0, len(X), count)]
        values = np.zeros((len(X), self._columns, outputs))
        with use_threads(threads):
            for span, block in zip(
                spans, ordered_map(lambda span: self._of_players(X[span]), spans), strict=True
            ):
                values[span, self.paths.players] = block
        screen = self.model.pipeline.screen
        return widened_values(screen, values, wide_rows) if screen else values

    def _of_players(self, X: np.ndarray) -> np.ndarray:
        Y = self.scale.finish(self._outputs(X))
        # A player joins the first row at its step, and leaves the second, which is on the reverse path.
        changes = np.diff(Y[:, :, :, 0] - Y[:, :, :, 1], axis=2) / 2
        total = np.zeros_like(changes[:, 0])
        for path, order in enumerate(self.paths.orders):  # in one order, however many the rows are
            total[:, order] += changes[:, path]
        return total / len(self.paths.orders)


def _paths(model: Model, background: np.ndarray) -> Paths:
    """Give every background row the same number of paths, each with a random order of the players."""
    pipeline, rng = model.pipeline, np.random.default_rng(0)
    read = pipeline.needed_columns(pipeline.scaling.used)[0]
    if model.linear_term:
        read = np.union1d(read, model.linear_term.columns)
    players = np.unique(pipeline.columns[0].origins[read])
    if len(background) > MAX_BACKGROUND_ROWS:
        background = rng.choice(background, MAX_BACKGROUND_ROWS, replace=False)
    background = np.repeat(background, math.ceil(PATHS / len(background)), axis=0)
    most_paths = _MOST_TERMS // (len(players) * model.network.W.shape[1])
    if len(background) > max(most_paths, 2 * PATHS):
        raise SlfnError(
            f"The background is too large for this model. Give at most {max(most_paths, PATHS)} rows."
        )
    orders = rng.permuted(np.tile(np.arange(len(players)), (len(background), 1)), axis=1)
    return Paths(players, background, orders)


def feature_importances(model: Model, threads: int | str = "auto") -> np.ndarray:
    """Return each column's share of the mean absolute Shapley value, on rows drawn as the background is."""
    screen, model = model.pipeline.screen, model.behind_screen()
    count = int(np.clip(_IMPORTANCE_CELLS // model.pipeline.n_features, PATHS, _IMPORTANCE_ROWS))
    rows = draw_rows(model, count, seed=1)
    sizes = np.abs(Explainer(model).values(rows, threads)).mean(axis=0)
    sizes = widened_importances(screen, sizes, rows) if screen else sizes
    if not model.decoder.class_bounds:  # targets have units of their own, and count alike
        sizes = _shares(sizes)
    return _shares(sizes.sum(axis=1))


def _shares(sizes: np.ndarray) -> np.ndarray:
    totals = sizes.sum(axis=0)
    return sizes / np.where(totals > 0, totals, 1)
