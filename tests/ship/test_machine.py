import psutil
import pytest

from slfn import SlfnError, SLFNRegressor
from slfn.core import machine

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/pod/job", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/docker/abc",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts_and_its_file_cache_is_free(
    tmp_path, monkeypatch, membership, folder, names
):
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "cgroup")
    (tmp_path / folder / "job").mkdir(parents=True)
    (tmp_path / folder / "job" / names[0]).write_text("max\n")
    (tmp_path / "cgroup").write_text(membership + "\n")
    assert machine.total_memory() == psutil.virtual_memory().total
    files = {names[0]: GIB // 4, names[1]: GIB // 4, "memory.stat": f"anon 1\n{names[2]} {GIB // 16}"}
    for name, content in files.items():
        (tmp_path / folder / name).write_text(f"{content}\n")
    assert (machine.total_memory(), machine.available_memory()) == (GIB // 4, GIB // 16)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces ulimit -v")
def test_a_fit_beyond_the_address_space_is_refused(monkeypatch):
    limit = psutil.Process().memory_info().vms + GIB
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    with pytest.raises(SlfnError, match="hidden=8000 needs about"):
        SLFNRegressor("elm", hidden=8000).fit([[0], [1]], [0, 1])
