"""The scikit-learn estimators."""

from slfn.estimators.models import SLFNClassifier, SLFNRegressor, load

__all__ = ["SLFNClassifier", "SLFNRegressor", "load"]
