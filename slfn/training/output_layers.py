"""A stream's output layers, each with its own half-life and ridge. A block's X holds hidden outputs here."""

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
_FADING = ((300, 0.01), (100, 1e-4), (30, 0.3), (8, 0.01))
_RIDGES = (0.01, 1e-4, 0.3)
_SCORED_ROWS = 1000  # the last of a batch
_REPLAYED_WORK = 1e8  # rows × units², for a second or so
# The growth in rows after which single rows have the ridge chosen again: alone, and beside fading memories.
_GROWTH_ALONE, _GROWTH_BESIDE = 1.005, 1.2
_NO_WEIGHTS = np.zeros(0)
_CURVATURE = 0.1  # about that of a row's log-loss, by the logarithm of the sharpness


def begin(
    half_life: float | str | None, ridge: float | str, so_far: sums.Sums, targets: Decoder
) -> OnlineState:
    """Memories that all start from these sums."""
    if half_life == AUTO:
        pairs = [(np.inf, 0.0), *_FADING]
    else:
        pairs = [
            (float(half_life or np.inf), own) for own in (_RIDGES if half_life and ridge == AUTO else [0])
        ]
    lives, ridges = np.array(pairs).T.copy()
    ridges = ridges * so_far.gram[0, 0] / so_far.rows if ridge == AUTO else np.full(len(pairs), float(ridge))
    count, side, outputs = len(pairs), len(so_far.gram), targets.outputs
    record = np.zeros(len(online.INVERSE_TEMPERATURES))
    if isinstance(targets, ClassDecoder):
        weight = so_far.gram[0, 0] * min(1, _SCORED_ROWS / so_far.rows)
        record = (
            _CURVATURE / 2 * weight * np.log(online.INVERSE_TEMPERATURES / targets.inverse_temperature) ** 2
        )
    memories = online.OnlineLayers(
        0.5 ** (1 / lives),
        ridges,
        np.tile(sums.symmetric(so_far.gram.astype(np.float64)), (count, 1, 1)),
        np.zeros((count, outputs, side)),
        np.zeros((count, side, side)),
        np.zeros(count),
        np.zeros(count),
        record,
        bounds_of(targets),
    )
    stream = OnlineState(half_life, ridge, memories, so_far.shift.astype(np.float64), so_far.eps, so_far.rows)
    solve(stream)
    return stream


def leading_sums(stream: OnlineState) -> sums.Sums:
    gram = stream.memories.sums[stream.memories.losses.argmin()]
    return sums.Sums(np.triu(gram), stream.shift, stream.observations, stream.eps)


def report(stream: OnlineState, U: np.ndarray) -> None:
    """U ← the leader's output layer."""
    stream.leader, stream.inverse_temperature = online.report(stream.memories, stream.shift, U)


def leading_settings(stream: OnlineState) -> dict[str, float | None]:
    leader, half_life = stream.leader, stream.half_life
    if half_life == AUTO:
        half_life = _FADING[leader - 1][0] if leader else None
    return {"ridge": stream.memories.ridge.item(leader), "half_life": half_life and float(half_life)}


def solve(stream: OnlineState) -> None:
    """Every output layer afresh from its sums."""
    memories, k = stream.memories, 1 + len(stream.shift)
    for m, layer in enumerate(memories.layers):
        if memories.decay[m] < 1:
            solution = _solution(sums.Gram(memories.sums[m], sums.FLOAT64_EPS), k - 1, memories.ridge[m])[0]
        else:
            memories.ridge[m], solution = _as_one_fit(
                stream, sums.Gram(np.triu(memories.sums[m]), stream.eps)
            )
        layer[:, :k], layer[:, k:] = solution.T, -np.eye(len(layer))
    memories.ridge_left[:], stream.solved_at = 0, stream.observations


def _solution(gram: sums.Gram, units: int, ridge: float) -> tuple[np.ndarray, float]:
    return sums.solve(gram, sums.penalties(ridge, units, True))


def _as_one_fit(stream: OnlineState, gram: sums.Gram) -> tuple[float, np.ndarray]:
    units = len(stream.shift)
    at = partial(_solution, gram, units)
    try:
        if stream.ridge != AUTO:
            return float(stream.ridge), at(float(stream.ridge))[0]
        ridge, (solution, _) = solve_at_best_ridge(at, gram, units, True, stream.observations)
        return ridge, solution
    except sums.LostPrecision:
        ridge = 2 * sums.smallest_ridge(gram, units, True)
        message = f"The first rows were summed in float32, which needs ridge={ridge:.3g}. Start in float64."
        warnings.warn(message, SlfnWarning, stacklevel=1)
        return ridge, at(ridge)[0]


def _observations(weights: np.ndarray) -> float:
    return float(weights.sum()) if are_counts(weights) else len(weights)


def _run(stream: OnlineState, rows: Block, effort: int) -> None:
    U, weights = np.empty((1 + len(stream.shift), rows.T.shape[1])), given_weights(rows).astype(np.float64)
    online.step(stream.memories, stream.shift, rows.X, rows.T, weights, effort, U)


def step(
    stream: OnlineState, H: np.ndarray, T: np.ndarray, weights: np.ndarray | None, U: np.ndarray
) -> None:
    """Learn a few rows, one after the other, and `report`."""
    stream.observations += len(H) if weights is None else _observations(weights)
    weights = _NO_WEIGHTS if weights is None else np.ascontiguousarray(weights, np.float64)
    effort = online.UPDATE if stream.half_life == AUTO else online.SOLVE
    stream.leader, stream.inverse_temperature = online.step(
        stream.memories, stream.shift, H, T, weights, effort, U
    )
    alone = stream.half_life is None and stream.ridge == AUTO
    if stream.observations >= stream.solved_at * (_GROWTH_ALONE if alone else _GROWTH_BESIDE):
        solve(stream)
        report(stream, U)


