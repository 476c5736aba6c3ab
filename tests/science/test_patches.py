"""Patches, rounded weights and distortions, against their plain definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from slfn import SlfnError
from slfn.activations import Tanh
from slfn.core.network import Layer, PatchLayer
from slfn.core.patches import Patches
from slfn.core.protocols import Block
from slfn.core.rounding import BITS, rounded_hidden, rounded_output
from slfn.minibatch.distortion import distorted


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 7), st.sampled_from([1, 9, 300]))
@settings(derandomize=True, max_examples=40, deadline=None)
def test_a_layer_of_patches_is_a_dense_layer_with_zeros(height, width, side, rows):
    rng = np.random.default_rng(0)
    patches = Patches((height, width), min(side, height, width))
    X = rng.normal(size=(rows, height * width))
    W = patches.restricted(rng.normal(size=(height * width + 1, 5)), X, rng)
    for unit in W[:-1].T:
        lines, columns = np.nonzero(unit.reshape(height, width))
        assert (len(lines), np.ptp(lines) + 1, np.ptp(columns) + 1) == (patches.side**2, *[patches.side] * 2)

    sparse, dense = PatchLayer(Tanh(), W, np.float32, patches), Layer(Tanh(), W, np.float32)
    hidden = dense.forward(X)
    np.testing.assert_allclose(sparse.forward(X).H, hidden.H, atol=1e-5)
    E = rng.normal(size=(rows, 5)).astype(np.float32)
    gradient = sparse.chain(sparse.backward(X, hidden, E.copy()))
    np.testing.assert_allclose(gradient, dense.backward(X, hidden, E.copy()) * (W != 0), atol=1e-4)
    np.testing.assert_allclose(sparse.input_gradient(X, E), dense.input_gradient(X, E), atol=1e-4)


def test_weights_beyond_a_square_are_refused():
    with pytest.raises(SlfnError, match="cannot work with patch=2"):
        Patches((3, 3), 2).windows(np.ones((10, 1)))


@pytest.mark.parametrize(("bits", "least_error"), [(2, 0.1188), (3, 0.03744), (4, 0.01154)])
def test_rounding_a_normal_has_the_least_error_in_maxs_table(bits, least_error):
    W = np.append(norm.ppf((np.arange(20_000) + 0.5) / 20_000), 7.7)[:, None]
    for rounded in (rounded_hidden(W, bits), rounded_output(W, bits)):
        assert np.mean((rounded - W) ** 2) == pytest.approx(least_error, rel=0.01)
        assert rounded[-1] == 7.7


@pytest.mark.parametrize("bits", BITS)
def test_a_unit_has_no_more_values_than_its_bits_can_tell_apart(bits):
    W = np.random.default_rng(0).standard_cauchy((5000, 3)) * [1, 1e-9, 0]
    rounded = rounded_hidden(W, bits)
    assert np.isfinite(rounded).all()
    assert max(len(np.unique(unit)) for unit in rounded[:-1].T) <= 2**bits


def distort(images, strength):
    pool = Block(0, images.reshape(len(images), -1).copy(), np.arange(len(images), dtype=float)[:, None])
    order = np.arange(len(images))[::-1].copy()
    blocks = list(distorted(pool, order, images.shape[1:], strength, 16, np.random.default_rng(0)))
    np.testing.assert_array_equal(pool.X, images.reshape(len(images), -1))
    rows = np.concatenate([block.T[:, 0] for block, _ in blocks])
    assert sorted(rows) == list(range(len(images)))
    return np.vstack([block.X for block, _ in blocks])[rows.argsort()].reshape(images.shape)


def test_no_strength_leaves_each_image_with_its_target():
    images = np.random.default_rng(0).random((70, 5, 8), np.float32)
    np.testing.assert_allclose(distort(images, 0), images, atol=1e-6)


def test_a_distortion_moves_a_spot_a_little_and_keeps_any_background():
    lines, columns = np.indices((20, 30))
    spot = np.exp(-((lines - 9.5) ** 2 + (columns - 14.5) ** 2) / 8)
    spots = 5 - distort(np.tile(5 - spot, (3200, 1, 1)).astype(np.float32), 1)
    np.testing.assert_allclose(spots[:, 0], 0, atol=0.01)
    moves = (spots * columns).sum(axis=(1, 2)) / spots.sum(axis=(1, 2)) - 14.5
    assert abs(moves.mean()) < 0.5 < moves.std() < np.abs(moves).max() < 4
