"""Atomic writes: a file is either replaced whole, or left as it was."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from slfn.errors import SlfnError

if sys.platform != "win32":
    import fcntl

_DRAFT_NAME = ".slfn-{}.tmp"
_HEX_DIGITS = 16


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once it is complete. On any failure `path` stays as it was."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at its file
    try:
        if target.exists() and not target.is_file():
            raise SlfnError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        _remove_abandoned_drafts(target.parent)
        with _locked_draft(target.parent) as draft:
            with draft.open("wb") as file:
                with suppress(OSError):  # a private file stays private
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise SlfnError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a folder that exists, is writable and has room."
        ) from error


@contextmanager
def _locked_draft(folder: Path) -> Iterator[Path]:
    """Yield a new hidden file, locked so that other writers can tell it from one that a kill left behind."""
    while True:
        draft = folder / _DRAFT_NAME.format(secrets.token_hex(_HEX_DIGITS // 2))
        try:
            with draft.open("xb") as lock:
                if sys.platform == "win32":
                    lock.close()  # Windows neither renames nor deletes an open file, so writing locks it
                else:
                    with suppress(OSError):  # a file system without locks, where no draft counts as abandoned
                        fcntl.flock(lock, fcntl.LOCK_EX)
                if draft.exists():  # another writer may have removed it just before it was locked
                    yield draft
                    return
        finally:
            with suppress(OSError):
                draft.unlink()


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts of writers that were killed."""
    for draft in folder.glob(_DRAFT_NAME.format("[0-9a-f]" * _HEX_DIGITS)):
        with suppress(OSError):  # its writer is alive, or it is another user's
            if sys.platform == "win32":
                draft.unlink()
            else:
                with draft.open("rb") as lock:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    draft.unlink()
