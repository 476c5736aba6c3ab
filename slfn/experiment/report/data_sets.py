"""One data set's results: each setting over its repeats, and each method at the setting that it chose."""

import math
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.parts import trait
from slfn.errors import SlfnError
from slfn.experiment.report.frame import metric_columns
from slfn.experiment.report.significance import LEVEL, corrected_t_test, holm, rounded_for_ties
from slfn.experiment.report.wording import Metric, is_number

# Pairs grow with the square of the variants, and a search over hyperparameters has hundreds.
MAX_PAIRED_FREELY = 10
USUAL_TEST_RATIO = 1 / 4  # of test rows to the others, for results that do not count their rows
_ALWAYS_MEASURED = (
    *("test_error", "test_accuracy", "val_error", "train_error"),
    *("train_seconds", "test_seconds", "tune_seconds", "train_rows", "val_rows", "test_rows"),
)


def data_sets_of(jobs: pd.DataFrame) -> list["DataSet"]:
    return [DataSet(str(name), group) for name, group in jobs.groupby("data_set", sort=False)]


class DataSet:
    """Scores can be compared among the jobs of one data set, and no further.

    A job's `score` is the data set's `metric` on the test rows, and `val` that on the validation rows.
    """

    def __init__(self, name: str, jobs: pd.DataFrame) -> None:
        self.name = name
        self.measured = list(dict.fromkeys([*_ALWAYS_MEASURED, *metric_columns(jobs)]))
        values = jobs.reindex(columns=self.measured).astype(float)
        values = values.where(np.isfinite(values)).where(jobs["finished"], axis=0)
        self.metric = _metric(jobs, values)
        self.error = Metric("error", self.metric.classifies)
        labels = jobs.drop(columns=self.measured, errors="ignore")
        self.jobs = pd.concat([labels, values], axis=1).assign(
            score=values[f"test_{self.metric.name}"],
            val=values.get(f"val_{self.metric.name}", np.nan),
            seconds=values["train_seconds"] + values["tune_seconds"].fillna(0),
            width=pd.to_numeric(jobs["hidden"], errors="coerce").where(jobs["finished"]),
        )

    @cached_property
    def settings(self) -> pd.DataFrame:
        """A row for each setting, with `runs`, `failed`, and each measurement's `_mean` and `_sd`."""
        groups = self.jobs.groupby("setting", sort=False)
        values = groups[[*self.measured, "score", "val", "seconds", "width"]]
        labels = groups[["method", "choice", "variant", "swept", "asked", "preset"]].first()
        rows = pd.concat([labels, values.mean().add_suffix("_mean"), values.std().add_suffix("_sd")], axis=1)
        runs = groups["finished"].sum()
        # With no validation rows nothing may choose among a method's settings, so each stands for itself.
        apart = rows["val_mean"].isna() & rows["score_mean"].notna() & rows["method"].duplicated(keep=False)
        return rows.copy().assign(
            runs=runs,
            failed=groups.size() - runs,
            method=rows["method"].mask(apart, rows.index.to_series()),
            choice=rows["choice"].mask(apart, ""),
        )

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.settings.dropna(subset="score_mean")

    def _costs(self, scores: pd.Series) -> np.ndarray:
        """Lower is better."""
        return rounded_for_ties(self.metric.sign * scores.to_numpy())

    def by_validation(self, settings: pd.DataFrame) -> pd.DataFrame:
        """The best first, and of equals the narrowest. One whose jobs mostly failed comes last."""
        costs, mostly_failed = self._costs(settings["val_mean"]), settings["failed"] > settings["runs"]
        return settings.iloc[np.lexsort((settings["width_mean"], costs, mostly_failed))]

    @cached_property
    def methods(self) -> pd.DataFrame:
        """Each method's chosen row of `settings`, by its `cost` on the test rows: the leader comes first."""
        chosen = self.by_validation(self.scored).drop_duplicates("method")
        chosen = self.scored[self.scored.index.isin(chosen.index)]
        return chosen.assign(cost=self._costs(chosen["score_mean"])).sort_values("cost", kind="stable")

    @cached_property
    def test_ratio(self) -> float:
        """Of test rows to those that a method may learn from."""
        asked = self.jobs["asked"].iloc[0]
        is_in_time_order = asked.get("split.time") not in (None, AUTO)
        if is_number(folds := asked.get("split.folds")) and folds > 1 and not is_in_time_order:
            return 1 / (folds - 1)
        test, train, val = self.jobs[["test_rows", "train_rows", "val_rows"]].sum()
        return test / (train + val) if test and train else USUAL_TEST_RATIO

    def _by_repeat(self, column: str) -> pd.DataFrame:
        return self.jobs.pivot(index="setting", columns="repeat", values=column)

    @cached_property
    def behind(self) -> pd.DataFrame:
        """For each method but the leader, a PairedTest of its cost less the leader's, and `beaten`.

        The leader is picked after the fact, so `p` is adjusted for all the pairs, and not for its own alone.
        """
        costs = self.metric.sign * self._by_repeat("score").loc[self.methods.index].to_numpy()
        tests = (corrected_t_test(costs[at + 1 :] - row, self.test_ratio) for at, row in enumerate(costs))
        first = next(tests)
        p = np.concatenate([first.p, *(test.p[np.isfinite(test.p)] for test in tests)])
        p = holm(p, math.comb(len(costs), 2))[: len(first.p)]
        rows = pd.DataFrame(first._replace(p=p)._asdict(), index=self.methods.index[1:])
        return rows.assign(beaten=(rows["p"] < LEVEL) & (rows["difference"] > 0))

    @property
    def winner(self) -> str | None:
        """The leader, if it is ahead of every other method beyond noise."""
        won = len(self.methods) > 1 and self.behind["beaten"].all()
        return self.methods["method"].iloc[0] if won else None

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Variants of one width: B's test error less A's, and their ratio of training time."""
        widths: dict[object, dict[str, dict[str, object]]] = {}
        for setting, row in self.scored[["asked", "swept", "width_mean"]].to_dict("index").items():
            if not math.isnan(row["width_mean"]):
                widths.setdefault(row["asked"].get("hidden"), {})[setting] = row["swept"]
        named = [(width, *pair) for width, alike in widths.items() for pair in _paired(alike)]
        hidden, first, second = ([pair[at] for pair in named] for at in range(3))
        errors, seconds = self._by_repeat("test_error"), self._by_repeat("train_seconds")
        differences = errors.loc[second].to_numpy() - errors.loc[first].to_numpy()
        a, b = (np.where(np.isnan(differences), 0, seconds.loc[side]).sum(axis=1) for side in (first, second))
        test = corrected_t_test(differences, self.test_ratio)
        variants = self.settings["variant"]
        columns = {"hidden": hidden, "a": variants[first].array, "b": variants[second].array}
        rows = pd.DataFrame(columns | test._asdict()).assign(train_time_ratio=b / np.where(a > 0, a, np.nan))
        return rows[rows["repeats"] > 0]

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The best ELM, then each other variant at the narrowest width that `reached` it, or at its best.

        Validation rows decide all of that.
        """
        networks = self.by_validation(self.scored.dropna(subset=["val_mean", "width_mean"]))
        is_elm = np.array([_is_elm(str(asked.get("algo"))) for asked in networks["asked"]], bool)
        if is_elm.all() or not is_elm.any():
            return networks[:0]
        elm = networks[is_elm].iloc[0]
        costs = self._costs(networks["val_mean"])
        networks = networks.assign(
            reached=costs <= costs[is_elm][0],
            size_ratio=networks["width_mean"] / elm["width_mean"],
            test_time_ratio=networks["test_seconds_mean"] / (elm["test_seconds_mean"] or np.nan),
        )
        others = networks[~is_elm]
        narrowest = others[others["reached"]].sort_values("width_mean", kind="stable")
        found = pd.concat([narrowest, others]).drop_duplicates("variant").index
        return networks.loc[[elm.name, *self.scored.index.intersection(found, sort=False)]]