class _Stretch(NamedTuple):
    """Consecutive rows: their sums in each memory as the stretch ends, and the last of them."""

    sums: np.ndarray
    left: np.ndarray  # of the sums from before it
    observations: float
    last: Block

    def then(self, later: "_Stretch") -> "_Stretch":
        total, observations = later.after(self.sums), self.observations + later.observations
        return _Stretch(total, self.left * later.left, observations, _last_rows(self.last, later.last))

    def after(self, earlier: np.ndarray) -> np.ndarray:
        return self.left[:, None, None] * earlier + self.sums


def _last_rows(*blocks: Block) -> Block:
    return batches.take(batches.join(blocks), slice(-_SCORED_ROWS, None))


def _stretch(block: Block, shift: np.ndarray, decay: np.ndarray) -> _Stretch:
    rows, weights = np.column_stack([np.ones(len(block.T)), block.X - shift, block.T]), given_weights(block)
    ages, by_rate = np.arange(len(rows))[::-1], {}
    for rate in set(decay):
        fading = rate**ages
        counted = np.flatnonzero(fading > 1e-30)  # the rest would be slow, denormal numbers
        scaled = np.sqrt(weights * fading)[counted, None] * rows[counted]
        by_rate[rate] = scaled.T @ scaled
    total = np.array([by_rate[rate] for rate in decay])
    return _Stretch(total, decay ** len(rows), _observations(weights), _last_rows(block))


def _summed(stream: OnlineState, blocks: Source) -> _Stretch | None:
    return blocks.reduce(partial(_stretch, shift=stream.shift, decay=stream.memories.decay), _Stretch.then)


def add(stream: OnlineState, blocks: Source) -> None:
    """Learn many rows at once. The memories are scored on the batch as a whole, as it was predicted."""
    memories, stretch = stream.memories, _summed(stream, blocks)
    if stretch is None:
        return
    last = stretch.last
    if stream.half_life is not None:
        _run(stream, last, online.SCORE)
    memories.sums[:] = stretch.after(memories.sums)
    stream.observations += stretch.observations
    solve(stream)
    if stream.half_life is None and len(memories.bounds):
        report(stream, U := np.empty((1 + len(stream.shift), last.T.shape[1])))
        penalty = sums.penalties(memories.ridge[0], len(stream.shift), True)
        Y = leave_one_out_outputs(last.X, U, last, leading_sums(stream), penalty)
        online.calibrate(memories.log_losses, memories.bounds, Y, last.T, given_weights(last).astype(float))


def replay(stream: OnlineState, blocks: Source) -> None:
    """Learn again, in their order, the rows that the stream began from; the last of them one by one."""
    memories, last = stream.memories, blocks.reduce(_in_time_order, _last_in_time_order)
    last = batches.take(last, slice(-max(int(_REPLAYED_WORK / len(stream.shift) ** 2), 50), None))
    memories.sums[:], memories.log_losses[:], stream.eps = 0, 0, sums.FLOAT64_EPS
    if earlier := _summed(stream, blocks.map(partial(_without, numbers=last.numbers))):
        memories.sums[:] = earlier.sums
        solve(stream)
    else:
        memories.layers[:, :, : 1 + len(stream.shift)] = 0
    _run(stream, last, online.UPDATE)
    solve(stream)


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


def add_classes(stream: OnlineState, old: ClassDecoder, new: ClassDecoder) -> None:
    """Every earlier row is −1 for a class that comes late: its column is minus the constant column."""
    k, memories = 1 + len(stream.shift), stream.memories
    origin = np.r_[np.arange(k), np.zeros(new.outputs, int)]
    for i, (known, labels) in enumerate(zip(old.labels, new.labels, strict=True)):
        origin[k + new.class_bounds[i] + np.searchsorted(labels, known)] = (
            k + old.class_bounds[i] + np.arange(len(known))
        )
    signs = np.where((origin == 0) & (np.arange(len(origin)) > 0), -1.0, 1.0)
    wider = np.ascontiguousarray(memories.sums[:, origin[:, None], origin] * signs * signs[:, None])
    stream.memories = memories._replace(
        sums=wider,
        layers=np.zeros((len(wider), new.outputs, len(origin))),
        inverses=np.zeros_like(wider),
        log_losses=memories.log_losses * (old.outputs > len(old.labels)),  # one class says nothing of doubt
        bounds=bounds_of(new),
    )
    solve(stream)


def discount(stream: OnlineState, weight: float) -> None:
    """Multiply the weight of every row so far."""
    stream.memories.sums[:] *= weight
    solve(stream)


def carry_over(stream: OnlineState, old: np.ndarray, new: np.ndarray) -> None:
    """Make the sums those of another hidden layer, from both layers' outputs on rows like the earlier ones.

    The new units are taken for a linear function of the old ones, plus noise of the size that this leaves.
    """
    before, shift = np.column_stack([np.ones(len(old)), old - stream.shift]), new.mean(axis=0)
    after, k = np.column_stack([np.ones(len(new)), new - shift]), before.shape[1]
    gram = sums.Gram.of(before, after)
    linear = np.eye(stream.memories.sums.shape[1])
    linear[:k, :k] = _solution(gram, k - 1, sums.smallest_ridge(gram, k - 1, True))[0]
    noise = after - before @ linear[:k, :k]
    for own in stream.memories.sums:
        own[:] = linear.T @ own @ linear
        own[:k, :k] += own[0, 0] * (noise.T @ noise) / len(noise)
        own[:] = (own + own.T) / 2
    stream.shift = shift
    solve(stream)
