import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from slfn import SLFNClassifier, SlfnError, SLFNRegressor
from slfn.algorithms.accelerated import WAUSA

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")


def expected_failures(estimator):
    reason = "batches and held-out rows are drawn by position, so a weight is not a repeated row"
    kinds = () if estimator.algo == "elm" else ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@parametrize_with_checks(
    [SLFNClassifier(), SLFNRegressor(), SLFNClassifier("elm"), SLFNRegressor("elm")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("algo", ["wa_usa", WAUSA(alpha=2)])
def test_grid_search_over_a_plugins_option_in_a_pipeline(algo):
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), SLFNClassifier(algo, hidden=8, epochs=5))
    search = GridSearchCV(
        pipeline, {"slfnclassifier__algo__step": [1e-3, 1e-2]}, cv=2, error_score="raise"
    ).fit(X, y)
    best = search.best_estimator_[-1]
    assert best.params_["algo.step"] == search.best_params_["slfnclassifier__algo__step"]
    assert best.params_["algo.alpha"] == getattr(algo, "alpha", 1)
    assert pipeline[-1].get_params()["algo__step"] == "auto"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))
    assert clone(best).get_params() == best.get_params()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"algo": "wausa"}, "Did you mean wa_usa"),
        ({"hidden": 0}, "hidden=0 is not valid"),
        ({"hidden": 900_000, "algo": "elm"}, "needs about"),
        ({"algo": WAUSA}, "not a class"),
        ({"algo": "usa", "algo__stepp": 1}, "Did you mean step"),
        ({"algo__step": 1}, "Name the algo"),
        ({"image_shape": (3, 3)}, "4 columns"),
    ],
)
def test_a_wrong_setting_gets_a_message(keys, message):
    with pytest.raises(SlfnError, match=message):
        SLFNClassifier().set_params(**keys).fit(*load_iris(return_X_y=True))


def test_estimators_import_neither_hydra_nor_mlflow():
    code = (
        "import sys, slfn; slfn.SLFNClassifier('elm').fit([[0], [1]], [0, 1]).predict([[1]]);"
        "assert not {'hydra', 'omegaconf', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
