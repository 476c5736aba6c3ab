"""Checks before any job starts, for the mistakes that would fail every job on a data set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from slfn.errors import SlfnError
from slfn.experiment.config import suite
from slfn.experiment.config.plan import CommandPlan
from slfn.experiment.config.request import Request
from slfn.experiment.config.specs import Spec


def _covering(jobs: Sequence[Spec]) -> Iterator[Spec]:
    """Yield the jobs that bring a value, other than a seed, that no earlier job had."""
    seen: set[str] = set()
    for job in jobs:
        settings = {repr((key, value)) for key, value in job.keys.items() if key != "seed"}
        if not settings <= seen:
            seen |= settings
            yield job


def _shared_refusal(jobs: Sequence[Spec]) -> SlfnError | None:
    """Return the error that every one of these jobs would get. Other errors fail their own jobs."""
    first = None
    for job in _covering(jobs):
        try:
            Request.of(job.keys, job.objects).load()  # cached, so the first job reads nothing again
            return None
        except SlfnError as error:
            first = first or error
            if str(error) != str(first):
                return None
    return first


def _by_data_set(jobs: Sequence[Spec]) -> Iterator[tuple[str | None, list[Spec]]]:
    """Group the jobs of each row of a suite, and of each file of given splits."""
    groups = defaultdict[tuple[str | None, str], list[Spec]](list)
    for job in jobs:
        is_row_of_its_own = job.label and suite.is_one_of_several_splits(job.keys)
        groups[job.label, repr(job.keys["split.fold" if is_row_of_its_own else "split.given"])].append(job)
    return ((label, group) for (label, _), group in groups.items())


def check(plan: CommandPlan) -> None:
    """Refuse a plan whose data cannot be loaded, or whose Dask scheduler does not answer."""
    for label, jobs in _by_data_set(plan.jobs):
        if error := _shared_refusal(jobs):
            raise suite.refusal(plan.control.suite, label, error) if plan.control.suite and label else error
    if plan.control.scheduler:
        from slfn.cluster import connect

        with connect(plan.control.scheduler):
            pass