def _is_elm(algo: str) -> bool:
    """Of any kind. A stored `module:Class` is never imported to find out."""
    try:
        return registry.installed("algo", algo) and trait(registry.find("algo", algo).load(), "single_pass")
    except SlfnError:  # the report does not need a plugin that is broken here
        return False


def _metric(jobs: pd.DataFrame, values: pd.DataFrame) -> Metric:
    """The one that most jobs were judged by."""
    classifies = bool(values["test_accuracy"].notna().any())
    if "data.task" in jobs:
        classifies |= bool((jobs["data.task"] == "classification").any())
    finished = jobs["finished"]
    for name in jobs["metric"][finished].value_counts().index if "metric" in jobs else ():
        if f"test_{name}" in values and values[f"test_{name}"].notna().any():
            return Metric(str(name), classifies)
    return Metric("error", classifies)


def _paired(swept: dict[str, dict[str, object]]) -> list[tuple[str, str]]:
    """All pairs of a few settings. Of many, each against the first that differs in one plugin alone."""
    if len(swept) <= MAX_PAIRED_FREELY:
        return list(combinations(swept, 2))
    firsts: dict[object, str] = {}
    pairs = []
    for setting, keys in swept.items():
        for kind in (kind for kind in registry.GROUPS if kind in keys):
            rest = frozenset(item for item in keys.items() if item[0].partition(".")[0] != kind)
            first = firsts.setdefault((kind, rest), setting)
            if swept[first][kind] != keys[kind]:
                pairs.append((first, setting))
    return pairs
