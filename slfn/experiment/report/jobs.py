"""Each job's place in a comparison: its data set, method, setting and repeat.

A *setting* is everything that a job was asked but its data, seed and fold. Keys that were given words, such
as `solver=qr,svd`, make a *method*; among a method's numbers, such as `hidden=8,32`, validation rows choose.
A *variant* is a setting without its width: one line in a plot against units.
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
from slfn.experiment.report.frame import FIELDS, FINGERPRINT, key_columns
from slfn.experiment.report.wording import is_number, spelt
from slfn.registry import GROUPS

Keys = dict[str, Hashable]
REPEAT_KEYS = ("seed", "split.fold")
# These change how a data set is used, and leave its test rows as they are.
_DATA_USE = ("data.stream", "data.validation")
# Baselines first, as in the papers' tables; a pair's difference and ratio are then against the baseline.
_PAPER_ORDER = {
    "algo": ("elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa"),
    "solver": ("cholesky", "qr", "svd", "gram_schmidt"),
}


@cache
def names_data(key: str) -> bool:
    return key.partition(".")[0] in ("data", "split", "suite") and key not in (*_DATA_USE, *REPEAT_KEYS)


@cache
def key_order(key: str) -> tuple[int, str]:
    """The data, the parts with their options, the other keys, and last the width."""
    owners = ("data", *GROUPS)
    owner = key.partition(".")[0]
    return owners.index(owner) if owner in owners else len(owners) + (key == "hidden"), key


def words(keys: Mapping[str, Hashable], shown: Iterable[str]) -> str:
    """For instance `wa_usa solver=qr`."""
    named = (key for key in shown if key in keys)
    return " ".join(spelt(keys[key]) if key == "algo" else f"{key}={spelt(keys[key])}" for key in named)


def hashable(value: object) -> Hashable:
    """A key's value, such that it can be compared and counted."""
    return json.dumps(value, default=str) if isinstance(value, (list, dict)) else cast(Hashable, value)


def _present(job: dict[str, object], keys: Iterable[str]) -> Keys:
    return {key: value for key in keys if not pd.isna(value := hashable(job.get(key)))}


def _asked(job: dict[str, object], columns: list[str]) -> Keys:
    """The keys as they were given: `ridge=auto` is one setting, whatever it came to for each seed."""
    if not isinstance(requested := job["requested"], str):
        return _present(job, columns)
    asked = {key: hashable(value) for key, value in json.loads(requested).items()}
    named = (
        "data",
        FINGERPRINT,
        "split.time",
        *REPEAT_KEYS,
        *(() if asked.get("algo") == AUTO else ("algo",)),
    )
    return asked | _present(job, named)


def _without_files_of_one_split(keys: Keys) -> Keys:
    """Drop the files of a suite's row that is one split of a data set, so that its name alone counts."""
    if keys.get("data") == "file" or None in (keys.get("data.test_path"), keys.get("split.fold")):
        return keys
    return {key: keys[key] for key in keys if key not in ("data.path", "data.test_path", FINGERPRINT)}


def _data_keys(asked: list[Keys]) -> list[Keys]:
    """A file can change under its name. A job that failed before reading it joins the newest version."""
    given = [
        {key: value for key, value in keys.items() if names_data(key) and value not in (None, AUTO)}
        for keys in map(_without_files_of_one_split, asked)
    ]
    sources = [
        frozenset(item for item in keys.items() if item[0] not in (FINGERPRINT, "suite")) for keys in given
    ]
    contents = [keys.get(FINGERPRINT) for keys in given]
    newest = {source: content for source, content in zip(sources, contents, strict=True) if content}
    return [
        dict(source) | {FINGERPRINT: content or newest.get(source)}
        for source, content in zip(sources, contents, strict=True)
    ]


