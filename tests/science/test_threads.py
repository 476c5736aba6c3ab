"""The threads that a fit uses, whichever thread starts it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from slfn.core.rows.threads import helped_by, resolve_threads, use_threads


def blas_threads():
    resolve_threads("auto")  # loads both libraries
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.fixture
def three_blas_threads():
    """Whatever the environment allows: from one thread, holding to one would show nothing."""
    blas_threads()
    limits = threadpool_limits(3, "blas")
    with threadpool_limits(None):  # so that other threads may set limits too
        pass
    yield
    limits.restore_original_limits()


def test_blas_is_held_to_one_thread_until_the_last_of_overlapping_fits_ends(three_blas_threads):
    before, first, second = blas_threads(), ExitStack(), ExitStack()
    assert set(before) == {3}
    with use_threads(2):
        pass
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as another:
        one.submit(first.enter_context, use_threads(2)).result()
        held = blas_threads()
        another.submit(second.enter_context, use_threads(2)).result()
        one.submit(first.close).result()
        still_held = blas_threads()
        another.submit(second.close).result()
        assert set(held) == set(still_held) == {1}
        assert blas_threads() == before


def test_a_helper_runs_beside_the_block_and_its_failure_is_raised():
    started = threading.Event()

    def helper():
        started.set()
        raise MemoryError

    with use_threads(1), helped_by(helper):
        pass
    assert not started.is_set()
    with use_threads(2), pytest.raises(MemoryError), helped_by(helper):
        assert started.wait(60)
