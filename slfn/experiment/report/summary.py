"""The tables that the terminal shows at the end of a sweep."""

from slfn.experiment.report.data_sets import data_sets_of
from slfn.experiment.report.formats import as_text
from slfn.experiment.report.frame import frame_of
from slfn.experiment.report.jobs import label_jobs
from slfn.experiment.report.tables import published_tables, settings_table
from slfn.experiment.result import Result


def print_summary(results: list[Result]) -> None:
    """Print each setting's means over its seeds and folds, and a preset's published figures."""
    if not results:
        return
    frame = frame_of((result, None) for result in results)
    data_sets = data_sets_of(label_jobs(frame))
    tables = [settings_table(data_set, data_set.name, brief=True) for data_set in data_sets]
    for table in (*tables, *published_tables(data_sets)):
        print(f"\n{as_text(table)}", end="", flush=True)
