"""What the driver says when its jobs have ended."""

from collections import Counter

from omegaconf import OmegaConf

from slfn.core import metrics
from slfn.experiment import terminal
from slfn.experiment.report.summary import print_summary
from slfn.experiment.result import RESULT, Result
from slfn.experiment.run.launch import Launch


def _results(launch: Launch) -> list[Result]:
    """A folder that the user names may hold the results of earlier launches too, and MLflow's copies."""
    paths = launch.folder.rglob(RESULT) if launch.sweeping else [launch.folder / RESULT]
    found = (Result.read(path.parent) for path in sorted(paths, key=lambda path: (len(str(path)), path)))
    own = (result for result in found if result and result.launch == launch.id)
    return list({(result.job_key, result.name, result.started): result for result in own}.values())


def _repeat_complaints(results: list[Result]) -> None:
    for result in results:
        for warning in result.warnings:
            terminal.complain(f"{result.name}: Warning: {warning}")
        if result.error:
            terminal.complain(f"{result.name}: FAILED: {result.error}")


def _print_best_trial(launch: Launch, results: list[Result]) -> None:
    if launch.searching and results and (path := launch.folder / "optimization_results.yaml").exists():
        best = OmegaConf.load(path)
        words = " ".join(f"{key}={value}" for key, value in best.best_params.items())
        metric = results[0].searched_metric
        terminal.say(f"Best val_{metric} {terminal.short(metrics.cost(metric, best.best_value))}: {words}")


def summarise(launch: Launch) -> bool:
    """Returns whether every job finished or was skipped."""
    results = _results(launch)
    counts = Counter("skipped" if result.resumed else result.status for result in results)
    counts["without a result"] = 0 if launch.searching else launch.jobs - len(results)
    if launch.logs_to_files:
        _repeat_complaints(results)
    if launch.sweeping:
        print_summary(results)
        advice = " rerun=true runs the skipped ones again." if counts["skipped"] else ""
        terminal.say(f"\nJobs: {', '.join(f'{n} {status}' for status, n in counts.items() if n)}.{advice}")
        _print_best_trial(launch, results)
    if any(result.status != "failed" for result in results):
        terminal.say(f"Results are in {terminal.short_path(launch.folder)}; `slfn ui` shows the runs.")
    return bool(results) and counts["finished"] + counts["skipped"] == counts.total()
