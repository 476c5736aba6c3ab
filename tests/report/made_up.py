"""Made-up results, for which the report's right answers are known."""

import numpy as np

import slfn
from slfn.experiment.report.frame import frame_of
from slfn.experiment.result import Result

ROW_COUNTS = {"train_rows": 700, "val_rows": 100, "test_rows": 200}
DEFAULT_PARAMS = {"data": "digits", "algo": "elm", "solver": "cholesky", "hidden": 8, "seed": 0}


def job(error=0.1, val=None, *, regression=False, seconds=1.0, resolved=(), metrics=(), fields=(), **params):
    """Make one job's result.

    `params` are the requested parameters, with `algo__step` for `algo.step`; `hidden=None` makes a baseline.
    `resolved` are those that the job settled itself, and `fields` are other fields of the Result.
    """
    requested = DEFAULT_PARAMS | {name.replace("__", "."): value for name, value in params.items()}
    effective = requested | dict(resolved)
    width = effective["hidden"]
    if width is None:
        del effective["hidden"]
    measured = {
        "test_error": error,
        "val_error": error if val is None else val,
        "train_seconds": seconds,
        "test_seconds": width / 1000 if isinstance(width, int) else 0.01,
        **ROW_COUNTS,
    }
    if not regression:
        measured["test_accuracy"] = 1 - error
    measured.update(metrics)
    fields = {"status": "finished", **dict(fields)}
    if fields["status"] != "finished":
        measured = {}
    return Result(requested=requested, params=effective, metrics=measured, **fields)


def failed(cause="No room.", **params):
    return job(fields={"status": "failed", "error": cause}, **params)


def over_seeds(errors, **options):
    """Make a job for each error, with the seeds 0, 1 and so on."""
    return [job(float(error), seed=seed, **options) for seed, error in enumerate(errors)]


def frame(jobs, folder=None):
    return frame_of((result, folder) for result in jobs)


def report_on(jobs, folder=None):
    return slfn.report(frame(jobs, folder))


def suite(errors, names=None, **options):
    """Make the jobs for an array of errors of data sets × methods × seeds."""
    names = names or [f"m{number}" for number in range(len(errors[0]))]
    return [
        job(float(error), data=f"set{data:02}", algo=names[algo], seed=seed, **options)
        for (data, algo, seed), error in np.ndenumerate(errors)
    ]
