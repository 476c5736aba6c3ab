"""How much memory this process may use: a container or `ulimit -v` may allow less than the host has."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
# For each cgroup version: the controller, the files of the limit and the use, and the cache in that use.
_VERSIONS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def total_memory() -> int:
    """Return the bytes that this process could use at most."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _limits()), *_address_space()])


def available_memory() -> int:
    """Return the bytes that this process can still take."""
    in_groups = [limit - used for limit, used in _limits()]
    return min([psutil.virtual_memory().available, *in_groups, *_address_space()])


def _address_space() -> Iterator[int]:
    """Yield what is left of the process's address space, if that has a limit. Libraries take much of it."""
    if psutil.LINUX:  # other systems do not enforce the limit
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield max(limit - process.memory_info().vms, 0)


def _limits() -> Iterator[tuple[int, int]]:
    """Yield the limit and the use of this process's control group, and of each limited group above it."""
    lines = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []
    paths = {controller: path for _, controller, path in (line.split(":", 2) for line in lines)}
    for controller, limit, use, cache in _VERSIONS:
        group = Path(paths.get(controller, "/").lstrip("/"))
        for folder in (_CGROUPS / controller / path for path in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such group here, or "max"
                allowed, used = (int((folder / name).read_text()) for name in (limit, use))
                counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield allowed, used - int(counts.get(cache, 0))
