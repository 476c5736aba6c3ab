"""Results as one DataFrame, with a row for each job and a column for each parameter and metric."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from slfn.core.checks import AUTO
from slfn.experiment.result import Result

FINGERPRINT = "data.fingerprint"
# The fields of result.json that become columns unchanged.
_RESULT_FIELDS = (
    *("name", "status", "error", "stop_reason", "resumed", "refit", "run_id", "sweep", "preset", "started"),
    *(
        "command",
        "versions",
        "history",
        "search",
        "importances",
        "importance_metric",
        "diagnostics",
        "widths",
    ),
)
# The columns that follow the parameters and the metrics.
DETAIL_COLUMNS = (*_RESULT_FIELDS, "requested", "params", "folder")
_LEADING_COLUMNS = ("data", "algo", "hidden", "seed", "split.fold")
_METRIC = re.compile(r"(test|val|train|model)_|\w+_seconds$")


def metric_columns(frame: pd.DataFrame) -> list[str]:
    return [column for column in frame if _METRIC.match(column)]


def parameter_columns(frame: pd.DataFrame) -> list[str]:
    other_columns = {*DETAIL_COLUMNS, *metric_columns(frame)}
    return [column for column in frame if column not in other_columns]


def _row(result: Result, folder: Path | None) -> dict[str, object]:
    params = result.params
    if result.status != "finished":
        # The job may not have resolved `auto`, and the word would turn a column of numbers into text.
        params = {name: value for name, value in params.items() if value != AUTO or name == "algo"}
    return {
        **params,
        **result.metrics,
        **{field: getattr(result, field) for field in _RESULT_FIELDS},
        "requested": json.dumps(result.requested),
        "params": json.dumps(params),  # a column cannot tell a null from a parameter that had no effect
        "folder": folder and str(folder),
    }


def frame_of(results: Iterable[tuple[Result, Path | None]]) -> pd.DataFrame:
    """Build the DataFrame from pairs of a job's result and the folder that holds its files."""
    frame = pd.DataFrame([_row(result, folder) for result, folder in results])
    leading = [column for column in _LEADING_COLUMNS if column in frame]
    order = dict.fromkeys([*leading, *metric_columns(frame), *parameter_columns(frame), *frame])
    return frame[list(order)]
