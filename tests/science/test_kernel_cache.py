"""Kernels compile when first used and off the clock, and their disk cache only ever saves time."""

import errno
import os
import shutil
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from slfn.core import clock
from slfn.core.kernels import compiling
from slfn.core.kernels.compiling import with_disk_cache


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def _temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_an_empty_file_is_replaced(tmp_path, suffix):
    with_disk_cache(double)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert with_disk_cache(double)(2) == 4
    again = with_disk_cache(double)
    assert again(3) == 6
    assert again.stats.cache_hits


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_kernel_runs_on_a_full_disk(monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full_disk)
    assert with_disk_cache(double)(2) == 4


def test_an_index_that_points_at_code_for_other_types_costs_one_compilation(tmp_path, monkeypatch):
    with_disk_cache(double)(1)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full_disk)
        with_disk_cache(double)(0.25)
    assert with_disk_cache(double)(0.25) == 0.5
    again = with_disk_cache(double)
    assert again(0.25) == 0.5
    assert again.stats.cache_hits


def test_the_clock_stands_still_while_a_plugin_compiles():
    readings = []

    def typed(x):
        readings.extend([clock.now(), clock.now()])
        return lambda x: x

    numba.extending.overload(double)(typed)
    numba.njit(lambda x: double(x))(1)
    assert len(set(readings)) == 1
    assert clock.now() > readings[0]


def test_a_first_fit_compiles_only_what_it_uses_and_says_so_once(tmp_path):
    fit = "import numpy, slfn; X = numpy.eye(9); slfn.SLFNRegressor('elm').fit(X, X[0])"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", fit], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
    compiled = [path.name.partition("-")[0].rpartition("_")[0] for path in tmp_path.rglob("*.nbc")]
    assert compiled.count("units.activate") == 1
    assert not {"multiplying.multiply", "units.back_propagate", "steps.take_steps"} & set(compiled)


def test_an_edit_in_another_package_changes_a_kernels_cached_name(tmp_path, monkeypatch):
    shutil.copytree(compiling._IMPORT_ROOT / "slfn", tmp_path / "slfn", ignore=shutil.ignore_patterns("__*"))
    monkeypatch.setattr(compiling, "_IMPORT_ROOT", tmp_path)
    monkeypatch.setattr(compiling, "_digest", compiling._digest.__wrapped__)  # without its memory
    before = compiling._digest("slfn.minibatch.kernels.embedding")
    with (tmp_path / "slfn/core/kernels/elementwise.py").open("a") as file:
        file.write("# edited\n")
    assert compiling._digest("slfn.minibatch.kernels.embedding") != before