def _data_names(data_keys: list[Keys]) -> list[str]:
    """The set's or the file's name, then whatever tells it from others of that name."""
    namesakes: dict[str, dict[frozenset[object], Keys]] = defaultdict(dict)
    for keys in data_keys:
        name = keys.get("data", "data")
        name = PurePath(str(keys["data.path"])).name if name == "file" and "data.path" in keys else name
        namesakes[spelt(name)][frozenset(keys.items())] = keys
    names: dict[frozenset[object], str] = {}
    for name, sets in namesakes.items():
        every = sorted({key for keys in sets.values() for key in keys}, key=key_order)
        differing = [key for key in every if len({keys.get(key) for keys in sets.values()}) > 1]
        others = [key for key in differing if key != FINGERPRINT]
        if len({words(keys, others) for keys in sets.values()}) == len(sets):
            differing = others
        names |= {identity: f"{name} {words(keys, differing)}".strip() for identity, keys in sets.items()}
    return [names[frozenset(keys.items())] for keys in data_keys]


def _swept(asked: list[Keys], data_sets: list[str]) -> dict[Hashable, dict[str, bool]]:
    """For each algorithm, the keys that vary within a data set, and whether each is swept over numbers.

    An option varies only within one plugin: two inits' scales are not one key.
    """
    seen = defaultdict(set)
    for keys, data_set in zip(asked, data_sets, strict=True):
        for key, value in keys.items():
            seen[keys.get("algo"), key, data_set, keys.get(key.rpartition(".")[0])].add(value)
    swept: dict[Hashable, dict[str, bool]] = defaultdict(dict)
    for (algo, key, *_), values in seen.items():
        if len(values) > 1 and not names_data(key) and key not in REPEAT_KEYS:
            numeric = key == "hidden" or any(map(is_number, values))
            swept[algo][key] = swept[algo].get(key) or numeric
    return swept


def _labels(keys: Keys, is_numeric: dict[str, bool]) -> dict[str, object]:
    varied = ["algo", *sorted(is_numeric, key=key_order)]
    return {
        "method": words(keys, (key for key in varied if not is_numeric.get(key))),
        "choice": words(keys, (key for key in varied if is_numeric.get(key))),
        "variant": words(keys, (key for key in varied if key != "hidden")),
        "setting": words(keys, varied),
        "swept": {key: keys[key] for key in varied if key in keys},
        "repeat": words(keys, REPEAT_KEYS),
    }


def _value_order(key: str, value: Hashable) -> tuple[int, object]:
    if value in _PAPER_ORDER.get(key, ()):
        return 0, _PAPER_ORDER[key].index(value)
    return (1, value) if isinstance(value, Real) else (2, spelt(value))


def labelled(results: pd.DataFrame) -> pd.DataFrame:
    """The jobs that count, in the order of a table's rows. Of a job's attempts, the newest finished one does.

    Adds the columns `asked`, `data_set`, `method`, `choice`, `variant`, `setting`, `swept` and `repeat`.
    """
    columns = key_columns(results)
    missing = [name for name in (*FIELDS, "requested", "folder", "hidden") if name not in results]
    jobs = results.reindex(columns=[*results, *missing]).sort_values("started", kind="stable")
    jobs = jobs.reset_index(drop=True).copy()
    names = list(jobs)
    asked = [_asked(dict(zip(names, job, strict=True)), columns) for job in jobs.to_numpy(object)]
    data_sets = _data_names(_data_keys(asked))
    swept = _swept(asked, data_sets)
    labels = pd.DataFrame([_labels(keys, swept[keys.get("algo")]) for keys in asked])
    finished = jobs["status"].isna() | (jobs["status"] == "finished")
    jobs = jobs.assign(**labels, asked=asked, data_set=data_sets, finished=finished)
    jobs = jobs.sort_values("finished", kind="stable")
    jobs = jobs.drop_duplicates(["data_set", "setting", "repeat"], keep="last")
    order = {
        at: (
            data_sets[at],
            [(key_order(key), _value_order(key, value)) for key, value in varied.items()],
            [_value_order(key, asked[at].get(key)) for key in REPEAT_KEYS],
        )
        for at, varied in jobs["swept"].items()
    }
    return jobs.loc[sorted(order, key=order.__getitem__)].reset_index(drop=True)
