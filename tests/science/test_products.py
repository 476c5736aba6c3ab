"""The float32 product kernel, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slfn.core.linalg import products

sizes = st.integers(1, 140) | st.sampled_from([256, 257, 600, 1030])


@pytest.fixture(autouse=True, scope="module")
def _at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_MIN_WORK", 1)
        yield


def matrix(rng, rows, columns, share=1.0):
    return rng.standard_normal((rows, columns), np.float32) * (rng.random((rows, columns)) < share)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(sizes, sizes, sizes, st.booleans(), st.sampled_from([0, 0.05, 1]))
def test_the_product_is_numpys_and_writes_nothing_else(rows, inner, columns, transposed, share):
    rng = np.random.default_rng(rows)
    A = matrix(rng, inner, rows, share).T if transposed else matrix(rng, rows, inner, share)
    B = matrix(rng, inner, columns)
    frame = np.full((rows + 2, columns + 2), 7, np.float32)
    products.product(A, B, frame[1:-1, 1:-1])
    np.testing.assert_allclose(frame, np.pad(A @ B.astype(float), 1, constant_values=7), atol=3e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(sizes, sizes, st.sampled_from([np.float32, np.float64]))
def test_the_upper_product_has_zeros_below(rows, columns, dtype):
    H = matrix(np.random.default_rng(rows), rows, columns, 0.5).astype(dtype)
    np.testing.assert_allclose(
        products.upper_product(H), np.triu(H.T @ H.astype(float)), rtol=1e-5, atol=3e-4
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_a_nan_among_zeros_reaches_its_row_alone(transposed):
    A = np.zeros((20, 50), np.float32, "F" if transposed else "C")
    A[19, 49] = np.nan
    is_nan = np.isnan(products.product(A, np.ones((50, 9), np.float32)))
    assert is_nan[19].all()
    assert not is_nan[:19].any()


def test_shapes_that_do_not_fit_are_refused():
    A = np.ones((8, 8), np.float32)
    for B, out in (A[:7], None), (A, np.empty((7, 8), np.float32)):
        with pytest.raises(ValueError, match=r"Shapes|mismatch"):
            products.product(A, B, out)
