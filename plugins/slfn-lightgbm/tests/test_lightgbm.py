"""The baseline, from the command line, against LightGBM called directly."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor


def test_a_run_predicts_as_lightgbm_does_with_categories_and_gaps(tmp_path):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(12, size=800), rng.normal(size=800).round(3)
    y = (rng.normal(size=12)[shop] + np.abs(x)).round(3)
    table = pd.DataFrame({"shop": [f"s{at}" for at in shop], "x": np.where(x > 1.5, np.nan, x), "y": y})
    table[:600].to_csv(tmp_path / "train.csv", index=False)
    table[600:].to_csv(tmp_path / "test.csv", index=False)
    keys = "algo=lightgbm data=file data.path=train.csv data.test_path=test.csv"
    keys += " data.validation=0 hydra.run.dir=run"
    done = subprocess.run(
        [sys.executable, "-m", "slfn", *keys.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")

    X = table[["shop", "x"]].astype({"shop": "category"})
    direct = LGBMRegressor(verbose=-1).fit(X[:600], y[:600]).predict(X[600:])
    ours = pd.read_parquet(tmp_path / "run" / "predictions.parquet")
    np.testing.assert_allclose(ours["prediction"], direct[ours["row"]], atol=1e-6)
    assert "slfn-lightgbm" in json.loads((tmp_path / "run" / "result.json").read_text())["versions"]["algo"]
