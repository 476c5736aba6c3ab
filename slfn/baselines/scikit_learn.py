"""The built-in baselines. Their options have scikit-learn's names and defaults.

Each imports its estimator only when it is used, so that listing them is quick.
"""

from dataclasses import asdict, dataclass
from typing import ClassVar

from slfn.core.baseline import Estimator, Matrix
from slfn.toolkit import Keys, LogUniform, SlfnError

_MAX_SVM_ROWS = 100_000


@dataclass
class Constant:
    """Predicts the training rows' mean, or their class frequencies."""

    raw_inputs: ClassVar[bool] = True

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.dummy import DummyClassifier, DummyRegressor

        return DummyClassifier() if matrix.classify else DummyRegressor()


@dataclass
class Linear:
    """Ridge regression, or logistic regression with C = 1 / alpha."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise SlfnError(f"algo.alpha={self.alpha} is not valid: set algo.alpha to a number above 0.")

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.linear_model import LogisticRegression, Ridge

        return LogisticRegression(C=1 / self.alpha, max_iter=1000) if matrix.classify else Ridge(self.alpha)

    def space(self, matrix: Matrix) -> Keys:
        return {"algo.alpha": LogUniform(1e-3, 1e3)}


@dataclass
class MLP:
    """One hidden layer of ReLU units, trained by Adam."""

    units: int = 100
    alpha: float = 1e-4
    learning_rate_init: float = 1e-3
    max_iter: int = 200

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        options = asdict(self)
        return (MLPClassifier if matrix.classify else MLPRegressor)(
            hidden_layer_sizes=(options.pop("units"),), **options
        )

    def space(self, matrix: Matrix) -> Keys:
        return {
            "algo.units": [32, 64, 128, 256],
            "algo.alpha": LogUniform(1e-4, 3),
            "algo.learning_rate_init": LogUniform(3e-4, 1e-2),
        }


@dataclass
class RandomForest:
    """A random forest."""

    n_estimators: int = 100
    min_samples_leaf: int = 1
    max_features: float | None = None  # a share; None for scikit-learn's default

    raw_inputs: ClassVar[bool] = True

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        options = {name: value for name, value in asdict(self).items() if value is not None}
        return (RandomForestClassifier if matrix.classify else RandomForestRegressor)(**options)

    def space(self, matrix: Matrix) -> Keys:
        return {"algo.min_samples_leaf": [1, 1, 2, 3, 5, 10, 20], "algo.max_features": LogUniform(0.1, 1)}


@dataclass
class BoostedTrees:
    """Histogram gradient boosting. It holds out no rows itself, as that would ignore groups and time."""

    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int = 31
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0

    raw_inputs: ClassVar[bool] = True

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        kind = HistGradientBoostingClassifier if matrix.classify else HistGradientBoostingRegressor
        return kind(categorical_features=matrix.categorical or None, early_stopping=False, **asdict(self))

    def space(self, matrix: Matrix) -> Keys:
        return {
            "algo.learning_rate": LogUniform(0.02, 0.3),
            "algo.max_iter": [50, 100, 200, 400],
            "algo.max_leaf_nodes": [4, 8, 16, 31, 64, 128],
            "algo.min_samples_leaf": [2, 5, 10, 20, 50],
            "algo.l2_regularization": LogUniform(1e-3, 10),
        }


@dataclass
class SVM:
    """A support vector machine with an RBF kernel, whose gamma is `gamma_scale` / the total variance."""

    C: float = 1.0
    gamma_scale: float = 1.0

    def estimator(self, matrix: Matrix) -> Estimator:
        from sklearn.svm import SVC, SVR

        if matrix.rows > _MAX_SVM_ROWS:
            raise SlfnError(
                f"algo=svm takes {_MAX_SVM_ROWS:,} training rows at most, as its time grows with their "
                f"square, and there are {matrix.rows:,}. Choose another method."
            )
        return (SVC if matrix.classify else SVR)(C=self.C, gamma=self.gamma_scale / (matrix.variance or 1))

    def space(self, matrix: Matrix) -> Keys:
        return {"algo.C": LogUniform(0.1, 100), "algo.gamma_scale": LogUniform(0.03, 10)}
