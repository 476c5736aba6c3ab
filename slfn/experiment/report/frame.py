"""Results as one long DataFrame: a row for each job, and a column for each key and metric."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from slfn.core.checks import AUTO
from slfn.experiment.result import Result

FINGERPRINT = "data.fingerprint"
# The fields of result.json that follow the keys and the metrics, as they stand there.
FIELDS = (
    *("name", "status", "error", "stop_reason", "resumed", "refit", "run_id", "sweep", "preset", "started"),
    *("command", "versions", "history", "search", "importances", "importance_metric", "widths"),
)
_FIRST = ("data", "algo", "hidden", "seed", "split.fold")
_METRIC = re.compile(r"(test|val|train|model)_|\w+_seconds$")


def metric_columns(frame: pd.DataFrame) -> list[str]:
    return [column for column in frame if _METRIC.match(column)]


def key_columns(frame: pd.DataFrame) -> list[str]:
    others = {*FIELDS, "requested", "folder", *metric_columns(frame)}
    return [column for column in frame if column not in others]


def _row(result: Result, folder: Path | None) -> dict[str, object]:
    # A job that failed early has not resolved `auto`, and the word would turn a column of numbers into text.
    finished = result.status == "finished"
    keys = {key: value for key, value in result.params.items() if finished or value != AUTO or key == "algo"}
    return {
        **keys,
        **result.metrics,
        **{field: getattr(result, field) for field in FIELDS},
        "requested": json.dumps(result.requested),
        "folder": folder and str(folder),
    }


def frame_of(results: Iterable[tuple[Result, Path | None]]) -> pd.DataFrame:
    """From each job's result and the folder that holds its files."""
    frame = pd.DataFrame([_row(result, folder) for result, folder in results])
    first = [column for column in _FIRST if column in frame]
    return frame[list(dict.fromkeys([*first, *metric_columns(frame), *key_columns(frame), *frame]))]
