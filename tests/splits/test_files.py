"""How a user's file, or a named set, is divided."""

import numpy as np
import pandas as pd
import pytest

from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError
from slfn.fit.fitting import TrainingData, fit, refit
from slfn.settings.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def numbers(rows):
    return np.concatenate(rows.reduce(lambda chunk: [chunk.numbers]))


def sides(data):
    return [numbers(rows).tolist() for rows in (data.train, data.val, data.test)]


def fitted(data, **keys):
    return fit(
        Settings(**{"algo": "elm", "hidden": 16} | keys), TrainingData(data.train, data.val, data.task)
    )


def measurements(rng, rows, labels=None):
    table = pd.DataFrame(rng.normal(size=(rows, 4)).round(5)).add_prefix("x")
    return table.assign(y=rng.normal(size=rows) if labels is None else rng.choice(list(labels), rows))


def test_rows_keep_their_positions_in_the_file_and_streaming_changes_no_side(rng, divide):
    table = measurements(rng, 2500, "abc")
    table.loc[::5, "y"] = None
    data = divide(table)
    assert (data.train_rows, data.val_rows, data.test_rows) == (1400, 200, 400)
    assert sorted(np.concatenate(sides(data))) == numbers(data.all).tolist() == table.dropna().index.tolist()
    assert sides(divide(table, stream=True)) == sides(data) != sides(divide(table, seed=1))


def test_copies_of_coin_flips_share_a_side(rng, divide):
    data = divide(pd.concat([measurements(rng, 200, "ab")] * 4))
    assert sum(len({row % 200 for row in side}) for side in sides(data)) == 200
    assert "600 rows repeat" in "".join(data.notes)


def test_classes_of_two_rows_all_reach_the_model(rng, divide):
    kinds = np.r_[np.arange(300) % 2, 2 + np.arange(80) // 2]
    data = divide({"x": 8 * kinds + rng.normal(size=380), "y": [f"kind {i}" for i in kinds]})
    assert len(fitted(data).model.decoder.labels[0]) == 42


@pytest.mark.parametrize(("labels", "split"), [(None, {}), ("abc", {}), (None, {"folds": 3, "fold": 1})])
def test_noise_for_the_test_targets_changes_neither_the_rows_nor_the_model(rng, divide, labels, split):
    table = measurements(rng, 300, labels)
    table = pd.concat([table, table[:60]], ignore_index=True)
    data, noisy = divide(table, **split), table.copy()
    noisy.loc[numbers(data.test), "y"] = measurements(rng, data.test_rows, labels)["y"].to_numpy()
    other = divide(noisy, **split)
    assert sides(other) == sides(data)
    np.testing.assert_array_equal(fitted(other).model.network.U, fitted(data).model.network.U)


def test_a_test_files_rows_that_were_trained_on_are_counted_and_not_scored(rng, divide):
    table = measurements(rng, 300)
    data = divide(table[:200], test=table[120:])
    assert (data.unscored_rows, numbers(data.test).tolist()) == (80, list(range(80, 180)))
    assert sorted(numbers(data.all)) == list(range(200))
    with pytest.raises(SlfnError, match="Every row of"):
        divide(table, test=table[:50])


def test_a_test_file_of_few_possible_rows_is_scored_whole(rng, divide):
    table = pd.DataFrame(rng.choice(["u", "v"], (600, 3)), columns=["a", "b", "y"])
    assert divide(table[:400], test=table[400:]).test_rows == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_trait_of_the_group_cannot_be_learnt(rng, divide, stream):
    patient = rng.integers(60, size=900)
    table = measurements(rng, 60).loc[patient].assign(patient=[f"P{i}" for i in patient])
    table = table[["patient", "x0", "x1", "x2", "x3", "y"]].assign(x0=table.x0 + rng.normal(0, 0.01, 900))
    data = divide(table, stream=stream, group="patient")
    assert sum(len(set(patient[side])) for side in sides(data)) == 60
    assert fitted(data, hidden=128).val_error > 0.9 * table.y.iloc[numbers(data.val)].std()


def test_time_orders_training_validation_and_test_rows(rng, divide):
    days = rng.permutation(400)
    table = measurements(rng, 400)
    table.insert(0, "day", pd.Timestamp("2021") + pd.to_timedelta(days, "D"))
    spans = [(days[side].min(), days[side].max()) for side in sides(divide(table, time="day"))]
    assert spans == [(0, 279), (280, 319), (320, 399)]


def test_a_refit_keeps_its_intervals(rng, divide):
    table = measurements(rng, 5000)
    table["y"] = table.x0 + table.y * np.exp(table.x1 / 2)
    data, new = divide(table[:3000]), table[3000:]
    again = refit(fitted(data, algo="wa_usa", epochs=5), TrainingData(data.all, None, data.task))
    lower, upper = (bound[:, 0] for bound in again.model.answer(new).interval(0.9))
    assert 0.86 < new.y.between(lower, upper).mean() < 0.94


def test_a_named_set_keeps_its_split_and_can_be_folded():
    order = np.random.default_rng(3).permutation(442)
    assert (
        np.concatenate(sides(load(DataConfig(name="diabetes"), SplitConfig(), 3))).tolist() == order.tolist()
    )
    tested = [numbers(load(DataConfig(name="digits"), SplitConfig(3, fold), 0).test) for fold in range(3)]
    assert sorted(np.concatenate(tested)) == list(range(1797))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"folds": 5, "fold": 0, "group": "x0"}, "too few different values of 'x0' to split into 5 folds"),
        ({"time": "x1"}, "too few different values of 'x1'"),
        ({"folds": 2, "fold": 2}, "split.fold=2 is not valid"),
        ({"fold": 0}, "add split.folds"),
        ({"folds": 2, "fold": 0, "test": {"y": [1]}}, "each choose the test rows"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(rng, divide, keys, message):
    with pytest.raises(SlfnError, match=message):
        divide(measurements(rng, 60).assign(x0=np.arange(60) % 3, x1=7), **keys)
