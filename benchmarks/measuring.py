"""Timing several jobs in turns, and reporting their ratios."""

import argparse
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15
_ENOUGH_SECONDS = 30  # brief jobs are the noisiest, and can afford more rounds
_REST_SECONDS = 0.15  # BLAS threads spin for a while after a product, which would slow the next job

Part = Callable[..., Any]


class Timing(NamedTuple):
    seconds: np.ndarray
    result: Any


def interleaved(jobs: dict[Any, Callable[[], Any]]) -> dict[Any, Timing]:
    """Time the jobs in turns, after a round to warm up. Each job's last result is kept too."""
    seconds, results = {name: [] for name in jobs}, {}
    deadline = time.perf_counter() + _ENOUGH_SECONDS
    for done in range(_MOST_ROUNDS + 1):
        if done > _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, job in jobs.items():
            time.sleep(_REST_SECONDS)
            start = time.perf_counter()
            results[name] = job()
            seconds[name].append(time.perf_counter() - start)
    return {name: Timing(np.array(seconds[name][1:]), results[name]) for name in jobs}


def spread(values: np.ndarray) -> str:
    return f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})"


def verdict(work: str, ratios: np.ndarray, at_least: float = -np.inf, at_most: float = np.inf) -> None:
    """Format the ratios of several rounds, beside their target."""
    target = f"at least {at_least:g}" if np.isfinite(at_least) else f"at most {at_most:g}"
    met = "met" if at_least <= np.median(ratios) <= at_most else "MISSED"
    print(f"  {work}: {spread(ratios)}; target {target}: {met}", flush=True)


class Floor:
    """The time of some operations at the rate of a large float32 product. Call it as one of the jobs."""

    _SIDE = 3072

    def __init__(self) -> None:
        self._matrices = np.random.default_rng(0).random((3, self._SIDE, self._SIDE), np.float32)

    def __call__(self) -> None:
        np.matmul(*self._matrices)

    def rate(self, timing: Timing) -> float:
        """Return the operations a second in the fastest round. A slow one would flatter slfn."""
        return 2 * self._SIDE**3 / timing.seconds.min()


def chosen_parts(parts: Sequence[Part], doc: str, only_if_named: Sequence[Part] = ()) -> list[Part]:
    """Return the parts of a benchmark that the command line names, or else all of `parts`."""
    usual = [part.__name__ for part in parts]
    parts = [*parts, *only_if_named]
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(names)} (default: all)")
    wanted = parser.parse_args().parts or usual
    if unknown := set(wanted) - set(names):
        parser.error(f"there is no part {', '.join(unknown)}")
    return [part for part in parts if part.__name__ in wanted]
