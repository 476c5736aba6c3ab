"""The table that ends a sweep."""

from typing import Any

from slfn.experiment.report.formats import as_text
from slfn.experiment.report.groups import group_runs
from slfn.experiment.report.runs import Run
from slfn.experiment.report.tables import BRIEF, published_tables, results_table


def print_summary(results: list[dict[str, Any]]) -> None:
    """Print means over seeds from the contents of `result.json` files, and a preset's published figures."""
    if results:
        groups = group_runs([Run.from_result(result) for result in results])
        for table in (results_table(groups, BRIEF), *published_tables(groups)):
            print(f"\n{as_text(table)}", end="", flush=True)
