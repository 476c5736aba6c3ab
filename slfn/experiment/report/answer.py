"""The report's opening sentences: which method is best, and whether that is beyond noise."""

import math

import pandas as pd

from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.ranking import Ranking
from slfn.experiment.report.significance import MIN_REPEATS
from slfn.experiment.report.wording import format_count, join_names, p_phrase

_MAX_VERDICTS = 5


def _method_and_choice(row: pd.Series) -> str:
    return f"{row['method']} ({row['choice']})" if row["choice"] else row["method"]


def _largest_p(p: pd.Series) -> str:
    return p_phrase(p.max()) + (" for the closest" if p.count() > 1 else "")


def _describe_lead(data_set: DataSet) -> str:
    metric = data_set.metric
    methods = data_set.methods
    first = methods.iloc[0]
    second = methods.iloc[1]
    score = f"a test {metric.noun} of {metric.phrase(first['score_mean'])}"
    if first["cost"] == second["cost"]:
        tied = methods["method"][methods["cost"] == first["cost"]]
        return f"{join_names(list(tied))} tie with {score}"
    runner_up = f"{metric.phrase(second['score_mean'])} for {_method_and_choice(second)}"
    return f"{_method_and_choice(first)} leads with {score}, against {runner_up}"


def _describe_only_method(data_set: DataSet) -> str:
    metric = data_set.metric
    row = data_set.methods.iloc[0]
    text = f"{row['method']} has a test {metric.noun} of {metric.phrase(row['score_mean'])}"
    if row["choice"]:
        text += f" at {row['choice']}, which its validation rows chose"
    if row["runs"] > 1:
        return f"{text}: the mean of {row['runs']} runs."
    test_rows = row["test_rows_mean"]
    return f"{text}." if math.isnan(test_rows) else f"{text}, on {format_count(int(test_rows), 'row')}."


def _why_no_winner(data_set: DataSet) -> list[str]:
    tests = data_set.against_leader
    others = data_set.methods["method"][1:]
    untested = tests["p"].isna() & (tests["difference"] != 0)
    sentences = {
        "Its lead over {} is within noise.": others[~untested & ~tests["beaten"]],
        "Against {}, the runs are too few or too alike to measure the noise.": others[untested],
        "It is ahead of {} beyond noise.": others[tests["beaten"]],
    }
    return [sentence.format(join_names(list(names))) for sentence, names in sentences.items() if len(names)]


def _conclusion(data_set: DataSet) -> str:
    methods = data_set.methods
    if methods.empty:
        return "no job has a test score."
    if len(methods) == 1:
        return _describe_only_method(data_set)
    tests = data_set.against_leader
    lead = _describe_lead(data_set)
    if data_set.winner:
        return f"{data_set.winner} is best, beyond noise: {lead} ({_largest_p(tests['p'])})."
    repeats = tests["repeats"].max()
    if repeats < MIN_REPEATS:
        runs = format_count(repeats, "run") + ("" if repeats == methods["runs"].max() else " in common")
        return (
            f"there are too few seeds to name a winner: {lead}. "
            f"That rests on {runs}, and a test needs {MIN_REPEATS} seeds or folds."
        )
    if methods["cost"].iloc[0] == methods["cost"].iloc[1]:
        return f"there is no winner: {lead}."
    return " ".join([f"there is no winner: {lead}.", *_why_no_winner(data_set)])


def verdict(data_set: DataSet) -> str:
    """Say which method is best on one data set."""
    return f"On {data_set.name}, {_conclusion(data_set)}"


def _describe_overall_lead(ranking: Ranking) -> str:
    ranks = ranking.methods["mean_rank"]
    best_rank = f"the best mean rank, {ranks.iloc[0]:.2f},"
    data_sets = f"{len(ranking.data_sets)} data sets"
    tied = list(ranks.index[ranks == ranks.iloc[0]])
    if len(tied) > 1:
        return f"{join_names(tied)} share {best_rank} on {data_sets}"
    firsts = ranking.methods["firsts"].iloc[0]
    return f"{ranking.leader} has {best_rank} and comes first on {firsts} of {data_sets}"


def overall_verdict(ranking: Ranking) -> str:
    """Say which method is best across the data sets."""
    methods = ranking.methods
    leader = ranking.leader
    lead = _describe_overall_lead(ranking)
    if ranking.leader_wins_everywhere:
        return f"{leader} is best, beyond noise, on each of the {len(ranking.data_sets)} data sets."
    if ranking.winner:
        return f"{leader} is best, beyond noise: {lead} ({_largest_p(methods['p_holm'])})."
    if len(ranking.data_sets) < ranking.data_sets_needed:
        return (
            f"Too few data sets to name an overall winner: {lead}. "
            f"A test among {len(methods)} methods needs at least {ranking.data_sets_needed}."
        )
    text = (
        f"No overall winner: {lead}. "
        f"Between {leader} and {join_names(ranking.unbeaten)}, the difference is within noise."
    )
    if beaten := list(methods.index[methods["beaten"]]):
        text += f" {leader} is ahead of {join_names(beaten)} beyond noise."
    return text


def has_every_verdict(data_sets: list[DataSet]) -> bool:
    """Return whether the opening has room for a verdict on each data set."""
    return len(data_sets) <= _MAX_VERDICTS


def answer(data_sets: list[DataSet], ranking: Ranking | None) -> list[str]:
    """Return the report's first paragraphs."""
    paragraphs = [overall_verdict(ranking)] if ranking else []
    if has_every_verdict(data_sets):
        paragraphs += map(verdict, data_sets)
    elif not ranking:
        paragraphs.append(
            f"There are no two methods to rank across the {len(data_sets)} data sets: see each below."
        )
    if any(len(data_set.methods) > 1 and any(data_set.methods["choice"]) for data_set in data_sets):
        paragraphs.append("Each method stands at the settings that its validation rows chose.")
    return paragraphs
