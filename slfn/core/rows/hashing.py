"""Random numbers that depend only on a seed and a row's number, wherever and whenever the row is read."""

from functools import lru_cache

import numpy as np


@lru_cache
def _key(seed: int, purpose: str) -> np.ndarray:
    return np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1, np.uint64)


def mixed(z: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers as SplitMix64 does."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def draws(numbers: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """Return a number in [0, 1) for each of these integers. Different purposes get independent numbers."""
    z = mixed(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + _key(seed, purpose))
    return (z >> np.uint64(11)).view(np.int64) * 2.0**-53


def row_draws(start: int, count: int, seed: int, purpose: str) -> np.ndarray:
    """Return the `draws` of `count` row numbers from `start`."""
    return draws(np.arange(start, start + count), seed, purpose)
