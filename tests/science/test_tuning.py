"""Ladders, trials and refits, and the metric that they and stopping follow."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification, make_friedman1

from slfn import SlfnError, SLFNRegressor
from slfn.algorithms.elm import ELM
from slfn.core.rows.blocks import chunks_of
from slfn.fit.fitting import TrainingData, fit, refit
from slfn.selection.search import Score, local_search, select
from slfn.settings.settings import Settings, Tune

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

X, Y = make_friedman1(400, n_features=5, noise=2, random_state=0)
DATA = TrainingData(chunks_of(X[:250], Y[:250]), chunks_of(X[250:], Y[250:]), "regression")


@pytest.mark.parametrize(
    "losses",
    [
        [1.11, 1.16, 0.97, 1.0, 0.91, 0.92, 0.90],  # a chance gain on the weak side
        [1.14, 1.19, 1.09, 1.0, 1.03, 0.95, 0.94],  # a chance setback on the strong side
        [0.50, 0.70, 1.02, 1.0, 1.20, 1.50, 2.00],
        [1.50, 1.30, 1.10, 1.0, 1.10, 1.30, 1.50],
    ],
)
def test_chance_does_not_hide_the_best_grid_point(losses):
    assert local_search(losses.__getitem__, 3, len(losses)) == losses.index(min(losses))


def test_a_candidate_that_fails_loses_and_if_all_do_the_cause_is_raised():
    def score(overrides):
        if overrides["auc"] is None:
            raise SlfnError("It diverged.")
        return Score(overrides["auc"])

    search = select("trials", [{"auc": value} for value in (None, 0.6, 0.9, np.nan, 0.7)], score, "auc")
    assert search.chosen == {"auc": 0.9}
    assert [trial.score for trial in search.trials] == [None, 0.6, 0.9, None, 0.7]
    with pytest.raises(SlfnError, match="It diverged"):
        select("trials", [{"auc": None}], score, "auc")


@dataclass
class Shrunk(ELM):
    """Its fit is only right at a factor of 1, which lies beyond two bad grid points."""

    factor: float = 0.5

    def ladder(self, facts):
        return [{"algo.factor": factor} for factor in (0.5, -3.0, 9.0, 1.0)]

    def steps(self, problem, rng):
        point = problem.at(problem.sample(rng))
        yield problem.at(point.W, self.factor * point.U)


def test_a_plugins_ladder_is_searched_unless_the_user_sets_its_setting():
    seen = []
    done = fit(Settings(Shrunk(), hidden=20), DATA, on_trial=lambda *progress: seen.append(progress))
    assert (done.search.kind, done.search.chosen, done.params["algo.factor"]) == (
        "ladder",
        {"algo.factor": 1},
        1,
    )
    assert seen == [(trial, number, 4) for number, trial in enumerate(done.search.trials, 1)]
    assert done.tune_seconds >= sum(trial.seconds for trial in done.search.trials) > 0
    fixed = fit(Settings(Shrunk(0.7), hidden=20), DATA)
    assert (fixed.search, fixed.tune_seconds, fixed.params["algo.factor"]) == (None, 0, 0.7)


@pytest.mark.parametrize(
    ("algo", "overrides"),
    [
        ("elm", {"ridge", "init.gain"}),
        ("lbfgs", {"ridge", "algo.decay"}),
        ("adam", {"algo.step", "algo.decay", "algo.noise", "algo.dropout"}),
        (Shrunk(), {"ridge", "init.gain", "algo.factor"}),
    ],
)
def test_trials_replace_the_ladder_and_the_best_on_the_validation_rows_wins(algo, overrides):
    settings = Settings(algo, hidden=8, epochs=12, metric="mae", tune=Tune(4))
    done = fit(settings, DATA)
    trials, best = done.search.trials, min(done.search.trials, key=lambda trial: trial.score)
    assert (done.search.kind, len(trials), done.search.chosen) == ("trials", 4, best.settings)
    assert all(trial.settings.keys() == overrides for trial in trials)
    assert done.params.items() >= best.settings.items()
    assert best.score == pytest.approx(metrics.mean_absolute_error(Y[250:], done.model.predict(X[250:])))


def test_trials_leave_alone_what_the_user_set_and_need_rows_to_hold_out():
    params = SLFNRegressor("elm", hidden=8, ridge=0.25, tune__trials=3).fit(X, Y).params_
    assert (params["ridge"], params["tune.trials"]) == (0.25, 3)
    assert params["init.gain"] != 1.5
    with pytest.raises(SlfnError, match=r"tune\.trials needs validation rows"):
        SLFNRegressor("elm", tune__trials=3).fit(X[:10], Y[:10])


@dataclass
class Wandering:
    """Unrelated points, so that each metric likes another one."""

    def steps(self, problem, rng):
        while True:
            yield problem.at(problem.sample(rng))


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("error", lambda y, p: -metrics.accuracy_score(y, p > 0.5)),
        ("auc", lambda y, p: -metrics.roc_auc_score(y, p)),
        ("balanced_accuracy", lambda y, p: -metrics.balanced_accuracy_score(y, p > 0.5)),
    ],
)
def test_the_kept_point_is_the_best_by_the_metric(metric, reference):
    X, y = make_classification(900, 8, weights=[0.8], flip_y=0.2, random_state=3)
    data = TrainingData(chunks_of(X[:400], y[:400]), chunks_of(X[400:], y[400:]), "classification")
    settings = Settings(Wandering(), hidden=6, epochs=15, ridge=0.01, metric=metric, threshold=0.5)

    def cost(done):
        return reference(y[400:], done.model.probabilities(X[400:])[0][:, 1])

    done = fit(settings, data, [lambda epoch: None])
    every_epoch = [refit(replace(done, kept_epoch=epoch), data) for epoch in range(16)]
    assert cost(done) == min(map(cost, every_epoch))
    assert done.val_error == pytest.approx(np.mean(done.model.predict(X[400:])[:, 0] != y[400:]))
    assert done.train_error == pytest.approx(np.mean(done.model.predict(X[:400])[:, 0] != y[:400]))


@pytest.mark.parametrize("algo", ["elm", "a_usa", "lbfgs", "adam"])
def test_a_refit_on_the_same_rows_is_the_same_model_without_a_search(algo):
    done = fit(Settings(algo, hidden=16, epochs=40, patience=5), DATA)
    again = refit(done, DATA)
    np.testing.assert_array_equal(again.model.predict(X), done.model.predict(X))
    assert (again.search, again.params, len(again.history)) == (None, done.params, done.kept_epoch + 1)
