"""The output layers of online learning, each with its own forgetting factor and ridge.

The one with the least recent loss, the leader, predicts. In this file, a block's X holds hidden outputs.
"""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from slfn.calibration.leave_one_out import leave_one_out_outputs
from slfn.core.checks import AUTO
from slfn.core.kernels import online
from slfn.core.linalg import sums
from slfn.core.linalg.ridge import solve_at_best_ridge
from slfn.core.protocols import Block
from slfn.core.rows import batches
from slfn.core.rows.blocks import Source
from slfn.core.rows.weights import are_counts, given_weights
from slfn.errors import SlfnError, SlfnWarning
from slfn.model.classification import ClassDecoder
from slfn.model.decoders import Decoder
from slfn.model.online_state import OnlineState, bounds_of

# (half-life, ridge). Cross-validation misjudges rows that resemble their neighbours, so these ridges compete.
_AUTO_CANDIDATES = ((300, 0.01), (100, 1e-4), (30, 0.3), (8, 0.01))
_RIDGES = (0.01, 1e-4, 0.3)
_SCORED_ROWS = 1000  # the last of a batch
_REPLAYED_WORK = 1e8  # rows × units², for a second or so
# The growth in rows after which the ridge is chosen again: for a lone layer, and beside layers that forget.
_GROWTH_ALONE, _GROWTH_BESIDE = 1.005, 1.2
_NO_WEIGHTS = np.zeros(0)
_CURVATURE = 0.1  # about that of a row's log-loss, by the logarithm of the inverse temperature


def begin(
    half_life: float | str | None, ridge: float | str, so_far: sums.Sums, targets: Decoder
) -> OnlineState:
    """Start online learning, with output layers that all begin from these sums."""
    if half_life == AUTO:
        candidates = [(np.inf, 0.0), *_AUTO_CANDIDATES]
    else:
        tried_ridges = _RIDGES if half_life and ridge == AUTO else (0.0,)
        candidates = [(float(half_life or np.inf), tried) for tried in tried_ridges]
    count, side = len(candidates), len(so_far.gram)
    half_lives, ridges = np.array(candidates).T.copy()
    ridges = ridges * so_far.gram[0, 0] / so_far.rows if ridge == AUTO else np.full(count, float(ridge))
    log_losses = np.zeros(len(online.INVERSE_TEMPERATURES))
    if isinstance(targets, ClassDecoder):  # a parabola about the temperature that the fit chose
        weight = so_far.gram[0, 0] * min(1, _SCORED_ROWS / so_far.rows)
        log_losses = (
            _CURVATURE / 2 * weight * np.log(online.INVERSE_TEMPERATURES / targets.inverse_temperature) ** 2
        )
    online_layers = online.OnlineLayers(
        decay=0.5 ** (1 / half_lives),
        ridge=ridges,
        sums=np.tile(sums.symmetric(so_far.gram.astype(np.float64)), (count, 1, 1)),
        layers=np.zeros((count, targets.outputs, side)),
        inverses=np.zeros((count, side, side)),
        ridge_left=np.zeros(count),
        losses=np.zeros(count),
        log_losses=log_losses,
        bounds=bounds_of(targets),
    )
    state = OnlineState(
        half_life, ridge, online_layers, so_far.shift.astype(np.float64), so_far.eps, so_far.rows
    )
    solve(state)
    return state


def leading_sums(state: OnlineState) -> sums.Sums:
    """Return the sums of the output layer with the least recent loss."""
    gram = state.online_layers.sums[state.online_layers.losses.argmin()]
    return sums.Sums(np.triu(gram), state.shift, state.observations, state.eps)


def report(state: OnlineState, U: np.ndarray) -> None:
    """Copy the leader's output layer into U, and note the leader and its inverse temperature."""
    state.leader, state.inverse_temperature = online.report(state.online_layers, state.shift, U)


def leading_settings(state: OnlineState) -> dict[str, float | None]:
    """Return the leader's ridge and half-life."""
    leader, half_life = state.leader, state.half_life
    if half_life == AUTO:
        half_life = _AUTO_CANDIDATES[leader - 1][0] if leader else None
    return {"ridge": state.online_layers.ridge.item(leader), "half_life": half_life and float(half_life)}


