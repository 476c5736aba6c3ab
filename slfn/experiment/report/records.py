"""The report's numbers at full precision, as the DataFrames that become its CSV files."""

from collections.abc import Hashable

import pandas as pd

from slfn.core.checks import AUTO
from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.jobs import REPEAT_PARAMS, Params, distinct_values, parameter_order
from slfn.experiment.report.published import published_figures
from slfn.experiment.report.ranking import Ranking
from slfn.experiment.report.wording import format_value


def _cell(values: list[Hashable]) -> object:
    """Return a lone number or name as it is, and anything else as text, such as `null` or `0.1 or 1`."""
    if len(values) == 1 and not isinstance(values[0], bool | None):
        return values[0]
    return " or ".join(map(format_value, values))


def _parameter_cells(requested: Params, swept: Params, resolved: list[Params]) -> dict[str, object]:
    """Return the values that a setting's jobs ran with, and None for a parameter that had no effect."""
    # What was swept still tells the rows apart, and a setting whose jobs all failed resolved nothing.
    given = swept if resolved else requested
    values = {name: [value] for name, value in given.items() if value != AUTO} | distinct_values(resolved)
    names = sorted({*requested, *values} - {*REPEAT_PARAMS}, key=parameter_order)
    return {name: _cell(values[name]) if name in values else None for name in names}


def _published_cells(preset: object, requested: Params) -> dict[str, str]:
    figures = published_figures(preset, requested)
    return {
        f"published_{name.replace('accuracy', 'accuracy_percent')}": text for name, text in figures.items()
    }


def _settings(data_set: DataSet) -> pd.DataFrame:
    """Return a row for each setting: what varied, the measurements, the other parameters, the paper's."""
    settings = data_set.settings.reset_index()
    cells = [
        _parameter_cells(requested, swept, data_set.resolved_params.get(setting, []))
        | _published_cells(preset, requested)
        for setting, requested, swept, preset in settings[
            ["setting", "requested", "swept", "preset"]
        ].to_numpy()
    ]
    params = pd.DataFrame(cells, dtype=object)
    varied = sorted({"data", "hidden"}.union(*settings["swept"]) & set(params), key=parameter_order)
    measured = [
        f"{name}_{statistic}" for name in (*data_set.measured, "seconds") for statistic in ("mean", "sd")
    ]
    labels = settings[["method", "setting"]].assign(
        data_set=data_set.name, chosen=settings["setting"].isin(data_set.methods.index)
    )
    blocks = [params[varied], settings[["runs", "failed", *measured]], labels, params.drop(columns=varied)]
    return pd.concat(blocks, axis=1)


def _methods(data_set: DataSet) -> pd.DataFrame:
    names = {"choice": "chosen", "score_mean": "test_mean", "score_sd": "test_sd", "seconds_mean": "seconds"}
    columns = ["method", "choice", "runs", "score_mean", "score_sd", "val_mean", "seconds_mean"]
    rows = data_set.methods[columns].rename(columns=names).assign(metric=data_set.metric.name)
    if len(rows) > 1:
        rows = rows.join(data_set.against_leader.rename(columns={"difference": "behind_by", "p": "p_holm"}))
    return rows


def _matches(data_set: DataSet) -> pd.DataFrame:
    matches = data_set.matches
    if matches.empty:
        return pd.DataFrame()
    others = matches[1:]
    reached = others[others["reached"]]
    return pd.DataFrame({"method": others["variant"]}).assign(
        hidden=reached["width_mean"].convert_dtypes(),
        best_elm=matches["variant"].iloc[0],
        best_elm_hidden=matches["width_mean"].convert_dtypes().iloc[0],
        size_ratio=reached["size_ratio"],
        test_time_ratio=reached["test_time_ratio"],
    )


def _pairs(data_set: DataSet) -> pd.DataFrame:
    return data_set.pairs.rename(columns={"repeats": "seeds"})


def _stack(by_data_set: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack the data sets' rows, under a first column `data` that names each row's data set."""
    filled = {name: rows for name, rows in by_data_set.items() if len(rows)}
    if not filled:
        return pd.DataFrame()
    return pd.concat(filled, names=["data"]).reset_index("data").reset_index(drop=True)


def records(data_sets: list[DataSet], ranking: Ranking | None) -> dict[str, pd.DataFrame]:
    """Return the DataFrames by the names of their CSV files."""
    frames = {"report": pd.concat(map(_settings, data_sets), ignore_index=True)}
    for name, rows_of in {"methods": _methods, "matches": _matches, "pairs": _pairs}.items():
        frames[name] = _stack({data_set.name: rows_of(data_set) for data_set in data_sets})
    if ranking:
        statistic, p = ranking.friedman
        frames["ranks"] = ranking.methods.reset_index().assign(friedman=statistic, friedman_p=p)
        frames["wilcoxon"] = ranking.pairs
    return frames
