"""A single job in plain sentences: what it predicts, how well, by what model, and from which columns."""

from collections.abc import Mapping
from typing import Any

from slfn.core.metrics import DEVIANCES
from slfn.experiment.report.wording import Metric, format_count, format_mean, join_names
from slfn.experiment.result import Diagnostics

_LEADING_COLUMNS = 3

Job = Mapping[str, Any]  # a row of the results, with a job's parameters, metrics and fields


def diagnostics_of(job: Job) -> Diagnostics:
    """Return a job's diagnostics, which are empty for a sweep's job and for an earlier release's."""
    stored = job.get("diagnostics")
    return stored if isinstance(stored, dict) else {}  # type: ignore[return-value]


def headline(job: Job) -> list[str]:
    """Return short paragraphs, or none if the job has no diagnostics. The first starts in lower case."""
    diagnostics = diagnostics_of(job)
    if not diagnostics:
        return []
    paragraphs = [_main_score(job, diagnostics), _other_scores(job, diagnostics), _model(job)]
    return [paragraph for paragraph in (*paragraphs, _leading_columns(job, diagnostics)) if paragraph]


def _metric(job: Job, name: str) -> Metric:
    return Metric(name, classifies="test_accuracy" in job)


def _score(job: Job, diagnostics: Diagnostics, name: str) -> str:
    """Write a test score, with any interval."""
    metric = _metric(job, name)
    text = metric.phrase(job[f"test_{name}"])
    if interval := diagnostics["intervals"].get(name):
        low, high = interval[::-1] if metric.in_percent else interval
        text += f" (95% interval {metric.phrase(low)} to {metric.phrase(high)})"
    return text


def _constant(job: Job, predictions: list[str | float], classifies: bool) -> str:
    """Name what the constant predicts, to follow the words "Always predicting"."""
    if classifies:
        return str(predictions[0]) if len(predictions) == 1 else "each target's commonest class"
    mean = "mean" if job.get("exposure") is None else "mean rate"
    if len(predictions) > 1:
        return f"each target's {mean}"
    return f"the {mean}, {format_mean(float(predictions[0]), digits=4)},"


def _main_score(job: Job, diagnostics: Diagnostics) -> str:
    metric = _metric(job, "error")
    always = _constant(job, diagnostics["constant"], metric.classifies)
    return (
        f"the model predicts {join_names(diagnostics['targets'])} with a test {metric.noun} of "
        f"{_score(job, diagnostics, 'error')}, on {format_count(int(job['test_rows']), 'row')}. "
        f"Always predicting {always} scores {metric.phrase(diagnostics['constant_scores']['error'])}."
    )


def _other_scores(job: Job, diagnostics: Diagnostics) -> str:
    sentences, constant_scores = [], diagnostics["constant_scores"]
    if "positive" in diagnostics:
        share = format_mean(100 * diagnostics["positive_share"])
        sentences.append(f"The positive class is {diagnostics['positive']}: {share}% of the training rows.")
    for name in dict.fromkeys([job.get("metric"), *DEVIANCES, "auc", "r2"]):
        if name in constant_scores and name not in ("error", "rmse") and f"test_{name}" in job:
            metric = _metric(job, name)
            constant = (
                f"{constant_scores[name]:z.4f}" if name == "r2" else metric.phrase(constant_scores[name])
            )
            sentences.append(
                f"The {metric.noun} is {_score(job, diagnostics, name)}, against the constant's {constant}."
            )
            if name == "auc" and "positive" in diagnostics:
                sentences.append("That is how often a positive row is ranked above one of the other class.")
    return " ".join(sentences)


def _model(job: Job) -> str:
    if not isinstance(job.get("activation"), str):
        return f"The model is the baseline {job['algo']}."
    members = int(job.get("members", 1))
    layer = f"one hidden layer of {format_count(int(job['hidden']) // members, job['activation'] + ' unit')}"
    kind = (
        f"a network with {layer}" if members == 1 else f"an ensemble of {members} networks, each with {layer}"
    )
    return f"The model is {kind}, trained by {job['algo']} on the {str(job['loss']).replace('_', '-')} loss."


def _leading_columns(job: Job, diagnostics: Diagnostics) -> str:
    margins = diagnostics.get("importance_margins")
    if not margins:
        return ""
    clear = [name for name, rise in job["importances"].items() if name in margins and rise > margins[name]]
    if not clear:
        return "On these test rows, no column matters beyond noise."
    return f"It relies most on {join_names(clear[:_LEADING_COLUMNS])}."