def solve(state: OnlineState) -> None:
    """Solve every output layer afresh from its sums."""
    online_layers, units = state.online_layers, len(state.shift)
    for position, layer in enumerate(online_layers.layers):
        if online_layers.decay[position] < 1:
            gram = sums.Gram(online_layers.sums[position], sums.FLOAT64_EPS)
            solution, _ = _solution(gram, units, online_layers.ridge[position])
        else:
            gram = sums.Gram(np.triu(online_layers.sums[position]), state.eps)
            online_layers.ridge[position], solution = _solution_without_forgetting(state, gram)
        layer[:, : 1 + units] = solution.T
        layer[:, 1 + units :] = -np.eye(len(layer))
    online_layers.ridge_left[:] = 0
    state.solved_at = state.observations


def _solution(gram: sums.Gram, units: int, ridge: float) -> tuple[np.ndarray, float]:
    return sums.solve(gram, sums.penalties(ridge, units, True))


def _solution_without_forgetting(state: OnlineState, gram: sums.Gram) -> tuple[float, np.ndarray]:
    """Return the ridge and the output weights that one fit on all the rows would give."""
    units = len(state.shift)
    solve_at = partial(_solution, gram, units)
    try:
        if state.ridge != AUTO:
            return float(state.ridge), solve_at(float(state.ridge))[0]
        ridge, (solution, _) = solve_at_best_ridge(solve_at, gram, units, True, state.observations)
        return ridge, solution
    except sums.LostPrecision:
        ridge = 2 * sums.smallest_ridge(gram, units, True)
        message = f"The first rows were summed in float32, which needs ridge={ridge:.3g}. Start in float64."
        warnings.warn(message, SlfnWarning, stacklevel=1)
        return ridge, solve_at(ridge)[0]


def _observations(weights: np.ndarray) -> float:
    return float(weights.sum()) if are_counts(weights) else len(weights)


def _run(state: OnlineState, rows: Block, effort: int) -> None:
    U = np.empty((1 + len(state.shift), rows.T.shape[1]))
    weights = given_weights(rows).astype(np.float64)
    online.step(state.online_layers, state.shift, rows.X, rows.T, weights, effort, U)


def step(state: OnlineState, H: np.ndarray, T: np.ndarray, weights: np.ndarray | None, U: np.ndarray) -> None:
    """Learn a few rows, one after the other, and copy the leader's output layer into U."""
    state.observations += len(H) if weights is None else _observations(weights)
    weights = _NO_WEIGHTS if weights is None else np.ascontiguousarray(weights, np.float64)
    effort = online.UPDATE if state.half_life == AUTO else online.SOLVE
    state.leader, state.inverse_temperature = online.step(
        state.online_layers, state.shift, H, T, weights, effort, U
    )
    alone = state.half_life is None and state.ridge == AUTO
    if state.observations >= state.solved_at * (_GROWTH_ALONE if alone else _GROWTH_BESIDE):
        solve(state)
        report(state, U)


class _BatchSums(NamedTuple):
    """The sums of consecutive rows, for each forgetting factor, and the last of those rows."""

    sums: np.ndarray
    left: np.ndarray  # the share of earlier sums that outlasts these rows
    observations: float
    last: Block

    def then(self, later: "_BatchSums") -> "_BatchSums":
        total = later.after(self.sums)
        observations = self.observations + later.observations
        return _BatchSums(total, self.left * later.left, observations, _last_rows(self.last, later.last))

    def after(self, earlier: np.ndarray) -> np.ndarray:
        return self.left[:, None, None] * earlier + self.sums


def _last_rows(*blocks: Block) -> Block:
    return batches.take(batches.join(blocks), slice(-_SCORED_ROWS, None))


def _batch_sums(block: Block, shift: np.ndarray, decay: np.ndarray) -> _BatchSums:
    rows = np.column_stack([np.ones(len(block.T)), block.X - shift, block.T])
    weights = given_weights(block)
    ages = np.arange(len(rows))[::-1]
    by_factor = {}
    for factor in set(decay):
        age_weights = factor**ages
        counted = np.flatnonzero(age_weights > 1e-30)  # the rest would be slow, denormal numbers
        scaled = np.sqrt(weights * age_weights)[counted, None] * rows[counted]
        by_factor[factor] = scaled.T @ scaled
    total = np.array([by_factor[factor] for factor in decay])
    return _BatchSums(total, decay ** len(rows), _observations(weights), _last_rows(block))


def _summed(state: OnlineState, blocks: Source) -> _BatchSums | None:
    return blocks.reduce(
        partial(_batch_sums, shift=state.shift, decay=state.online_layers.decay), _BatchSums.then
    )


