"""Converting a result to MLflow's parameters, tags, metrics and datasets, within MLflow's limits."""

import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from slfn.core.checks import AUTO
from slfn.experiment.result import Result
from slfn.experiment.tracking.identity import digest

if TYPE_CHECKING:
    from mlflow.entities import Dataset, DatasetInput, Metric

# A list of runs shows a metric's last step, so the errors' curves stand apart from the kept model's figures.
CURVES = {
    "loss": "loss",
    "seconds": "seconds",
    "val_error": "epoch/val_error",
    "train_error": "epoch/train_error",
}
_SOURCE = {"mlflow.source.name": "slfn", "mlflow.source.type": "LOCAL"}
MAX_NAME, MAX_PARAM, MAX_TAG = 250, 6000, 8000  # MLflow's limits, in characters
_IN_MODEL_NAMES = str.maketrans(dict.fromkeys("/:.%\"'", "_"))
_NAME = re.compile(r"[\w -][\w. -]*(/[\w -][\w. -]*)*")  # MLflow's letters, as a path that is in normal form


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def clipped(value: object, limit: int) -> str:
    """Format a value in at most `limit` characters. Values that differ only past the limit still differ."""
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[: limit - 12]}... {digest(text)[:8]}"


def metric_name(name: str) -> str:
    """Replace the characters that MLflow refuses in a metric's name, as in `test_rmse/price (€)`."""
    if not _NAME.fullmatch(name):
        metric, _, target = name.partition("/")
        letters = re.sub(r"[^\w -]", "_", target)
        name = f"{metric}/{letters} {digest(target)[:4]}"
    return clipped(name, MAX_NAME)


def params(result: Result) -> dict[str, str]:
    """Return a run's parameters, without those that a job that stopped early never resolved."""
    known = {
        key: value for key, value in result.params.items() if value != AUTO or result.status == "finished"
    }
    return {key: clipped(value, MAX_PARAM) for key, value in known.items()}


def _requested(result: Result) -> str:
    """Format the requested settings as JSON that fits in a tag. result.json has long values whole."""
    settings = dict(result.requested)
    limit = MAX_TAG
    while len(text := json.dumps(settings, default=str, ensure_ascii=False)) > MAX_TAG and limit > 20:
        limit //= 2
        settings = {
            key: clipped(value, limit) if len(str(value)) > limit else value
            for key, value in result.requested.items()
        }
    return text


def _tags(values: dict[str, object]) -> dict[str, str]:
    return {key: clipped(value, MAX_TAG) for key, value in values.items() if value}


def opening_tags(result: Result, attempt: str) -> dict[str, str]:
    """Return the tags that are known when a run starts."""
    return _tags(
        {
            **_SOURCE,
            "slfn.attempt": attempt,
            "slfn.job_key": result.job_key,
            "slfn.sweep": result.sweep,
            "slfn.preset": result.preset,
            "slfn.command": result.command,
            "slfn.requested": _requested(result),
            **{f"version.{name}": version for name, version in result.versions.items()},
        }
    )


def closing_tags(result: Result) -> dict[str, str]:
    """Return the tags that are known when a run ends."""
    return _tags(
        {
            "slfn.stop_reason": result.stop_reason,
            "slfn.error": result.error,
            "slfn.warnings": " ".join(result.warnings),
            "slfn.refit": result.refit,
        }
    )


def model_name(result: Result) -> str:
    """Return the run's name without the characters that MLflow refuses in a model's, such as the dot."""
    return clipped(result.name or "model", MAX_NAME).translate(_IN_MODEL_NAMES)


def model_tags(result: Result) -> dict[str, str]:
    """Return the tags of a run's logged model."""
    return _tags({**_SOURCE, "slfn.refit": result.refit})


def curves(result: Result, first: int = 0) -> list["Metric"]:
    """Return the learning curves from epoch `first` on.

    The timestamps come from the result, so a point that is sent twice is stored once.
    """
    from mlflow.entities import Metric

    return [
        Metric(name, epoch[field], milliseconds(result.started + epoch["seconds"]), epoch["epoch"])
        for epoch in result.history[first:]
        for field, name in CURVES.items()
        if _is_number(epoch.get(field))
    ]


def widths(result: Result) -> list["Metric"]:
    """Return the scores and sizes that `hidden=smallest` tried, with the number of units as the step."""
    from mlflow.entities import Metric

    return [
        Metric(f"width/{name}", width[name], milliseconds(result.ended), int(width["hidden"]))
        for width in result.widths
        for name in ("val_score", "bytes")
        if _is_number(width[name])
    ]


def _is_number(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def scores(result: Result, model_id: str | None, dataset: "Dataset | None") -> list["Metric"]:
    """Return the final metrics, linked to the run's logged model and its dataset."""
    from mlflow.entities import Metric

    links = {"model_id": model_id}
    if dataset:
        links |= {"dataset_name": dataset.name, "dataset_digest": dataset.digest}
    metrics = {**result.metrics, "best_val_error": result.metrics.get("val_error")}
    return [
        Metric(metric_name(name), value, milliseconds(result.ended), 0, **links)
        for name, value in metrics.items()
        if _is_number(value)
    ]


def _dataset(name: str, fingerprint: str, path: str | None, rows: float, context: str) -> "DatasetInput":
    from mlflow.entities import Dataset, DatasetInput, InputTag

    kind, source = ("local", {"uri": str(path)}) if path else ("code", {"tags": {"slfn.data": name}})
    profile = json.dumps({"num_rows": int(rows)}) if rows else None
    dataset = Dataset(clipped(name, MAX_NAME), fingerprint, kind, json.dumps(source), profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])


def datasets(result: Result) -> list["DatasetInput"]:
    """Return a run's datasets: the whole data, however it was split, and then any test file."""
    settings = result.params
    fingerprint = settings.get("data.fingerprint")
    if not fingerprint:
        return []
    path, test_path = settings.get("data.path"), settings.get("data.test_path")
    name = Path(path).name if path and settings["data"] == "file" else str(settings["data"])
    train, val, test = (result.metrics.get(f"{subset}_rows", 0) for subset in ("train", "val", "test"))
    if not test_path:
        return [_dataset(name, fingerprint, path, train + val + test, "training")]
    return [
        _dataset(name, fingerprint, path, train + val, "training"),
        _dataset(Path(test_path).name, digest([fingerprint, "test"]), test_path, test, "testing"),
    ]
