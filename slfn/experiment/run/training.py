"""The work of one job: load, fit, score and save, filling in its result on the way."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slfn.core.training import Observer
from slfn.data.config import CLASSIFICATION
from slfn.data.dataset import Dataset
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.experiment.config.request import Request
from slfn.experiment.run.result import MODEL, Result
from slfn.fit import fitting
from slfn.model.file import save_model


def _keep(fit: fitting.Fit, result: Result, folder: Path) -> None:
    result.params = fit.params | {k: v for k, v in result.params.items() if k.partition(".")[0] == "data"}
    result.history = [asdict(epoch) for epoch in fit.history]
    result.stop_reason = fit.stop_reason
    result.metrics["train_seconds"] = float(fit.train_seconds)
    if fit.val_error is not None:
        result.metrics["val_error"] = float(fit.val_error)
    save_model(fit.model, folder / MODEL)


def _scores(fit: fitting.Fit, dataset: Dataset, threads: int | str) -> dict[str, float]:
    train = fitting.evaluate(fit.model, dataset.train, threads)  # first, so that the timed one runs warm
    test = fitting.evaluate(fit.model, dataset.test, threads)
    scores = {"train_error": train.error, "test_error": test.error, "test_seconds": test.seconds}
    if dataset.task == CLASSIFICATION:
        scores["test_accuracy"] = 1 - test.error
    return {name: float(value) for name, value in scores.items()}


def _fit(
    request: Request, dataset: Dataset, scheduler: str | None, observers: Sequence[Observer]
) -> fitting.Fit:
    with ExitStack() as stack:
        train: Any = dataset.train
        val: Any = dataset.val
        if scheduler:
            from slfn import cluster

            stack.enter_context(cluster.connect(scheduler))
            train, val = cluster.distribute(train), val and cluster.distribute(val)
        data = fitting.TrainingData(train, val, dataset.task, dataset.target_names, dataset.image_shape)
        return fitting.fit(request.settings, data, observers)


def train_and_score(
    request: Request,
    scheduler: str | None,
    result: Result,
    folder: Path,
    observers: Sequence[Observer],
    note: Callable[[list[str]], None],
) -> None:
    """An interrupted fit still leaves its best model so far."""
    dataset = load(request.data, SplitConfig(), request.settings.seed)
    result.params["data.task"] = dataset.task
    note(dataset.notes)
    try:
        fit = _fit(request, dataset, scheduler, observers)
    except fitting.Interrupted as interrupted:
        if interrupted.fit:
            _keep(interrupted.fit, result, folder)
        raise
    _keep(fit, result, folder)
    if fit.model.encoder:
        note(fit.model.encoder.describe())
    result.metrics.update(_scores(fit, dataset, request.settings.threads))
