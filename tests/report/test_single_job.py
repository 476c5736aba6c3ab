"""The report on a single job, and the terminal's last lines, against figures worked out independently."""

import numpy as np
import pandas as pd
import pytest
from made_up import job, report_on
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, mean_poisson_deviance, roc_auc_score
from test_report_figures import assert_nothing_is_cut_off, history

import slfn
from slfn.core.rows.blocks import Chunk
from slfn.experiment.run.importances import importances
from slfn.fit.evaluation import Answer, Predictor

ROWS = 3000
FILE = ("data=file", "data.path=rows.csv", "split.time=null", "algo=lbfgs", "hidden=4", "epochs=30")


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "cover": rng.choice(["basic", "full cover, with a long name"], ROWS, p=[0.7, 0.3]),
            "age": rng.integers(20, 70, ROWS),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
            "idle": rng.normal(size=ROWS),
        }
    )
    days = (rows["since"] - rows["since"].min()).dt.days
    return rows, np.log(3) * (rows["cover"] != "basic") - (rows["age"] - 45) / 25 + days / 300


def one_line(text):
    return " ".join(text.split())


def test_two_classes_are_named_scored_ranked_and_thresholded(cli, policies):
    rows, signal = policies
    has_left = np.random.default_rng(1).logistic(size=ROWS) < 2 * signal - 3.5
    rows.assign(status=np.where(has_left, "left", "stayed")).to_csv("rows.csv", index=False)
    printed = one_line(cli(*FILE).ok().out)
    report, tested = slfn.report(cli.latest), pd.read_parquet(cli.latest / "predictions.parquet")
    left, P = tested["target"] == "left", tested["probability_left"]

    right = binomtest(int((tested["target"] == tested["prediction"]).sum()), len(tested))
    error_interval = cli.results()[0]["diagnostics"]["intervals"]["error"]
    assert 1 - np.array(error_interval[::-1]) == pytest.approx(
        right.proportion_ci(method="wilson"), abs=0.005
    )
    for text in printed, report.answer:
        assert f"predicts status with a test accuracy of {right.statistic:.2%} (95% interval" in text
        assert f"Always predicting stayed scores {1 - left.mean():.2%}" in text
        assert "The positive class is left" in text
        assert f"The AUC is {roc_auc_score(left, P):.4f} (95% interval" in text
        assert "a network with one hidden layer of 4 " in text

    ranking = report.tables["importances"].set_index("column")
    assert ranking.index[-1] == "idle"
    low, high = map(float, ranking.loc["idle", "95% interval"].split(" to "))
    assert low < 0.002
    assert high > -0.002
    assert ranking.loc["idle", "could be"] == "4"

    thresholds = report.tables["thresholds"].set_index("threshold")
    (_, false_alarms), (missed, caught) = confusion_matrix(left, P >= 0.3)
    expected = [f"{caught} ({caught / left.sum():.0%})", str(missed), str(false_alarms)]
    assert list(thresholds.loc["0.3", ["caught (recall)", "missed", "false alarms"]]) == expected

    by_age = report.tables["effects"].query("column == 'age'")["probability of left, %"].astype(float)
    assert by_age.iloc[0] > 2 * by_age.iloc[-1]
    for figure in report.figures.values():
        assert_nothing_is_cut_off(figure)


def test_a_log_link_gives_relativities(cli, policies):
    rows, signal = policies
    rng = np.random.default_rng(1)
    years = rng.uniform(0.2, 3, ROWS)
    claims = rng.poisson(5 * years * np.exp(signal))
    rows.assign(years=years, claims=claims).to_csv("rows.csv", index=False)
    printed = cli(*FILE, "loss=poisson", "exposure=years", "data.task=regression").ok().out
    assert "Always predicting the mean rate" in one_line(printed)
    (result,), tested = cli.results(), pd.read_parquet(cli.latest / "predictions.parquet")["row"]
    (rate,) = result["diagnostics"]["constant"]
    assert rate == pytest.approx(claims.sum() / years.sum(), rel=0.03)
    deviance = mean_poisson_deviance(claims[tested], rate * years[tested])
    assert result["diagnostics"]["constant_scores"]["poisson_deviance"] == pytest.approx(deviance)
    assert result["importance_metric"] == "poisson_deviance"
    assert "years" not in result["importances"]

    report = slfn.report(cli.latest)
    effects = (
        report.tables["effects"].astype({"relativity": float}).set_index(["column", "value"])["relativity"]
    )
    assert dict(effects["cover"]) == pytest.approx({"basic": 1, "full cover, with a long name": 3}, rel=0.1)
    ages = effects["age"].index.astype(float)
    assert np.polyfit(ages, np.log(effects["age"]), 1)[0] == pytest.approx(-1 / 25, rel=0.1)
    assert effects["since"].index[0].startswith("2020-01")
    assert "thresholds" not in report.tables
    for figure in report.figures.values():
        assert_nothing_is_cut_off(figure)


def test_the_interval_of_an_importance_holds_the_true_one():
    """Shuffling x turns the error of y = x + noise from 1 to √3, in RMSE."""
    predictor = Predictor(["y"], None, lambda X: Answer(X[:, :1], []))
    held, margins = [], []
    for seed in range(60):
        x, noise = np.random.default_rng(seed).normal(size=(2, 300, 1))
        ranking = importances(predictor, Chunk(0, x, x + noise), {"x0": 0}, "rmse", seed, 1)
        margins.append(ranking.margins["x0"])
        held.append(abs(ranking.rises["x0"] - (np.sqrt(3) - 1)) <= margins[-1])
    assert np.mean(held) >= 0.85
    assert np.median(margins) < 0.2


def test_an_ensembles_learning_curve_leaves_out_the_point_that_is_on_other_rows():
    fields = history([0.3, 0.2, 0.19, 0.25])
    for members, drawn in (1, [30, 20, 19, 25]), (4, [30, 20, 19]):
        figure = report_on([job(resolved={"members": members}, fields=fields)]).figures["1-learning-curves"]
        assert list(figure.axes[0].lines[0].get_ydata()) == pytest.approx(drawn)