def add(state: OnlineState, blocks: Source) -> None:
    """Learn many rows at once. The output layers are scored on the whole batch, as it was predicted."""
    online_layers, batch = state.online_layers, _summed(state, blocks)
    if batch is None:
        return
    last = batch.last
    if state.half_life is not None:
        _run(state, last, online.SCORE)
    online_layers.sums[:] = batch.after(online_layers.sums)
    state.observations += batch.observations
    solve(state)
    if state.half_life is None and len(online_layers.bounds):
        U = np.empty((1 + len(state.shift), last.T.shape[1]))
        report(state, U)
        penalty = sums.penalties(online_layers.ridge[0], len(state.shift), True)
        Y = leave_one_out_outputs(last.X, U, last, leading_sums(state), penalty)
        online.calibrate(
            online_layers.log_losses, online_layers.bounds, Y, last.T, given_weights(last).astype(float)
        )


def replay(state: OnlineState, blocks: Source) -> None:
    """Learn the fit's rows again, in their order, and the last of them one by one."""
    single_rows = max(int(_REPLAYED_WORK / len(state.shift) ** 2), 50)
    last = batches.take(blocks.reduce(_in_time_order, _last_in_time_order), slice(-single_rows, None))
    online_layers = state.online_layers
    online_layers.sums[:] = 0
    online_layers.log_losses[:] = 0
    state.eps = sums.FLOAT64_EPS
    if earlier := _summed(state, blocks.map(partial(_without, numbers=last.numbers))):
        online_layers.sums[:] = earlier.sums
        solve(state)
    else:
        online_layers.layers[:, :, : 1 + len(state.shift)] = 0
    _run(state, last, online.UPDATE)
    solve(state)


def _in_time_order(block: Block) -> Block:
    if block.times is not None and (block.times[1:] < block.times[:-1]).any():
        raise SlfnError(
            "half_life takes the rows in their order, and split.time has another. Sort them by it."
        )
    return _last_rows(block)


def _last_in_time_order(a: Block, b: Block) -> Block:
    return _in_time_order(batches.join([a, b]))


def _without(block: Block, numbers: np.ndarray) -> Block | None:
    kept = np.flatnonzero(~np.isin(block.numbers, numbers))
    return batches.take(block, kept) if len(kept) else None


def add_classes(state: OnlineState, old: ClassDecoder, new: ClassDecoder) -> None:
    """Widen the sums for new classes.

    Every earlier row is −1 for a new class, so its column is minus the constant column.
    """
    k, online_layers = 1 + len(state.shift), state.online_layers
    origin = np.r_[np.arange(k), np.zeros(new.outputs, int)]
    for i, (known, labels) in enumerate(zip(old.labels, new.labels, strict=True)):
        origin[k + new.class_bounds[i] + np.searchsorted(labels, known)] = (
            k + old.class_bounds[i] + np.arange(len(known))
        )
    signs = np.where((origin == 0) & (np.arange(len(origin)) > 0), -1.0, 1.0)
    wider = np.ascontiguousarray(online_layers.sums[:, origin[:, None], origin] * signs * signs[:, None])
    state.online_layers = online_layers._replace(
        sums=wider,
        layers=np.zeros((len(wider), new.outputs, len(origin))),
        inverses=np.zeros_like(wider),
        log_losses=online_layers.log_losses
        * (old.outputs > len(old.labels)),  # one class says nothing of doubt
        bounds=bounds_of(new),
    )
    solve(state)


def discount(state: OnlineState, weight: float) -> None:
    """Multiply the weight of every row so far."""
    state.online_layers.sums[:] *= weight
    solve(state)


def carry_over(state: OnlineState, old: np.ndarray, new: np.ndarray) -> None:
    """Make the sums those of another hidden layer, from both layers' outputs on rows like the earlier ones.

    The new units are taken for a linear function of the old ones, plus noise of the size that this leaves.
    """
    shift = new.mean(axis=0)
    before = np.column_stack([np.ones(len(old)), old - state.shift])
    after = np.column_stack([np.ones(len(new)), new - shift])
    k = before.shape[1]
    gram = sums.Gram.of(before, after)
    linear = np.eye(state.online_layers.sums.shape[1])
    linear[:k, :k] = _solution(gram, k - 1, sums.smallest_ridge(gram, k - 1, True))[0]
    noise = after - before @ linear[:k, :k]
    for layer_sums in state.online_layers.sums:
        layer_sums[:] = linear.T @ layer_sums @ linear
        layer_sums[:k, :k] += layer_sums[0, 0] * (noise.T @ noise) / len(noise)
        layer_sums[:] = (layer_sums + layer_sums.T) / 2
    state.shift = shift
    solve(state)
