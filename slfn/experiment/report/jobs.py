"""Labelling each job with its place in a comparison: its data set, method, setting and repeat.

- A *setting* is all the parameters that a job was given, except its data, seed and fold.
- A *method* is an algorithm and the parameters that were swept over names, such as `solver=qr,svd`.
- A *choice* is the parameters that were swept over numbers, such as `hidden=8,32`. The validation rows
  select one for each method.
- A *variant* is a setting without its width: one line in a plot against hidden units.
- A *repeat* is a seed and a fold.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from numbers import Real
from pathlib import PurePath
from typing import cast

import pandas as pd

from slfn.core.checks import AUTO
from slfn.experiment.report.frame import DETAIL_COLUMNS, FINGERPRINT, parameter_columns
from slfn.experiment.report.wording import format_value, is_number
from slfn.registry import GROUPS

Params = dict[str, Hashable]
REPEAT_PARAMS = ("seed", "split.fold")
# These change how a data set is used, and leave its test rows as they are.
_DATA_USAGE_PARAMS = ("data.stream", "data.validation")
# Baselines first, as in the papers' tables, so that a pair's difference and ratio are against the baseline.
_PAPER_ORDER = {
    "algo": ("elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa"),
    "solver": ("cholesky", "qr", "svd", "gram_schmidt"),
}


@cache
def identifies_data(name: str) -> bool:
    """Return whether a parameter decides which data set a job runs on."""
    section = name.partition(".")[0]
    return section in ("data", "split", "suite") and name not in (*_DATA_USAGE_PARAMS, *REPEAT_PARAMS)


def describes_method(name: str) -> bool:
    """Return whether a parameter says how a method ran, as opposed to its data, seed or fold."""
    return not identifies_data(name) and name not in REPEAT_PARAMS


@cache
def parameter_order(name: str) -> tuple[int, str]:
    """Return a sort key that puts the data first, then plugins and their options, and `hidden` last."""
    sections = ("data", *GROUPS)
    section = name.partition(".")[0]
    if section in sections:
        return sections.index(section), name
    return len(sections) + (name == "hidden"), name


def format_params(params: Mapping[str, Hashable], names: Iterable[str]) -> str:
    """Write the named parameters as a label, such as `wa_usa solver=qr`."""
    texts = {name: format_value(params[name]) for name in names if name in params}
    return " ".join(text if name == "algo" else f"{name}={text}" for name, text in texts.items())


def _hashable(value: object) -> Hashable:
    return json.dumps(value, default=str) if isinstance(value, (list, dict)) else cast(Hashable, value)


def _from_json(text: str) -> Params:
    return {name: _hashable(value) for name, value in json.loads(text).items()}


def _from_columns(job: dict[str, object], columns: Iterable[str]) -> Params:
    values = {column: _hashable(job.get(column)) for column in columns}
    return {column: value for column, value in values.items() if not pd.isna(value)}


def _requested_params(job: dict[str, object], columns: list[str]) -> Params:
    """Return a job's parameters as they were given: `ridge=auto` is one setting, whatever it resolved to."""
    if not isinstance(text := job["requested"], str):
        return _from_columns(job, columns)
    requested = _from_json(text)
    # The columns win for these: users rename a data set or a method there, and the rest decide the test rows.
    overriding = ["data", FINGERPRINT, "split.time", *REPEAT_PARAMS]
    if requested.get("algo") != AUTO:
        overriding.append("algo")
    return requested | _from_columns(job, overriding)


def _resolved_params(job: dict[str, object], columns: list[str]) -> Params:
    """Return the parameters that had an effect on a job, with the values that it ran with."""
    if isinstance(text := job["params"], str):
        params = _from_json(text) | _from_columns(job, ("data", "algo"))
    else:
        params = _from_columns(job, columns)
    return {name: value for name, value in params.items() if value != AUTO}


def _without_files_of_one_split(params: Params) -> Params:
    """Drop the files of a suite's row that is one split of a data set, so that its name alone counts."""
    if params.get("data") == "file" or None in (params.get("data.test_path"), params.get("split.fold")):
        return params
    return {name: params[name] for name in params if name not in ("data.path", "data.test_path", FINGERPRINT)}


def _data_params(requested: list[Params]) -> list[Params]:
    """Return, for each job, the parameters that identify its data, including the content's fingerprint.

    A file can change under its name. A job that failed before reading it joins the newest version.
    """
    requested = [_without_files_of_one_split(params) for params in requested]
    sources = [
        frozenset(
            (name, value)
            for name, value in params.items()
            if identifies_data(name) and name not in (FINGERPRINT, "suite") and value not in (None, AUTO)
        )
        for params in requested
    ]
    fingerprints = [params.get(FINGERPRINT) for params in requested]
    pairs = list(zip(sources, fingerprints, strict=True))
    newest = {source: fingerprint for source, fingerprint in pairs if fingerprint}
    return [dict(source) | {FINGERPRINT: fingerprint or newest.get(source)} for source, fingerprint in pairs]


def _short_data_name(params: Params) -> str:
    name = params.get("data", "data")
    if name == "file" and "data.path" in params:
        return PurePath(str(params["data.path"])).name
    return format_value(name)


