"""The summary that a command prints when its jobs have ended."""

from collections import Counter

from omegaconf import OmegaConf

from slfn.core import metrics
from slfn.experiment import terminal
from slfn.experiment.report.formats import as_paragraph
from slfn.experiment.report.headline import headline
from slfn.experiment.report.summary import print_summary
from slfn.experiment.result import RESULT, Result
from slfn.experiment.run.launch import Launch


def _results(launch: Launch) -> list[Result]:
    """Read this launch's results, without those of earlier launches or MLflow's copies in its folder."""
    paths = launch.folder.rglob(RESULT) if launch.sweeping else [launch.folder / RESULT]
    distinct = {}
    for path in sorted(paths, key=lambda path: (len(str(path)), path)):  # job 2 comes before job 10
        result = Result.read(path.parent)
        if result and result.launch == launch.id:
            distinct[result.job_key, result.name, result.started] = result
    return list(distinct.values())


def _repeat_complaints(results: list[Result]) -> None:
    """Print the jobs' warnings and errors, which their launcher wrote to log files."""
    for result in results:
        for warning in result.warnings:
            terminal.complain(f"{result.name}: Warning: {warning}")
        if result.error:
            terminal.complain(f"{result.name}: FAILED: {result.error}")


def _print_best_trial(launch: Launch, results: list[Result]) -> None:
    path = launch.folder / "optimization_results.yaml"
    if launch.searching and results and path.exists():
        best = OmegaConf.load(path)
        overrides = " ".join(f"{key}={value}" for key, value in best.best_params.items())
        metric = results[0].searched_metric
        terminal.say(
            f"Best val_{metric} {terminal.short(metrics.cost(metric, best.best_value))}: {overrides}"
        )


def _print_headline(result: Result) -> None:
    """Print what the report on a single job opens with."""
    if result.status == "finished" and (
        paragraphs := headline(vars(result) | result.params | result.metrics)
    ):
        first, *others = paragraphs
        terminal.say("\n".join(["", *map(as_paragraph, [first[0].upper() + first[1:], *others])]))


def summarise(launch: Launch) -> bool:
    """Print the summary, and return whether every job finished or was skipped."""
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
    elif results:
        _print_headline(results[0])
    if any(result.status != "failed" for result in results):
        terminal.say(f"Results are in {terminal.short_path(launch.folder)}; `slfn ui` shows the runs.")
    return bool(results) and counts["finished"] + counts["skipped"] == counts.total()
