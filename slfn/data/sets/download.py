"""The files of the named data sets: found in SLFN_DATA or downloaded there, and verified either way."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
from platformdirs import user_cache_path

from slfn.errors import SlfnError
from slfn.files import atomic_write

OPENML = "https://api.openml.org/api/v1/json/data/"
TIMEOUT_SECONDS = 20
MAX_DOWNLOAD_BYTES = 100 * 2**20


@dataclass(frozen=True)
class PublicFile:
    """`digest` is of the values that `parse` gives, so it holds for any compression or spelling of them."""

    name: str
    source: str | int  # an address, or an OpenML number
    parse: Callable[[Path], np.ndarray]
    digest: str


def data_folder() -> Path:
    return Path(os.environ.get("SLFN_DATA") or user_cache_path("slfn")).expanduser().absolute()


def digest_of(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data).hexdigest()[:32]


def fetch(file: PublicFile, folder: Path) -> np.ndarray:
    """The file's values, after downloading it if it is not in the folder."""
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
        draft = Path(scratch.name, path.name)
        address = _download(file, draft, path)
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


def _download(file: PublicFile, draft: Path, path: Path) -> str:
    logging.getLogger(__name__).info("Downloading %s to %s", file.name, path.parent)
    address = file.source if isinstance(file.source, str) else f"{OPENML}{file.source}"
    with _downloading(address, path):
        if isinstance(file.source, int):
            address = json.loads(_get(address))["data_set_description"]["url"]
        draft.write_bytes(_get(address))
    return address


def _get(address: str) -> bytes:
    if urlsplit(address).scheme not in ("http", "https"):
        raise ValueError(f"{address} is not a web address")
    with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
        return response.read(MAX_DOWNLOAD_BYTES)


@contextmanager
def _downloading(address: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise SlfnError(
            f"{path} is missing, and downloading {address} failed ({getattr(error, 'reason', error)}). "
            "Put the file there, or point SLFN_DATA at a folder that holds it."
        ) from error
