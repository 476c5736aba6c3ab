"""One data set's results: each setting's means over its repeats, and each method at its best setting."""

import math
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.experiment.report.frame import metric_columns
from slfn.experiment.report.jobs import Params
from slfn.experiment.report.significance import ALPHA, corrected_t_test, holm, round_for_ties
from slfn.experiment.report.wording import Metric, is_number

# Pairs grow with the square of the variants, and a hyperparameter search has hundreds.
MAX_FULLY_PAIRED = 10
DEFAULT_TEST_RATIO = 1 / 4  # of test rows to the others, for results that do not count their rows
_ALWAYS_MEASURED = (
    *("test_error", "test_accuracy", "val_error", "train_error"),
    *("train_seconds", "test_seconds", "tune_seconds", "train_rows", "val_rows", "test_rows"),
)


def data_sets_of(jobs: pd.DataFrame) -> list["DataSet"]:
    """Group labelled jobs by their data set."""
    return [DataSet(str(name), group) for name, group in jobs.groupby("data_set", sort=False)]


class DataSet:
    """The jobs that ran on one data set, and the comparisons among them.

    `jobs` gains four columns: `score` and `val` are the data set's `metric` on the test and the validation
    rows, `width` is the number of hidden units, and `seconds` is the training time. Everywhere in the
    report, the training time includes the search for settings.
    """

    def __init__(self, name: str, jobs: pd.DataFrame) -> None:
        self.name = name
        self.measured = list(dict.fromkeys([*_ALWAYS_MEASURED, *metric_columns(jobs)]))
        values = jobs.reindex(columns=self.measured).astype(float)
        values = values.where(np.isfinite(values)).where(jobs["finished"], axis=0)
        self.metric = _commonest_metric(jobs, values)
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
        labels = groups[["method", "choice", "variant", "swept", "requested", "preset"]].first()
        rows = pd.concat([labels, values.mean().add_suffix("_mean"), values.std().add_suffix("_sd")], axis=1)
        runs = groups["finished"].sum()
        # With no validation rows nothing may choose among a method's settings, so each is its own method.
        unvalidated = rows["val_mean"].isna() & rows["score_mean"].notna()
        stands_alone = unvalidated & rows["method"].duplicated(keep=False)
        return rows.copy().assign(
            runs=runs,
            failed=groups.size() - runs,
            method=rows["method"].mask(stands_alone, rows.index.to_series()),
            choice=rows["choice"].mask(stands_alone, ""),
        )

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The rows of `settings` that have a test score."""
        return self.settings.dropna(subset="score_mean")

    @cached_property
    def resolved_params(self) -> dict[str, list[Params]]:
        """For each setting that has finished jobs, the parameters that they ran with."""
        by_setting: dict[str, list[Params]] = {}
        finished = self.jobs.loc[self.jobs["finished"], ["setting", "resolved"]]
        for setting, params in finished.itertuples(index=False):
            by_setting.setdefault(setting, []).append(params)
        return by_setting

    def _costs(self, scores: pd.Series) -> np.ndarray:
        """Turn scores into costs, for which lower is better."""
        return round_for_ties(self.metric.sign * scores.to_numpy())

    def sort_by_validation(self, settings: pd.DataFrame) -> pd.DataFrame:
        """Sort settings by validation score, then by width. One whose jobs mostly failed comes last."""
        mostly_failed = settings["failed"] > settings["runs"]
        order = np.lexsort((settings["width_mean"], self._costs(settings["val_mean"]), mostly_failed))
        return settings.iloc[order]

    @cached_property
    def methods(self) -> pd.DataFrame:
        """Each method's best row of `settings` by validation, sorted by its `cost` on the test rows."""
        best = self.sort_by_validation(self.scored).drop_duplicates("method")
        rows = self.scored[self.scored.index.isin(best.index)]
        return rows.assign(cost=self._costs(rows["score_mean"])).sort_values("cost", kind="stable")

    @cached_property
    def test_ratio(self) -> float:
        """The ratio of test rows to the rows that a method may learn from."""
        requested = self.jobs["requested"].iloc[0]
        folds = requested.get("split.folds")
        is_in_time_order = requested.get("split.time") not in (None, AUTO)
        if is_number(folds) and folds > 1 and not is_in_time_order:
            return 1 / (folds - 1)
        test, train, val = self.jobs[["test_rows", "train_rows", "val_rows"]].sum()
        return test / (train + val) if test and train else DEFAULT_TEST_RATIO

    def _by_repeat(self, column: str) -> pd.DataFrame:
        return self.jobs.pivot(index="setting", columns="repeat", values=column)

    @cached_property
    def against_leader(self) -> pd.DataFrame:
        """For each method but the leader, a PairedTest of its cost minus the leader's, and `beaten`.

        The leader is picked after the fact, so `p` is adjusted for all pairs, not only for the leader's.
        """
        costs = self.metric.sign * self._by_repeat("score").loc[self.methods.index].to_numpy()
        leader_test, *other_tests = (
            corrected_t_test(costs[position + 1 :] - row, self.test_ratio)
            for position, row in enumerate(costs)
        )
        all_p = np.concatenate([leader_test.p, *(test.p[np.isfinite(test.p)] for test in other_tests)])
        adjusted_p = holm(all_p, math.comb(len(costs), 2))[: len(leader_test.p)]
        rows = pd.DataFrame(leader_test._replace(p=adjusted_p)._asdict(), index=self.methods.index[1:])
        return rows.assign(beaten=(rows["p"] < ALPHA) & (rows["difference"] > 0))

    @property
    def winner(self) -> str | None:
        """The leader, if it is ahead of every other method beyond noise."""
        if len(self.methods) > 1 and self.against_leader["beaten"].all():
            return self.methods["method"].iloc[0]
        return None

    def _same_width_pairs(self) -> pd.DataFrame:
        by_width: dict[object, dict[str, Params]] = {}
        networks = self.scored.dropna(subset="width_mean")
        for setting, requested, swept in networks[["requested", "swept"]].itertuples():
            by_width.setdefault(requested.get("hidden"), {})[setting] = swept
        rows = [(width, *pair) for width, settings in by_width.items() for pair in _pairs_among(settings)]
        return pd.DataFrame(rows, columns=["hidden", "a", "b"])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """For pairs of variants at one width, B's test error minus A's, and B's training time over A's."""
        pairs = self._same_width_pairs()
        errors = self._by_repeat("test_error")
        differences = errors.loc[pairs["b"]].to_numpy() - errors.loc[pairs["a"]].to_numpy()
        in_common = ~np.isnan(differences)
        seconds = self._by_repeat("seconds")
        seconds_a = np.where(in_common, seconds.loc[pairs["a"]], 0).sum(axis=1)
        seconds_b = np.where(in_common, seconds.loc[pairs["b"]], 0).sum(axis=1)
        rows = pairs.assign(
            a=pairs["a"].map(self.settings["variant"]),
            b=pairs["b"].map(self.settings["variant"]),
            **corrected_t_test(differences, self.test_ratio)._asdict(),
            train_time_ratio=seconds_b / np.where(seconds_a > 0, seconds_a, np.nan),
        )
        return rows[rows["repeats"] > 0]

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The best ELM, then each other variant at the least width that `reached` its validation score.

        A variant that never reached it stands at its best width.
        """
        networks = self.sort_by_validation(self.scored.dropna(subset=["val_mean", "width_mean"]))
        algos = (requested.get("algo") for requested in networks["requested"])
        is_elm = np.array([algorithm_has_trait(algo, "single_pass") for algo in algos], bool)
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
        narrowest_first = others[others["reached"]].sort_values("width_mean", kind="stable")
        selected = pd.concat([narrowest_first, others]).drop_duplicates("variant").index
        return networks.loc[[elm.name, *self.scored.index.intersection(selected, sort=False)]]


def algorithm_has_trait(algo: object, name: str) -> bool:
    """Return whether an installed algorithm has a trait. A stored `module:Class` is never imported."""
    try:
        return registry.installed("algo", str(algo)) and trait(registry.find("algo", str(algo)).load(), name)
    except SlfnError:  # the report does not need a plugin that is broken here
        return False


def _commonest_metric(jobs: pd.DataFrame, values: pd.DataFrame) -> Metric:
    """Return the metric that most finished jobs were judged by."""
    classifies = bool(values["test_accuracy"].notna().any())
    if "data.task" in jobs:
        classifies |= bool((jobs["data.task"] == "classification").any())
    if "metric" in jobs:
        for name in jobs["metric"][jobs["finished"]].value_counts().index:
            if f"test_{name}" in values and values[f"test_{name}"].notna().any():
                return Metric(str(name), classifies)
    return Metric("error", classifies)


def _pairs_among(swept_by_setting: dict[str, Params]) -> list[tuple[str, str]]:
    """Pair all of a few settings. Of many, pair each with the first that differs in one plugin alone."""
    if len(swept_by_setting) <= MAX_FULLY_PAIRED:
        return list(combinations(swept_by_setting, 2))
    first_settings: dict[object, str] = {}
    pairs = []
    for setting, swept in swept_by_setting.items():
        for kind in registry.GROUPS:
            if kind not in swept:
                continue
            other_params = frozenset(item for item in swept.items() if item[0].partition(".")[0] != kind)
            first = first_settings.setdefault((kind, other_params), setting)
            if swept_by_setting[first][kind] != swept[kind]:
                pairs.append((first, setting))
    return pairs
