import errno
import os
import subprocess
import sys

import pytest

from slfn.errors import SlfnError
from slfn.files import atomic_write


def write(path, content, then=None):
    with atomic_write(path) as file:
        file.write(content)
        if then:
            raise then


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(errno.ENOSPC, "No space left on device"), SlfnError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure, seen):
    write(tmp_path / "file", b"old")
    with pytest.raises(seen):
        write(tmp_path / "file", b"new", failure)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


KILLED_WHILE_WRITING = """
import os, sys
from slfn.files import atomic_write
with atomic_write(sys.argv[1]):
    os._exit(1)
"""


def test_a_write_removes_the_draft_of_a_killed_writer_but_not_of_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "killed"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with atomic_write(tmp_path / "slow") as file:
        write(tmp_path / "quick", b"quick")
        file.write(b"slow")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "quick": b"quick",
        "slow": b"slow",
    }


def test_a_missing_folder_and_a_folder_as_target_are_named(tmp_path):
    with pytest.raises(SlfnError, match=r"nowhere.*No such file"):
        write(tmp_path / "nowhere" / "file", b"")
    with pytest.raises(SlfnError, match="it is a folder"):
        write(tmp_path, b"")


def test_a_link_keeps_pointing_at_its_file_which_keeps_its_permissions(tmp_path):
    write(tmp_path / "file", b"old")
    (tmp_path / "file").chmod(0o600)
    (tmp_path / "link").symlink_to("file")
    write(tmp_path / "link", b"new")
    assert os.readlink(tmp_path / "link") == "file"
    assert (tmp_path / "file").read_bytes() == b"new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