def _distinguishing_params(data_sets: list[Params]) -> list[str]:
    """Return the parameters that tell data sets of one name apart, with the fingerprint only if needed."""
    names = sorted(set().union(*data_sets), key=parameter_order)
    differing = [name for name in names if len({params.get(name) for params in data_sets}) > 1]
    readable = [name for name in differing if name != FINGERPRINT]
    labels = {format_params(params, readable) for params in data_sets}
    return readable if len(labels) == len(data_sets) else differing


def _data_set_names(data_params: list[Params]) -> list[str]:
    """Name each job's data set by its own name or its file's, and whatever tells it from its namesakes."""
    namesakes: dict[str, dict[frozenset[object], Params]] = defaultdict(dict)
    for params in data_params:
        namesakes[_short_data_name(params)][frozenset(params.items())] = params
    full_names = {}
    for short_name, data_sets in namesakes.items():
        distinguishing = _distinguishing_params(list(data_sets.values()))
        for identity, params in data_sets.items():
            full_names[identity] = f"{short_name} {format_params(params, distinguishing)}".strip()
    return [full_names[frozenset(params.items())] for params in data_params]


def _swept_params(requested: list[Params], data_sets: list[str]) -> dict[Hashable, dict[str, bool]]:
    """Return, for each algorithm, the parameters that vary within a data set, and whether each is numeric.

    An option varies only within one plugin: the scales of two different inits are not one parameter.
    """
    values_seen = defaultdict(set)
    for params, data_set in zip(requested, data_sets, strict=True):
        for name, value in params.items():
            plugin = params.get(name.rpartition(".")[0])
            values_seen[params.get("algo"), name, data_set, plugin].add(value)
    swept: dict[Hashable, dict[str, bool]] = defaultdict(dict)
    for (algo, name, *_), values in values_seen.items():
        if len(values) > 1 and describes_method(name):
            is_numeric = name == "hidden" or any(map(is_number, values))
            swept[algo][name] = swept[algo].get(name) or is_numeric
    return swept


def _labels(params: Params, is_numeric: dict[str, bool]) -> dict[str, object]:
    varied = ["algo", *sorted(is_numeric, key=parameter_order)]
    return {
        "method": format_params(params, (name for name in varied if not is_numeric.get(name))),
        "choice": format_params(params, (name for name in varied if is_numeric.get(name))),
        "variant": format_params(params, (name for name in varied if name != "hidden")),
        "setting": format_params(params, varied),
        "swept": {name: params[name] for name in varied if name in params},
        "repeat": format_params(params, REPEAT_PARAMS),
    }


def _value_order(name: str, value: Hashable) -> tuple[int, object]:
    if value in _PAPER_ORDER.get(name, ()):
        return 0, _PAPER_ORDER[name].index(value)
    return (1, value) if isinstance(value, Real) else (2, format_value(value))


def _in_table_order(jobs: pd.DataFrame) -> pd.DataFrame:
    sort_keys = {
        index: (
            data_set,
            [(parameter_order(name), _value_order(name, value)) for name, value in swept.items()],
            [_value_order(name, requested.get(name)) for name in REPEAT_PARAMS],
        )
        for index, data_set, swept, requested in jobs[["data_set", "swept", "requested"]].itertuples()
    }
    return jobs.loc[sorted(sort_keys, key=sort_keys.__getitem__)].reset_index(drop=True)


def label_jobs(results: pd.DataFrame) -> pd.DataFrame:
    """Label the jobs, keep the newest finished attempt of each, and sort them as a table's rows.

    The labels are the columns `data_set`, `method`, `choice`, `variant`, `setting`, `repeat` and `finished`.
    The columns `requested`, `resolved` and `swept` hold dictionaries of parameters.
    """
    columns = parameter_columns(results)
    absent = [column for column in (*DETAIL_COLUMNS, "hidden") if column not in results]
    jobs = results.reindex(columns=[*results, *absent]).sort_values("started", kind="stable")
    jobs = jobs.reset_index(drop=True).copy()
    all_columns = list(jobs)
    rows = [dict(zip(all_columns, row, strict=True)) for row in jobs.to_numpy(object)]

    requested = [_requested_params(row, columns) for row in rows]
    data_sets = _data_set_names(_data_params(requested))
    swept = _swept_params(requested, data_sets)
    jobs = jobs.assign(
        **pd.DataFrame([_labels(params, swept[params.get("algo")]) for params in requested]),
        requested=requested,
        resolved=[_resolved_params(row, columns) for row in rows],
        data_set=data_sets,
        finished=jobs["status"].isna() | (jobs["status"] == "finished"),
    )
    jobs = jobs.sort_values("finished", kind="stable")
    jobs = jobs.drop_duplicates(["data_set", "setting", "repeat"], keep="last")
    return _in_table_order(jobs)


def distinct_values(jobs_params: Iterable[Params]) -> dict[str, list[Hashable]]:
    """Collect the distinct values that each parameter takes in some jobs, in ascending order."""
    values: dict[str, dict[Hashable, None]] = defaultdict(dict)
    for params in jobs_params:
        for name, value in params.items():
            values[name][value] = None
    return {
        name: sorted(values[name], key=lambda value: _value_order("", value))
        for name in sorted(values, key=parameter_order)
    }
