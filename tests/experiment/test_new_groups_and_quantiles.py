"""What a single job measures beyond its test metrics: the error on new groups, and quantiles."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

FILE = ("data=file", "data.path=rows.csv", "hydra.run.dir=run")
SMALL = ("algo=elm", "hidden=300", "refit=false")


def write_customers(between, classify=False):
    """Write 100 customers with 12 rows each, whose own levels have this standard deviation."""
    rng = np.random.default_rng(0)
    who, x = np.arange(100).repeat(12), rng.normal(size=1200)
    y = x + rng.normal(0, between, 100)[who] + rng.normal(0, 0.3, 1200)
    table = {"x": x, "customer": [f"C{number}" for number in who]}
    pd.DataFrame(table).assign(y=np.where(y > 0, "up", "down") if classify else y).to_csv(
        "rows.csv", index=False
    )


def result():
    return json.loads(Path("run/result.json").read_text())


def test_a_job_gives_the_error_on_customers_that_training_did_not_see(cli):
    write_customers(between=3)
    assert "split.group=customer" in cli(*FILE).out
    assert result()["new_groups_column"] == "customer"
    assert result()["metrics"]["test_error"] < 0.7
    assert 2 < result()["metrics"]["new_groups_error"] < 4.5


def test_a_classifier_does_too(cli):
    write_customers(between=3, classify=True)
    assert "split.group=customer" in cli(*FILE, *SMALL).out
    assert result()["metrics"]["new_groups_error"] > result()["metrics"]["test_error"] + 0.1


def test_so_does_a_job_in_time_order(cli):
    write_customers(between=3)
    months = np.tile(pd.date_range("2024", periods=12, freq="MS"), 100)
    table = pd.read_csv("rows.csv")
    table.insert(0, "month", months)
    table.to_csv("rows.csv", index=False)
    assert "Held out the latest rows" in cli(*FILE).ok().out
    assert 2 < result()["metrics"]["new_groups_error"] < 4.5


@pytest.mark.parametrize(("between", "settings"), [(0, ()), (3, ("split.group=customer",))])
def test_it_is_silent_if_the_category_says_little_or_is_held_out_already(cli, between, settings):
    write_customers(between)
    assert "New groups" not in cli(*FILE, *SMALL, *settings).out
    assert "new_groups_error" not in result()["metrics"]


def test_a_job_scores_each_quantile_and_predict_writes_it(cli):
    write_customers(between=0)
    said = cli(*FILE, "loss=quantile", "loss.level=[0.1,0.5,0.9]", "refit=false").out
    metrics, written = result()["metrics"], pd.read_parquet("run/predictions.parquet")
    for level in (0.1, 0.5, 0.9):
        quantiles = written[f"prediction_{level}"]
        pinball = mean_pinball_loss(written.target, quantiles, alpha=level)
        assert metrics[f"test_pinball/{level}"] == pytest.approx(pinball, rel=1e-4)
        assert metrics[f"test_coverage/{level}"] == pytest.approx(np.mean(written.target <= quantiles))
    assert metrics["test_mae"] == pytest.approx(2 * metrics["test_pinball/0.5"], rel=1e-4)
    assert f"{metrics['test_coverage/0.9']:.1%} at level 0.9" in said

    cli("predict", "run/model.npz", "rows.csv", "-o", "out.csv")
    predicted = pd.read_csv("out.csv").iloc[written.row]
    columns = ["prediction_0.1", "prediction_0.5", "prediction_0.9"]
    np.testing.assert_allclose(predicted[columns], written[columns], atol=1e-4)
