"""The work of one job: fit a method and score its predictions, filling in the result on the way."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from slfn.core import metrics
from slfn.core.baseline import is_baseline
from slfn.core.checks import AUTO
from slfn.core.training import Observer
from slfn.data.config import CLASSIFICATION, DataConfig
from slfn.data.dataset import Dataset
from slfn.errors import SlfnError, SlfnWarning
from slfn.experiment.config.keys import Flat
from slfn.experiment.config.request import Request
from slfn.experiment.result import MODEL, PREDICTIONS, Result
from slfn.experiment.run import predictions
from slfn.experiment.run.inspection import Inspection
from slfn.experiment.run.launch import Launch
from slfn.experiment.run.new_groups import score_new_groups
from slfn.experiment.run.quantiles import describe_quantiles, quantile_figures
from slfn.explanation.scale import log_outputs
from slfn.fit import fitting
from slfn.fit.evaluation import Predictor, evaluate, predictor_of
from slfn.model.file import save_model
from slfn.model.model import Model
from slfn.selection.search import TrialObserver

if TYPE_CHECKING:
    from slfn.baselines.fitting import BaselineFit
    from slfn.core.rows.blocks import LocalSource

_NAMED_SET_SETTINGS = ("data.name", "data.task", "data.fingerprint", "data.validation", "data.paper_scaling")


def _row_params(asked: Flat, data: DataConfig, dataset: Dataset) -> Flat:
    """Return the resolved settings that chose the rows, without those that had no effect."""
    params = {key: asked[key] for key in asked if key.partition(".")[0] in ("data", "split")}
    params["data.task"] = dataset.task
    params["split.time"] = dataset.time_column
    if data.validation == AUTO:
        params["data.validation"] = round(dataset.val_rows / (dataset.train_rows + dataset.val_rows), 3)
    if data.name == "file":
        params["data.stream"] = dataset.train.place != "memory"
        if data.target is None and dataset.target_names:
            params["data.target"] = dataset.target_names[0]
        del params["data.paper_scaling"]
    else:
        params = {
            key: params[key] for key in params if not key.startswith("data.") or key in _NAMED_SET_SETTINGS
        }
    return {key: value for key, value in params.items() if value not in (AUTO, None)}


def _metric_values(
    prefix: str, tally: metrics.Tally, names: Sequence[str], targets: list[str]
) -> dict[str, float]:
    """Return each metric that the rows define, and also its value for each of several targets."""
    values = {f"{prefix}_{name}": tally.value(name) for name in names}
    for name in names if len(targets) > 1 else ():
        for target, value in zip(targets, tally.values(name), strict=True):
            values[f"{prefix}_{name}/{target}"] = value
    return {name: value for name, value in values.items() if not math.isnan(value)}


@dataclass
class Training:
    """Loads a job's rows, fits its method, and scores it. `result` is filled in on the way."""

    request: Request
    launch: Launch
    result: Result
    folder: Path
    observers: Sequence[Observer]
    on_trial: TrialObserver
    note: Callable[[str, list[str]], None]

    def run(self) -> None:
        request, result = self.request, self.result
        with chdir(self.launch.working_folder):
            dataset = request.load()
        self.note("rows", dataset.notes)
        result.params = _row_params(result.params, request.data, dataset)
        result.metrics |= {
            f"{part}_rows": getattr(dataset, f"{part}_rows") for part in ("train", "val", "test")
        }
        if dataset.unscored_rows:
            result.metrics["unscored_rows"] = dataset.unscored_rows
        data = fitting.TrainingData(
            dataset.train, dataset.val, dataset.task, dataset.target_names, dataset.image_shape
        )
        if is_baseline(request.settings.algo):
            self._score(self._fit_baseline(data), dataset)
            return
        fit = self._fit_network(data)
        self._score(predictor_of(fit.model), dataset, bool(log_outputs(fit.model)[0]))
        if request.refits(self.launch.jobs == 1):
            self._refit(fit, replace(data, train=dataset.all, val=None))
        result.params["refit"] = result.refit
        self._score_quantiles(fit.model, dataset)
        if self.launch.jobs == 1 and request.split.group is None and not self.launch.scheduler:
            self._score_new_groups(fit, data, dataset)

    def _score_quantiles(self, model: Model, dataset: Dataset) -> None:
        figures = quantile_figures(model, dataset.test, "test")
        self.result.metrics |= figures
        if figures and self.launch.jobs == 1:
            self.note("quantiles", [describe_quantiles(figures)])

    def _score_new_groups(self, fit: fitting.Fit, data: fitting.TrainingData, dataset: Dataset) -> None:
        if scored := score_new_groups(fit, data, dataset):
            names = metrics.applicable(data.classify)
            self.result.metrics |= _metric_values("new_groups", scored.tally, names, fit.model.decoder.names)
            self.result.metrics["new_groups_rows"] = scored.rows
            self.result.new_groups_column = scored.column
            self.note("new groups", [scored.describe(data.classify)])

    def _fit_baseline(self, data: fitting.TrainingData) -> Predictor:
        from slfn.baselines.fitting import fit

        done = fit(self.request.settings, data, self.on_trial)
        self._record(done)
        return done.predictor

    def _record(self, fit: "fitting.Fit | BaselineFit") -> None:
        result = self.result
        result.params = fit.params | result.params
        result.search = None if fit.search is None else asdict(fit.search)
        result.metrics |= {"train_seconds": float(fit.train_seconds), "tune_seconds": float(fit.tune_seconds)}

    @contextmanager
    def _on_cluster(self, data: fitting.TrainingData) -> Iterator[fitting.TrainingData]:
        """Yield the rows, after sending them to the cluster if the job names one."""
        if not self.launch.scheduler:
            yield data
            return
        from slfn import cluster

        with cluster.connect(self.launch.scheduler):
            train, val = cast("tuple[LocalSource, LocalSource | None]", (data.train, data.val))
            yield replace(data, train=cluster.distribute(train), val=val and cluster.distribute(val))

    def _fit_network(self, data: fitting.TrainingData) -> fitting.Fit:
        """Fit and save a network. If the fit is cut short, its best model so far is saved."""
        try:
            with self._on_cluster(data) as placed:
                fit = fitting.fit(self.request.settings, placed, self.observers, self.on_trial)
        except fitting.Unfinished as unfinished:
            if unfinished.fit:
                self._keep_network(unfinished.fit)
            raise
        self._keep_network(fit)
        if fit.model.encoder:
            self.note("columns", fit.model.encoder.describe())
        return fit

    def _keep_network(self, fit: fitting.Fit) -> None:
        result = self.result
        self._record(fit)
        result.history = [asdict(epoch) for epoch in fit.history]
        result.stop_reason = fit.stop_reason
        result.widths = [width.recorded() for width in fit.widths]
        if fit.val_error is not None:
            result.metrics["val_error"] = float(fit.val_error)
        self._save(fit.model)

    def _save(self, model: Model) -> None:
        save_model(model, self.folder / MODEL)
        self.result.metrics["model_bytes"] = (self.folder / MODEL).stat().st_size

    def _score(self, predictor: Predictor, dataset: Dataset, is_log: bool = False) -> None:
        figures, settings = self.result.metrics, self.request.settings
        names, threads = metrics.applicable(dataset.task == CLASSIFICATION), settings.threads
        of_loss = f"{self.result.params.get('loss')}_deviance"
        names += tuple(name for name in metrics.DEVIANCES if name in (settings.metric, of_loss))
        predictor = replace(predictor, tweedie_power=metrics.tweedie_power(settings.loss))
        # The test rows come last, so that the timed pass runs warm.
        inspection = Inspection(predictor, dataset, names, settings) if self.launch.jobs == 1 else None
        recorders = inspection.training_recorders if inspection else []
        tally, _ = evaluate(predictor, dataset.train, ["error"], threads, recorders)
        figures["train_error"] = tally.value("error")
        if dataset.val:
            tally, _ = evaluate(predictor, dataset.val, names, threads)
            figures |= _metric_values("val", tally, names, predictor.names)
        with predictions.writing(self.folder / PREDICTIONS, predictor) as write:
            recorders = [write, *inspection.test_recorders] if inspection else [write]
            tally, figures["test_seconds"] = evaluate(predictor, dataset.test, names, threads, recorders)
        figures |= _metric_values("test", tally, names, predictor.names)
        if dataset.task == CLASSIFICATION:
            figures["test_accuracy"] = 1 - figures["test_error"]
        if inspection:
            inspection.record(self.result, is_log)

    def _refit(self, fit: fitting.Fit, data: fitting.TrainingData) -> None:
        """Refit on all the rows, and replace the saved model. If that fails, the scored one stays."""
        try:
            with self._on_cluster(data) as placed:
                refitted = fitting.refit(fit, placed)
        except SlfnError as error:
            warnings.warn(
                f"The scored model is saved, as the refit failed: {error}", SlfnWarning, stacklevel=1
            )
            return
        self._save(refitted.model)
        self.result.refit = True
        self.result.metrics["refit_seconds"] = float(refitted.train_seconds)
