"""Reading results from their sources: the folders that sweeps leave, or MLflow experiments."""

import os
from pathlib import Path

import pandas as pd

from slfn.experiment.config.keys import Tracking
from slfn.experiment.environment import command_environment
from slfn.experiment.report.frame import frame_of
from slfn.experiment.report.latest import latest_folder
from slfn.experiment.report.result_files import LocatedResult, folder_results, holds_results
from slfn.experiment.report.tracked_runs import experiment_results

Source = str | os.PathLike[str]


@command_environment()
def results(source: Source | None = None, *others: Source, uri: str | None = None) -> pd.DataFrame:
    """Read results into a DataFrame, with a row for each job and a column for each parameter and metric.

    A source is a folder of results or an MLflow experiment. The default is the latest command's results.

    Parameters
    ----------
    source : str or path, default=None
        A folder of results, or the name of an MLflow experiment. None reads the results of the latest
        command, or the experiment `slfn` if `uri` is given.
    *others : str or path
        More sources, which are read together with the first.
    uri : str, default=None
        The MLflow store that holds the experiments. None is the one that runs log to.

    Returns
    -------
    pandas.DataFrame
        Parameters have the values that each job ran with, `auto` resolved.
    """
    distinct: dict[str, LocatedResult] = {}
    for name in map(str, (source or default_source(uri), *others)):
        located = folder_results(Path(name)) if holds_results(Path(name)) else experiment_results(name, uri)
        for result, folder in located:  # MLflow's artifacts and resumed sweeps hold copies of a result
            distinct.setdefault(repr((result.started, result.requested)), (result, folder))
    return frame_of(distinct.values())


def default_source(uri: str | None) -> str:
    """Return the default experiment if a store is named, or else the folder of the latest command."""
    return Tracking.experiment if uri else str(latest_folder())
