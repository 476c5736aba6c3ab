"""The tables that compare methods across data sets."""

import math

from slfn.experiment.report.data_sets import DataSet
from slfn.experiment.report.formats import Table
from slfn.experiment.report.ranking import MAX_TESTED, Ranking
from slfn.experiment.report.wording import format_mean, format_p, p_phrase

_MAX_SCORE_COLUMNS = 10
_RECORD = "{wins:.0f}, {ties:.0f}, {losses:.0f}"


def _ranks_notes(ranking: Ranking) -> list[str]:
    notes = []
    n_methods = len(ranking.methods)
    statistic, p = ranking.friedman
    if not math.isnan(p):
        notes.append(
            f"Friedman's test: χ² = {statistic:.2f}, {n_methods - 1} degrees of freedom, {p_phrase(p)}."
        )
    notes.append(
        f"Wins, ties, losses and p are against {ranking.leader}; p is Wilcoxon's signed-rank test, with "
        "Holm's correction for all pairs. Training time is the geometric mean, and includes any search."
    )
    if n_methods > MAX_TESTED:
        notes.append(f"Only the first {MAX_TESTED} methods are tested.")
    if ranking.left_out:
        notes.append(f"Left out for missing scores: {', '.join(ranking.left_out)}.")
        notes.append("A pair of methods is still compared on every data set where both have a score.")
    return notes


def ranks_table(ranking: Ranking) -> Table:
    """Tabulate each method's mean rank, and its record against the leader."""
    rows = [
        {
            "method": method,
            "mean rank": f"{row['mean_rank']:.2f}",
            "first on": str(row["firsts"]),
            "won, tied, lost": "" if method == ranking.leader else _RECORD.format(**row),
            "p": format_p(row["p_holm"]),
            "train s": format_mean(row["seconds"]),
        }
        for method, row in ranking.methods.to_dict("index").items()
    ]
    title = f"Ranks on {len(ranking.data_sets)} data sets"
    return Table("ranks", title, rows, _ranks_notes(ranking), bold={(0, "method")})


def scores_table(data_sets: list[DataSet], ranking: Ranking) -> Table:
    """Tabulate the mean test scores as a paper does, with data sets as rows and methods as columns."""
    ranks = ranking.methods["mean_rank"][:_MAX_SCORE_COLUMNS]
    rows = []
    bold = set()
    for position, data_set in enumerate(data_sets):
        methods = data_set.methods.set_index("method").reindex(ranks.index)
        cells = {method: data_set.metric.cell(score) for method, score in methods["score_mean"].items()}
        rows.append({"data set": data_set.name, "test metric": data_set.metric.heading} | cells)
        leaders = methods.index[methods["cost"] == data_set.methods["cost"].min()]
        bold |= {(position, method) for method in leaders}
    rows.append({"data set": "mean rank"} | {method: f"{rank:.2f}" for method, rank in ranks.items()})
    n_methods = len(ranking.methods)
    notes = [f"The best {len(ranks)} of {n_methods} methods."] if len(ranks) < n_methods else []
    return Table("scores", "Mean test scores, each method at its chosen settings", rows, notes, bold)


def wilcoxon_table(ranking: Ranking) -> Table:
    """Tabulate Wilcoxon's signed-rank test for each pair of methods."""
    rows = [
        {
            "A": pair["a"],
            "B": pair["b"],
            "A won, tied, lost": _RECORD.format(**pair),
            "p": format_p(pair["p"]),
            "p, Holm": format_p(pair["p_holm"]),
        }
        for pair in ranking.pairs.to_dict("records")
    ]
    notes = []
    if ranking.has_units.any():
        notes.append(
            "A difference in regression error counts as a share of the pair's mean on that data set."
        )
    return Table("wilcoxon", "Wilcoxon's test for each pair", rows, notes, minor=True, n_label_columns=2)
