"""`data.weight`: a column of row weights."""

import numpy as np
import pandas as pd
import pytest

from slfn.commands.predict import main as predict
from slfn.fit.fitting import TrainingData, fit
from slfn.model.file import save_model
from slfn.settings.settings import Settings

ROWS = 200
TABLE = pd.DataFrame({"x": np.arange(ROWS) % 67 / 8, "w": np.arange(ROWS) % 5 / 2, "y": np.arange(ROWS) / 7})


def weights_of(rows):
    return rows.first(lambda chunk: chunk.weights)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}], ids=["points", "commas"])
def test_the_column_weighs_the_rows_and_is_no_input(read, save, stream, options):
    loaded = read(save(TABLE.to_csv(index=False, **options)), weight="w", stream=stream)
    assert weights_of(loaded.dataset.all).tolist() == TABLE["w"].tolist()
    assert list(loaded.numbers) == ["x"]


def test_a_model_learns_the_weighted_mean_and_predicts_without_the_column(read, save, tmp_path):
    x = np.random.default_rng(0).uniform(size=1000).round(6)
    is_heavy = np.arange(1000) % 2
    table = pd.DataFrame({"x": x, "w": 1 + 8 * is_heavy, "y": x + 10 * is_heavy})
    data = read(save(table.to_csv(index=False)), weight="w").dataset
    model = fit(Settings(algo="elm", hidden=4), TrainingData(data.all, None, data.task, ["y"])).model
    save_model(model, tmp_path / "model.npz")
    predict([str(tmp_path / "model.npz"), str(save("x\n0.5\n", "new.csv")), "-o", str(tmp_path / "out.csv")])
    assert pd.read_csv(tmp_path / "out.csv")["prediction"][0] == pytest.approx(9.5, abs=0.3)


def test_a_test_file_may_have_the_weights_or_not(read, save):
    path = save(TABLE[:150].to_csv(index=False))
    weighted = save(TABLE[150:][["y", "w", "x"]].to_csv(index=False), "weighted.csv")
    plain = save(TABLE[150:][["x", "y"]].to_csv(index=False), "plain.csv")
    assert weights_of(read(path, weight="w", test_path=str(weighted)).dataset.test).tolist() == [
        *TABLE["w"][150:]
    ]
    loaded = read(path, weight="w", test_path=str(plain))
    assert weights_of(loaded.dataset.test) is None
    assert "has no column 'w'" in loaded.notes


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (-1, "row 5, column 'w': data.weight is negative"),
        (None, "row 5, column 'w': data.weight needs a value"),
        ("heavy", "row 5, column 'w': 'heavy' is not a number"),
        (np.inf, "row 5, column 'w': the value is infinite"),
    ],
)
def test_a_bad_weight_is_named(refusal, save, cell, message):
    table = TABLE.astype({"w": object})
    table.loc[3, "w"] = cell
    assert message in refusal(save(table.to_csv(index=False)), weight="w")


def test_a_column_that_cannot_hold_the_weights_is_refused(refusal, save):
    path = save(TABLE.assign(w=0).to_csv(index=False))
    assert "is 0 in every row" in refusal(path, weight="w")
    assert "'y' is the target" in refusal(path, weight="y")
    assert "no column 'v'. Set data.weight" in refusal(path, weight="v")
