"""Connecting the command line to a Dask scheduler, and sending rows to its workers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from slfn import credentials
from slfn.cluster.source import ClusterSource, Group, Groups, Parcel, PersistedGroups
from slfn.core.rows.blocks import GROUP_CHUNKS, RUN_GROUPS, LocalSource, RowsLost
from slfn.errors import SlfnError

CONNECT_SECONDS = 5
WORKER_SECONDS = 15


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Run the block's passes over the rows on this scheduler's workers."""
    try:
        from distributed import Client
    except ImportError as error:
        raise SlfnError("The setting scheduler needs Dask: pip install 'slfn[dask]'.") from error
    try:
        client = Client(credentials.reveal(str(address)), timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise SlfnError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, "
            "and give the address that it prints, such as scheduler=tcp://127.0.0.1:8786."
        ) from error
    with client:
        _workers(client)
        yield


def _workers(client: Any) -> list[str]:
    """Wait for a worker, and return the addresses of all."""
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        address = credentials.hide(client.scheduler.address)
        raise RowsLost(
            f"The Dask scheduler at {address} has no workers. Start some with `dask worker {address}`."
        ) from error
    return sorted(client.nthreads())


def distribute(source: LocalSource) -> ClusterSource:
    """Send the items to the workers. The driver keeps no copy: if a worker dies, it reads them again."""
    from distributed import get_client

    client = get_client()
    return ClusterSource(PersistedGroups(lambda: _scatter(source, client)))


def _scatter(source: LocalSource, client: Any) -> Groups:
    """Send the items to the workers, in groups."""
    import dask

    workers = _workers(client)
    items = source.results()
    # Neighbouring groups go to one worker, because a running total moves wherever the worker changes.
    run = RUN_GROUPS
    if source.place == "memory":
        run = math.ceil(sum(1 for _ in source.read()) / GROUP_CHUNKS / len(workers))
    groups: Groups = []
    while group := list(islice(items, GROUP_CHUNKS)):
        worker = workers[len(groups) // run % len(workers)]
        parcel = client.scatter(Parcel(group), workers=[worker], hash=False)
        groups.append(Group((dask.delayed(parcel),)))
    return groups
