"""Find the files of the named data sets in SLFN_DATA or download them there, and verify them."""

import hashlib
import io
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from platformdirs import user_cache_path

from slfn.errors import SlfnError
from slfn.files import atomic_write

if TYPE_CHECKING:
    from typing_extensions import Buffer

OPENML = "https://api.openml.org/api/v1/json/data/"
TIMEOUT_SECONDS = 20
MAX_DOWNLOAD_BYTES = 100 * 2**20


@dataclass(frozen=True)
class PublicFile:
    """A file of a named data set, and where to download it.

    `digest` is of the values that `parse` gives, so it holds for any compression or spelling of them.
    """

    name: str
    source: str | int  # an address, or an OpenML number
    parse: Callable[[Path], np.ndarray]
    digest: str


def data_folder() -> Path:
    return Path(os.environ.get("SLFN_DATA") or user_cache_path("slfn")).expanduser().absolute()


def digest_of(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data).hexdigest()[:32]


def fetch(file: PublicFile, folder: Path) -> np.ndarray:
    """Return a file's values, after downloading it if it is not in the folder."""
    path = folder / file.name
    if os.path.exists(path):
        return _verified(
            file, path, f"{path} is damaged, or is another data set. Delete it to download it again."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".slfn-", dir=path.parent)
    except OSError as error:
        raise SlfnError(
            f"{path} is missing and cannot be downloaded there: {error.strerror}. "
            "Point SLFN_DATA at a folder that holds it or is writable."
        ) from error
    with scratch:
        address, draft = _download(file, Path(scratch.name), path)
        values = _verified(
            file, draft, f"{address} sent other data than {file.name}. Put a true copy at {path}."
        )
        with atomic_write(path) as kept, draft.open("rb") as downloaded:
            shutil.copyfileobj(downloaded, kept)
    return values


def _verified(file: PublicFile, path: Path, complaint: str) -> np.ndarray:
    try:
        values = file.parse(path)
    except (ValueError, KeyError, IndexError) as error:
        raise SlfnError(complaint if os.access(path, os.R_OK) else str(error)) from error
    if digest_of(values) != file.digest:
        raise SlfnError(complaint)
    return values


class _BoundedFile(io.FileIO):
    """A file with a limit on its size, so that a server that sends without end cannot fill the disk."""

    def write(self, data: "Buffer") -> int:
        if self.tell() > MAX_DOWNLOAD_BYTES:
            raise ValueError(f"it is over the limit of {MAX_DOWNLOAD_BYTES // 2**20} MB")
        return super().write(data)


def _download(file: PublicFile, folder: Path, path: Path) -> tuple[str, Path]:
    """Download a file into a scratch folder, and return its address and its path there."""
    import pooch  # slow to import, and seldom needed

    def downloader(address: str, draft: str, *_: object) -> None:
        with _BoundedFile(draft, "w") as content:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)(address, content, None)

    def retrieve(address: str, name: str) -> Path:
        return Path(pooch.retrieve(address, None, name, folder, downloader=downloader))

    pooch.get_logger().setLevel(logging.WARNING)  # it would ask for a hash of the bytes
    logging.getLogger(__name__).warning("Downloading %s to %s", file.name, path.parent)
    address = file.source if isinstance(file.source, str) else f"{OPENML}{file.source}"
    try:
        if isinstance(file.source, int):
            address = json.loads(retrieve(address, "about.json").read_bytes())["data_set_description"]["url"]
        return address, retrieve(address, path.name)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SlfnError(
            f"{path} is missing, and downloading {address} failed ({str(error)[:200]}). "
            "Put the file there, or point SLFN_DATA at a folder that holds it."
        ) from error
