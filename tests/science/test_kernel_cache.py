"""A kernel's disk cache only ever saves time."""

import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from slfn.core.kernels.compiling import with_disk_cache


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_an_empty_file_is_replaced(tmp_path, suffix):
    with_disk_cache(double)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert with_disk_cache(double)(2) == 4
    assert (again := with_disk_cache(double))(3) == 6
    assert again.stats.cache_hits


def test_a_full_disk(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert with_disk_cache(double)(2) == 4
