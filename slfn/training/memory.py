"""Memory estimates for a fit: what is worth caching, and what must be refused."""

from typing import Any

from slfn import registry
from slfn.core.machine import available_memory, total_memory
from slfn.core.rows.blocks import CHUNK_ROWS
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.settings.defaults import expected_hidden
from slfn.settings.settings import Settings, is_auto

_MAX_CACHED_HIDDEN_BYTES = 2 * 2**30


def _in_gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def can_keep_rows(size: float) -> bool:
    """Tell whether this many bytes of preprocessed rows may stay in memory."""
    return size < 2**26 or size < available_memory() / 3


def can_keep_hidden(size: float) -> bool:
    """Tell whether this many bytes of hidden outputs may stay in memory."""
    return size < _MAX_CACHED_HIDDEN_BYTES and can_keep_rows(size)


def _all_rows_bytes(rows: int, hidden: int) -> int:
    return 4 * 8 * (rows + hidden) * hidden  # the blocks, their stack, the penalty's rows, a factorisation


def require_streaming(solver: Any, hidden: int, place: str) -> None:
    """Refuse a solver that needs all rows at once, if they are on disk or on a cluster."""
    if place != "memory" and getattr(solver, "needs_all_rows", False):
        where = "streamed from disk" if place == "disk" else "on a cluster"
        need = _in_gigabytes(_all_rows_bytes(1_000_000, hidden))
        raise SlfnError(
            f"solver={registry.name_of('solver', solver)} needs all rows in memory, about "
            f"{need} per million rows at hidden={hidden}, but the "
            f"data is {where}. Use solver=cholesky or solver=qr."
        )


def require_for(settings: Settings, rows: int = 0, columns: int = 0) -> None:
    """Refuse settings that cannot fit in memory. Without the data's size, only what no data could allow."""
    solves = not (is_auto(settings.algo) or trait(settings.algo, "mini_batches"))
    solver = settings.solver if solves else None
    require(solver, expected_hidden(settings), int(settings.threads), rows, columns)


def require(solver: Any | None, hidden: int, threads: int, rows: int = 0, columns: int = 0) -> None:
    """Refuse a job that cannot fit. `solver` is None for an algorithm that solves no system."""
    need = 8 * (3 * threads * min(rows, CHUNK_ROWS) * (hidden + columns) + 8 * hidden * columns)
    if getattr(solver, "needs_all_rows", False):
        need += _all_rows_bytes(rows, hidden)
    elif solver is not None:
        need += 8 * hidden**2 * (4 + min(2 * threads, 1 + rows // CHUNK_ROWS))
    if need > 2**28 and need > (total := total_memory()):
        other = ", or use solver=cholesky" if getattr(solver, "needs_all_rows", False) else ""
        raise SlfnError(
            f"hidden={hidden} needs about {_in_gigabytes(need)} of memory, and this job may use "
            f"{_in_gigabytes(total)}. Lower hidden or threads{other}."
        )
