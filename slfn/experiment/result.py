"""The record that a job leaves in its folder, as result.json beside model.npz."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

from slfn.core.metrics import NAMES
from slfn.files import atomic_write

FORMAT = 1
RESULT = "result.json"
MODEL = "model.npz"
PREDICTIONS = "predictions.parquet"
TRACEBACK = "traceback.txt"
JOB_FILES = (MODEL, PREDICTIONS, TRACEBACK)  # what a job may leave beside its result


class Effect(TypedDict):
    """The mean prediction at some values of one column."""

    kind: str  # of the values: number, hours, date or category
    values: list[float] | list[str]
    curves: dict[str, list[float]]  # by target, or by class
    base: int | None  # for relativities: the position of the value at which they are 1


class Diagnostics(TypedDict, total=False):
    """What a single job measures beyond its metrics."""

    targets: list[str]
    positive: str  # of one target with two classes
    positive_share: float  # of the training rows
    constant: list[str | float]  # each target's mean, or commonest class, in training
    constant_scores: dict[str, float]  # on the test rows, by metric
    intervals: dict[str, list[float]]  # of 95% around the test scores, by metric
    importance_margins: dict[str, float]  # half the width of a 95% interval, by column
    effects: dict[str, Effect]  # by column


@dataclass
class Result:
    """The status, settings, metrics and learning curves of one job. docs/tracking.md lists the fields."""

    format: int = FORMAT
    status: str = "killed"  # until the job gets far enough to say otherwise
    run_id: str | None = None
    name: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    requested: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None
    sweep: str = ""
    launch: str = ""
    job_key: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    started: float = 0.0
    ended: float = 0.0
    resumed: bool = False
    stop_reason: str | None = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # the arguments typed after `slfn`
    search: dict[str, Any] | None = None  # the kind of tuning, its trials and the chosen settings
    refit: bool = False  # the saved model was fitted on all the rows, after another was scored
    importances: dict[str, float] = field(
        default_factory=dict
    )  # by column: how much worse it makes the metric
    importance_metric: str = "error"
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    widths: list[dict[str, float]] = field(default_factory=list)  # for hidden=smallest
    new_groups_column: str | None = None  # the category whose unseen values gave the new_groups_* metrics
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file that the job wrote
    earlier_files: dict[str, str] = field(
        default_factory=dict
    )  # the same, of those a failed job left in place

    @property
    def searched_metric(self) -> str:
        """The name of the metric that a sweeper compares on the validation rows."""
        return self.requested["metric"] if self.requested.get("metric") in NAMES else "error"

    def write(self, folder: Path, name: str = RESULT) -> None:
        """Write the result as JSON, atomically."""
        with atomic_write(folder / name) as file:
            # `default` meets the NumPy scalars that a plugin may report.
            file.write(json.dumps(asdict(self), indent=1, default=lambda number: number.item()).encode())

    @classmethod
    def read(cls, folder: Path, name: str = RESULT) -> "Result | None":
        """Read a folder's result, or return None if it holds none that this version understands."""
        try:
            stored = json.loads((folder / name).read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            return None
        if "files" not in stored:  # written by slfn 0.1.0, which kept no digests
            stored["files"] = {file: "" for file in (MODEL, TRACEBACK) if (folder / file).exists()}
        return cls(**{field.name: stored[field.name] for field in fields(cls) if field.name in stored})
