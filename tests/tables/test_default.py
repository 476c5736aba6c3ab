"""Ensembles, and the model that is chosen when the user names none."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1

from slfn import SLFNClassifier, SLFNRegressor, load
from slfn.core.rows.blocks import LocalSource, chunks_of
from slfn.fit.finishing import finished_model
from slfn.fit.fitting import Interrupted, TrainingData, check, fit, refit
from slfn.selection.plan import TrainingPlan
from slfn.settings.settings import Settings
from slfn.training.cross_predict import cross_predict
from slfn.training.preparation import prepare
from slfn.training.train import train

X, Y = make_friedman1(1600, 6, noise=1, random_state=0)
QUICK = {"members": 2, "epochs": 8}


def ensemble(rows, **settings):
    return TrainingPlan.of(prepare(check(Settings(**settings)), TrainingData(rows, None, "regression")))


@pytest.mark.parametrize(
    "settings", [{"algo": "elm"}, {"algo": "adam", "encoding": "piecewise", "epochs": 2}]
)
def test_the_joined_network_is_the_mean_of_its_members(settings):
    plan = ensemble(chunks_of(X, Y), members=3, hidden=7, dtype="float64", **settings)
    joined, members = train(plan.prepared, plan.member_folds), cross_predict(plan.member_folds)
    rows = plan.prepared.rows.examples.all
    outputs = [network.outputs(rows.X) for network in (joined.network, *members.networks)]
    np.testing.assert_allclose(outputs[0], np.mean(outputs[1:], axis=0), atol=1e-9)
    model = finished_model(joined, None)
    assert model.params["hidden"] == model.network.W.shape[1] == 21
    np.testing.assert_allclose(model.outputs(X[rows.numbers]), outputs[0], atol=1e-5)


def sides(plan):
    def numbers(rows):
        return np.array(rows.reduce(lambda block: block.numbers.tolist()))

    return [(numbers(fold.prepared.rows.blocks), fold.held_out.numbers) for fold in plan.member_folds]


def test_members_hold_out_different_groups():
    groups = np.arange(len(Y)) % 40
    splits = sides(ensemble(chunks_of(X, Y, groups=groups), algo="elm", members=8))
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(Y)))
    assert not any(set(groups[training]) & set(groups[held]) for training, held in splits)


def test_in_time_order_members_train_on_the_past_and_stop_on_the_future():
    data = TrainingData(chunks_of(X, Y, times=np.arange(len(Y))), None, "regression").with_validation(seed=0)
    for training, held in sides(TrainingPlan.of(prepare(check(Settings(algo="elm", members=4)), data))):
        assert 0.7 * len(Y) < training.max() < held.min()


def test_the_default_is_an_ensemble_on_embeddings_unless_a_network_is_named(tmp_path):
    model = SLFNRegressor().fit(X[:1000], Y[:1000])
    assert (model.params_["encoding"], model.params_["members"]) == ("piecewise", 8)
    assert model.score(X[1000:], Y[1000:]) > 0.92  # the noise allows 0.96
    lower, upper = model.predict_interval(X[1000:])
    assert 0.85 < np.mean((lower <= Y[1000:]) & (Y[1000:] <= upper)) < 0.97
    with pytest.raises(AttributeError, match="Name algo or hidden"):
        model.coefs_  # noqa: B018
    model.save(tmp_path / "model.npz")
    again = clone(load(tmp_path / "model.npz")).set_params(epochs=1).fit(X, Y)
    assert again.params_["hidden"] == model.params_["hidden"]
    for settings in {"algo": "adam"}, {"hidden": 8}:
        params = SLFNRegressor(epochs=2, **settings).fit(X, Y).params_
        assert (params["encoding"], params["members"], params["target_scale"]) == ("plain", 1, "linear")


def test_the_result_is_the_same_on_any_threads_and_from_disk():
    chunks = chunks_of(np.tile(X, (2, 1)) + np.arange(3200)[:, None] * 1e-6, np.tile(Y, 2))
    cases = (chunks, 1), (chunks, 2), (LocalSource(chunks.read, "disk"), 2)
    models = [
        fit(Settings(threads=n, **QUICK), TrainingData(rows, None, "regression")).model for rows, n in cases
    ]
    for model in models[1:]:
        np.testing.assert_array_equal(model.predict(X), models[0].predict(X))


def test_a_smooth_function_without_noise_gets_the_ordinary_network():
    y = np.sin(3 * X[:, 0]) * X[:, 1]
    model = SLFNRegressor(epochs=40).fit(X[:500, :2], y[:500])
    assert (model.params_["algo"], model.params_["encoding"]) == ("lbfgs", "plain")
    assert model.score(X[500:, :2], y[500:]) > 0.9999


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_labels_that_are_noise_get_probabilities_near_their_share():
    labels = np.random.default_rng(0).integers(2, size=500)
    model = SLFNClassifier().fit(X[:500], labels)
    assert model.params_["members"] > 1
    assert np.abs(model.predict_proba(X[500:])[:, 1] - labels.mean()).mean() < 0.03


def test_the_embedding_competes_with_the_ordinary_network_on_pixels():
    pixels, digits = load_digits(return_X_y=True)
    model = SLFNClassifier(members=2, epochs=10).fit(pixels[:600], digits[:600])
    assert [trial["settings"]["encoding"] for trial in model.search_["trials"][:2]] == ["piecewise", "plain"]
    assert SLFNClassifier(image_shape=(8, 8), epochs=1).fit(pixels, digits).params_["encoding"] == "plain"


def test_weights_count():
    weights = np.where(np.arange(len(Y)) % 2, 1, 1e-4)
    model = SLFNRegressor(**QUICK).fit(X, np.where(weights == 1, Y, -Y), weights)
    assert model.score(X, Y) > 0.8


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_other_losses_learn_the_embedding_too(loss):
    model = SLFNRegressor(loss=loss, **QUICK).fit(X, Y.clip(0))
    assert model.params_["encoding"] == "piecewise"
    assert model.score(X, Y) > 0.8


def test_a_quantile_holds_its_level():
    model = SLFNRegressor(loss="quantile", **QUICK).set_params(loss__level=0.9).fit(X[:1000], Y[:1000])
    assert np.mean(Y[1000:] < model.predict(X[1000:])) == pytest.approx(0.9, abs=0.05)


def test_several_targets_may_have_missing_values():
    both = np.c_[Y, np.where(np.arange(len(Y)) % 3, 100 * X[:, 5], np.nan)]
    predicted = SLFNRegressor(encoding="piecewise", **QUICK).fit(X, both).predict(X)
    assert (np.std(predicted - np.c_[Y, 100 * X[:, 5]], axis=0) < [2.5, 10]).all()


def test_an_interrupted_fit_leaves_the_members_so_far_and_a_refit_keeps_them():
    def interrupt(epoch):
        if epoch.epoch == 4:
            raise KeyboardInterrupt

    data = TrainingData(chunks_of(X, Y > 14), None, "classification")
    with pytest.raises(Interrupted) as caught:
        fit(Settings(**QUICK), data, [interrupt])
    for model in caught.value.fit.model, refit(caught.value.fit, data).model:
        assert model.params["members"] == 2
        assert np.mean(model.predict(X)[:, 0] == (Y > 14)) > 0.8


def test_verbose_tells_of_trials_epochs_and_the_choice(capsys):
    SLFNRegressor(**QUICK).fit(X, np.exp(Y / 3))
    assert not capsys.readouterr().out
    SLFNRegressor(verbose=2, patience=8, **QUICK).fit(X, np.exp(Y / 3))
    lines = capsys.readouterr().out.splitlines()
    assert "with encoding=piecewise target_scale=log" in lines[1]
    assert lines[-2].startswith("epoch 8/8: loss")
    assert lines[-1].startswith("algo=adam hidden=96 members=2 encoding=piecewise")
