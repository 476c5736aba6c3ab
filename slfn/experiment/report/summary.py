"""The tables that end a sweep."""

from typing import Any

from slfn.experiment.report.data_sets import data_sets_of
from slfn.experiment.report.formats import as_text
from slfn.experiment.report.frame import frame_of
from slfn.experiment.report.jobs import placed
from slfn.experiment.report.tables import published_tables, settings_table
from slfn.experiment.run.result import Result


def print_summary(results: list[dict[str, Any]]) -> None:
    """Print means over repeats from the contents of `result.json` files, and a preset's published figures."""
    if results:
        data_sets = data_sets_of(placed(frame_of((Result(**result), None) for result in results)))
        tables = [settings_table(one, one.name, brief=True) for one in data_sets]
        for table in (*tables, *published_tables(data_sets)):
            print(f"\n{as_text(table)}", end="", flush=True)
