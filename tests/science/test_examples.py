"""The sample of training rows, and the work on it that waits until it is needed."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from slfn import SLFNClassifier
from slfn.calibration import temperature
from slfn.core.protocols import Block
from slfn.core.rows.blocks import chunks_of
from slfn.core.rows.examples import FEW_EXAMPLES, Examples
from slfn.preprocessing.sampling import Size, draw_sample

X = np.random.default_rng(0).standard_normal((9000, 3), np.float32)
LABELS = X[:, 0] + X[:, 1] ** 2 > 1


def test_the_few_are_the_first_of_all_however_the_rows_are_cut():
    rows = chunks_of(X, LABELS)
    whole, cut = (
        Examples(
            draw_sample(
                source,
                lambda chunk: Block(chunk.start, chunk.X, chunk.y, **chunk.identity()),
                rows.reduce(Size.of),
                3,
                0,
            )
        )
        for source in (rows, replace(rows, whole=None))
    )
    np.testing.assert_array_equal(whole.all.numbers, cut.all.numbers)
    for drawn in whole, cut:
        np.testing.assert_array_equal(drawn.few.X, X[drawn.all.numbers[:FEW_EXAMPLES]])


def test_calibration_waits_and_never_depends_on_the_callers_rows(monkeypatch):
    expected, calls, calibrate = (
        SLFNClassifier("elm", hidden=20).fit(X, LABELS).predict_proba(X),
        [],
        temperature.inverse_temperature,
    )
    monkeypatch.setattr(
        temperature, "inverse_temperature", lambda *given: calls.append(1) or calibrate(*given)
    )
    model = SLFNClassifier("elm", hidden=20).fit(overwritten := X.copy(), LABELS)
    model.predict(X)
    overwritten[:] = 0
    assert not calls
    stored = pickle.dumps(model)
    assert len(stored) < X[:FEW_EXAMPLES].nbytes
    for copy in model, pickle.loads(stored):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
    assert len(calls) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_elm_is_in_float64_whatever_its_input(dtype):
    assert SLFNClassifier("elm", hidden=20).fit(X.astype(dtype), LABELS).params_["dtype"] == "float64"
