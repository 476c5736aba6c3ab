"""The module that MLflow imports to load a slfn model. Each model carries a copy, beside the archive."""

import atexit
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

ARCHIVE = "packages.zip"


@cache
def _unpack(archive: bytes) -> None:
    """Unpack the model's code, and put it last on the import path.

    An installed slfn then wins: it reads every older model, and has its kernels compiled.
    """
    folder = Path(tempfile.mkdtemp(prefix="slfn-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / ARCHIVE).write_bytes(archive)
    shutil.unpack_archive(folder / ARCHIVE, folder)
    sys.path.append(str(folder))


def _load_pyfunc(path: str) -> object:
    _unpack((Path(path).parents[1] / "code" / ARCHIVE).read_bytes())
    from slfn.experiment import pyfunc

    return pyfunc._load_pyfunc(path)
