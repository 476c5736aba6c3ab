"""A model stores a category only if it is common or has an effect."""

import numpy as np
import pandas as pd
import pytest

from slfn.core.rows.blocks import chunks_of
from slfn.data.columns.encoding import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore:The model leaves out")


def stored(columns, y, fit=TableEncoder.fit):
    """The stored categories of the column a."""
    encoder = fit(chunks_of(pd.DataFrame(columns), np.reshape(y, (len(y), -1))))
    return set(getattr(encoder.columns[0], "codes", ()))


def names(codes):
    return [f"user{code}@mail.example" for code in codes]


@pytest.mark.parametrize("rows_each", [2, 5])
@pytest.mark.parametrize(
    "target",
    [
        lambda rng, x: x + rng.normal(size=len(x)),
        lambda rng, x: np.exp(x + rng.normal(0, 2, len(x))),
        lambda rng, x: np.where(rng.random(len(x)) < 0.05, "fraud", "legit"),
        lambda rng, x: rng.integers(4, size=len(x)),
    ],
    ids=["normal", "skewed", "rare event", "four classes"],
)
def test_rare_values_without_an_effect_are_seldom_stored(rows_each, target):
    emails, counts = names(np.arange(400) // rows_each), []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=400)
        counts.append(len(stored({"a": emails, "x": x}, target(rng, x))))
    assert np.count_nonzero(counts) <= 1  # a significance test has false alarms


def test_common_values_stay_beside_rare_ones_that_go():
    rng = np.random.default_rng(0)
    cells = ["late"] * 100 + ["early"] * 10 + [None] * 2 + names(np.arange(200) // 2)
    y = rng.normal(size=312) + 5 * (np.arange(312) < 100)
    assert stored({"a": cells}, y) == {"late", "early", ""}
    assert len(stored({"a": cells}, y, lambda rows: TableEncoder.draft(rows, keep_rare=True)[0])) == 103


@pytest.mark.parametrize("labels", [False, True])
def test_rare_values_with_effects_stay(labels):
    rng = np.random.default_rng(0)
    codes = np.arange(900) // 3
    y = rng.normal(size=300)[codes] + rng.normal(size=900)
    assert len(stored({"a": names(codes)}, np.where(y > 0, "yes", "no") if labels else y)) == 300


def test_an_effect_is_found_behind_stronger_ones():
    rng = np.random.default_rng(0)
    weak, strong, x = np.arange(2000) // 4, rng.permutation(2000) // 8, rng.normal(size=2000)
    y = rng.normal(size=500)[weak] + rng.normal(0, 5, 250)[strong] + 30 * x + rng.normal(0, 0.3, 2000)
    assert len(stored({"a": names(weak), "b": names(strong), "x": x}, y)) == 500


def test_one_value_with_an_effect_does_not_bring_the_others_in():
    rng = np.random.default_rng(0)
    codes = np.arange(600) // 3
    assert stored({"a": names(codes)}, rng.normal(size=600) + 6 * (codes == 7)) == set(names([7]))


def test_duplicate_rows_are_no_sign_of_an_effect():
    x, y = np.tile(np.random.default_rng(0).normal(size=(2, 400)), 2)
    assert not stored({"a": names(np.arange(400) // 2) * 2, "x": x}, y)
