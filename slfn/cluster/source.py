"""A source whose items stay on Dask's workers. A pass sends them a function, and one sum comes back."""

import copy
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import cloudpickle

from slfn.core.protocols import Block
from slfn.core.rows.blocks import RUN_GROUPS, Combine, RowsLost, add, fold, through
from slfn.core.rows.threads import use_threads
from slfn.errors import SlfnError

ATTEMPTS = 4

Opener = Callable[..., list[Any]]


class Group(NamedTuple):
    """Up to GROUP_CHUNKS items: delayed parts, the one with the rows first, and what makes items of them.

    The task that uses a group opens it, which spares the scheduler a task. The parts are that task's own
    arguments, since Dask is slow to find them inside another object.
    """

    parts: tuple[Any, ...]
    opener: Opener = attrgetter("items")  # of one Parcel


Groups = list[Group]


@dataclass
class Parcel:
    """A group's items. It tells Dask its true size, so that Dask moves functions and not rows."""

    items: list[Any]

    def _items_to_send(self) -> list[Any]:
        return [_without_memo(item) if isinstance(item, Block) else item for item in self.items]

    def __sizeof__(self) -> int:
        buffers: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(self._items_to_send(), protocol=5, buffer_callback=buffers.append)
        return len(rest) + sum(memoryview(buffer).nbytes for buffer in buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        # Left to Dask, arrays arrive unaligned, and NumPy then takes other paths that round differently.
        return _unpickled_parcel, (_pickled(self._items_to_send()),)


def _without_memo(block: Block) -> Block:
    """Copy a block without its cache, to which a running task may be writing."""
    bare = copy.copy(block)  # `replace` would lose what a subclass holds
    vars(bare)["memo"] = {}
    return bare


def _unpickled_parcel(items: bytes) -> Parcel:
    return Parcel(unpickled(items))


def _pickled(value: Any) -> bytes:
    return cloudpickle.dumps(value, protocol=5)


class PersistedGroups:
    """Groups held on the workers.

    Dask computes a lost one again by itself, unless it descends from rows that the driver sent. Then it
    cancels it, and the groups are placed afresh.
    """

    def __init__(self, place: Callable[[], Groups]) -> None:
        self._place = place
        self._groups = place()

    def __call__(self) -> Groups:
        from distributed import futures_of

        if any(future.cancelled() for future in futures_of([group.parts for group in self._groups])):
            self._groups = self._place()
        return self._groups


@dataclass(frozen=True)
class ClusterSource:
    """Items in groups, one task to a group, with sums bracketed exactly as `LocalSource` brackets them."""

    groups: Callable[[], Groups]
    steps: tuple[Callable[[Any], Any], ...] = ()
    place: str = "cluster"

    def map(self, fn: Callable[[Any], Any]) -> "ClusterSource":
        return replace(self, steps=(*self.steps, fn))

    def cached(self) -> "ClusterSource":
        return ClusterSource(_with_retries(lambda: PersistedGroups(self._persist)))

    def reduce(self, fn: Callable[[Any], Any], combine: Combine | None = None) -> Any:
        return _with_retries(lambda: self._total(fn, combine or add))

    def first(self, fn: Callable[[Any], Any]) -> Any:
        result = replace(self, groups=lambda: self.groups()[:1]).reduce(fn, _first_of)
        return self.reduce(fn, _first_of) if result is None else result

    def _persist(self) -> Groups:
        steps = as_graph_node(self.steps)
        parcels = [
            _task(worker, _map_group, steps, group.opener, *group.parts)
            for group, worker in _with_workers(self.groups())
        ]
        return [Group((parcel,)) for parcel in persist(parcels)]

    def _total(self, fn: Callable[[Any], Any], combine: Combine) -> Any:
        """Sum each group where it lies, then each run of groups, and then the runs in their order."""
        steps = as_graph_node((*self.steps, fn))
        merge = as_graph_node(combine)
        groups = _with_workers(self.groups())
        total: list[Any] = []  # the running total, once there is one
        for start in range(0, len(groups), RUN_GROUPS):
            run = groups[start : start + RUN_GROUPS]
            sums = [
                _task(worker, _sum_group, steps, merge, group.opener, *group.parts) for group, worker in run
            ]
            _, first_worker = run[0]
            run_total = _task(first_worker, _merge, merge, *sums)
            total = [_task(first_worker, _merge, merge, *total, run_total)]
        with _large_graphs():
            return unpickled(total[0].compute()) if total else None

    def __reduce__(self) -> tuple[Any, ...]:
        # An algorithm's function may mention its problem, and with it this source. The rows stay behind.
        return ClusterSource, (_no_nested_pass,)


def _first_of(a: Any, _: Any) -> Any:
    return a


def _with_workers(groups: Groups) -> list[tuple[Group, str | None]]:
    """Pair each group with the worker that holds its rows, if one does."""
    from distributed import futures_of, wait

    per_group = [futures_of(group.parts[0])[:1] for group in groups]  # one future, or none
    all_futures = [future for futures in per_group for future in futures]
    if not all_futures:
        return [(group, None) for group in groups]
    wait(all_futures)
    holders = all_futures[0].client.who_has(all_futures)
    workers = (
        min(holders.get(futures[0].key, ()), default=None) if futures else None for futures in per_group
    )
    return list(zip(groups, workers, strict=True))


def _task(worker: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Make a task that prefers this worker. Dask would pick the least busy one, and move the rows."""
    import dask

    with dask.annotate(workers=[worker], allow_other_workers=True) if worker else nullcontext():
        return dask.delayed(function)(*arguments)


def _no_nested_pass() -> Groups:
    raise SlfnError("On a cluster, the function given to reduce() cannot start another pass over the rows.")


def _large_graphs() -> Any:
    """Silence Dask's warning about large graphs, since weights of many megabytes are expected."""
    import dask
    import distributed  # noqa: F401  Imported inside the block, its settings would be undone at the end.

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GB"})


def persist(parts: list[Any]) -> list[Any]:
    """Compute delayed objects, and keep them on the workers."""
    import dask

    with _large_graphs():
        return list(dask.persist(*parts))


def _with_retries(attempt: Callable[[], Any]) -> Any:
    """Call a function, and call it again if rows were lost with a worker."""
    from distributed import KilledWorker

    for _ in range(ATTEMPTS):
        try:
            return attempt()
        except KilledWorker as error:
            raise RowsLost(
                "Dask's workers keep dying in this fit, most likely for lack of memory. "
                "Give them more, or lower hidden."
            ) from error
        except (CancelledError, OSError) as error:
            cause = error
            time.sleep(0.5)  # until the scheduler has reported all that was lost
    raise RowsLost(
        f"The Dask cluster failed during the fit ({' '.join(str(cause).split())[:200]}). "
        "Check the scheduler and its workers, and run again."
    ) from cause


def as_graph_node(function: Any) -> Any:
    """Pickle a function as a node of the graph, so that each worker fetches it only once."""
    import dask

    try:
        return dask.delayed(_pickled(function), pure=False)
    except (TypeError, pickle.PicklingError) as error:
        raise SlfnError(
            f"A plugin cannot run on a cluster: its function cannot be sent to the workers ({error}). "
            "Fit on data that is not in Dask."
        ) from error


def unpickled(packed: bytes) -> Any:
    """Unpickle what the driver or a worker has sent."""
    try:
        return pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise SlfnError(
            f"A Dask worker lacks code that this job needs ({error}). "
            "Install the same slfn and plugins on every worker."
        ) from error


@contextmanager
def on_worker() -> Iterator[None]:
    """Give a task one thread, since Dask runs as many tasks as there are cores."""

    with use_threads(1):
        yield


def _map_group(steps: bytes, opener: Opener, *parts: Any) -> Parcel:
    functions = unpickled(steps)
    with on_worker():
        return Parcel([through(functions, item) for item in opener(*parts)])


def _sum_group(steps: bytes, combine: bytes, opener: Opener, *parts: Any) -> bytes:
    """Return a group's sum as bytes, because `combine` may add in place and a task may run twice."""
    functions = unpickled(steps)
    with on_worker():
        return _pickled(fold((through(functions, item) for item in opener(*parts)), unpickled(combine)))


def _merge(combine: bytes, *sums: bytes) -> bytes:
    with on_worker():
        return _pickled(fold(map(unpickled, sums), unpickled(combine)))
