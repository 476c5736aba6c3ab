"""Train, compare and ship single-hidden-layer networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slfn.core.problem import Problem
    from slfn.core.protocols import Point
    from slfn.errors import SlfnError, SlfnWarning
    from slfn.estimators import SLFNClassifier, SLFNRegressor, load
    from slfn.experiment.report.assembly import report
    from slfn.experiment.report.sources import results
    from slfn.experiment.run.from_python import sweep

__all__ = [
    "Point",
    "Problem",
    "SLFNClassifier",
    "SLFNRegressor",
    "SlfnError",
    "SlfnWarning",
    "load",
    "report",
    "results",
    "sweep",
]

_HOMES = {
    "Point": "core.protocols",
    "Problem": "core.problem",
    "SlfnError": "errors",
    "SlfnWarning": "errors",
    "report": "experiment.report.assembly",
    "results": "experiment.report.sources",
    "sweep": "experiment.run.from_python",
}


def __getattr__(name: str) -> Any:
    # Imported on demand, so that the command line answers without loading scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'slfn' has no attribute {name!r}")
    return getattr(import_module(f"slfn.{_HOMES.get(name, 'estimators')}"), name)
