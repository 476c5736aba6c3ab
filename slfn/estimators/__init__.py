"""The scikit-learn estimators."""

from slfn.estimators.loading import load
from slfn.estimators.models import SLFNClassifier, SLFNRegressor

__all__ = ["SLFNClassifier", "SLFNRegressor", "load"]
