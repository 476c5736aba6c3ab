"""Writing a file so that it is either whole or not there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from slfn.errors import SlfnError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once it is complete. On any failure `path` stays as it was."""
    target = Path(os.path.realpath(path))  # a link keeps pointing at its file
    draft = target.parent / f".slfn-{secrets.token_hex(8)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise SlfnError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        with draft.open("xb") as file:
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
    finally:
        with suppress(OSError):
            draft.unlink()
