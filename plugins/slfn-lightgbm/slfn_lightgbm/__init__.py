"""LightGBM as a baseline for slfn."""

from dataclasses import asdict, dataclass
from typing import ClassVar

from slfn.toolkit import Keys, LogUniform


@dataclass
class LightGBM:
    """LightGBM's boosted trees. The options have LightGBM's names and defaults."""

    learning_rate: float = 0.1
    n_estimators: int = 100
    num_leaves: int = 31
    min_child_samples: int = 20
    colsample_bytree: float = 1.0
    reg_lambda: float = 0.0

    raw_inputs: ClassVar[bool] = True

    def estimator(self, matrix):
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if matrix.classify else LGBMRegressor)(verbose=-1, **asdict(self))

    def fit_arguments(self, matrix) -> Keys:
        return {"categorical_feature": matrix.categorical}

    def space(self, matrix) -> Keys:
        return {
            "algo.learning_rate": LogUniform(0.02, 0.3),
            "algo.n_estimators": [50, 100, 200, 400],
            "algo.num_leaves": [4, 8, 16, 31, 64, 128],
            "algo.min_child_samples": [2, 5, 10, 20, 50],
            "algo.colsample_bytree": [0.5, 0.75, 1.0],
            "algo.reg_lambda": LogUniform(1e-3, 10),
        }
