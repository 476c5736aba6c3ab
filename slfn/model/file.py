"""Saving and loading a model: arrays and a JSON header in an `.npz`, as in docs/model-file.md."""

import json
import os
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np

from slfn.errors import SlfnError
from slfn.files import atomic_write
from slfn.model.contents import restored, stored
from slfn.model.formats import FORMAT, upgrade
from slfn.model.model import Model
from slfn.preprocessing.embedding import Embedding
from slfn.store import Store, require

MAX_BYTES = 8 * 2**30
MAX_HEADER_BYTES = 64 * 2**20

Arrays = dict[str, np.ndarray]


def save_model(model: Model, path: str | os.PathLike[str], sums: bool | None = None) -> None:
    """Write a model to exactly `path`.

    With `sums`, the loaded model can go on with `partial_fit`. That is the default after `partial_fit`.
    """
    if sums and model.sums is None and model.online_state is None:
        raise SlfnError("This model keeps no sums: only algo=elm does. Save it with sums=False.")
    store = stored(model, sums)
    header = _json(store.header | {"arrays": sorted(store.arrays)})
    arrays = store.arrays | {"header": np.frombuffer(header.encode(), np.uint8)}
    _check_size(path, sum(array.nbytes for array in arrays.values()), arrays["header"].nbytes)
    # Each ensemble member reads only its own embeddings, so most of W is zeros.
    write = np.savez if model.pipeline.find(Embedding) is None else np.savez_compressed
    with atomic_write(path) as file:
        write(file, slfn_format=FORMAT, **arrays)  # type: ignore[arg-type]


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model. Of the plugins that trained it, only the activation need be installed."""
    try:
        arrays = _read(path)
        version = arrays.pop("slfn_format").item()
        header = json.loads(arrays.pop("header").tobytes())
        if version >= 3:
            _check_arrays(set(arrays), listed=set(header["arrays"]))
        store = Store(header, arrays)
        upgrade(store, version)
        return restored(store)
    except SlfnError:
        raise
    except Exception as error:  # zip, zlib, NumPy and JSON each have their own kinds
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise SlfnError(f"{path} is damaged ({cause[:200]}). Copy or save the model again.") from error


def _json(header: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.number | np.bool_):
            return value.item()
        raise SlfnError(
            f"A model file cannot hold a {type(value).__name__}. "
            "Give plugins only numbers, booleans, strings and lists as options."
        )

    return json.dumps(header, default=plain)


def _check_size(path: str | os.PathLike[str], total: int, header: int) -> None:
    if total > MAX_BYTES or header > MAX_HEADER_BYTES:
        raise SlfnError(
            f"{path} is too large for a model file: the limits are {MAX_BYTES // 2**30} GiB in all and "
            f"{MAX_HEADER_BYTES // 2**20} MiB of header. Use fewer units, or save without the sums."
        )


def _read(path: str | os.PathLike[str]) -> Arrays:
    """Read a model file's arrays, after checking its size, its format and its zip directory."""
    not_a_model = SlfnError(
        f"{path} is not a slfn model. Give the model.npz of a run, or a file from save()."
    )
    try:
        file = open(path, "rb")  # noqa: SIM115  Later errors mean damage, not a wrong path.
    except OSError as error:
        raise SlfnError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    with file:
        if not b"PK".startswith(file.read(2)):
            raise not_a_model
        if not zipfile.is_zipfile(file):
            raise ValueError("it is cut short")
        with zipfile.ZipFile(file) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
            if "slfn_format.npy" not in sizes:
                raise not_a_model
            _check_size(path, sum(sizes.values()), sizes.get("header.npy", 0))
            _check_format(path, _read_array(archive, "slfn_format.npy").item())
            _check_directory(archive, file)
            return {name[:-4]: _read_array(archive, name) for name in sizes if name.endswith(".npy")}


def _check_directory(archive: zipfile.ZipFile, file: BinaryIO) -> None:
    """Refuse a zip directory whose damage hides an array, which `zipfile` would pass over in silence."""
    entries = archive.infolist()
    for entry in entries:
        archive.open(entry).close()  # compares its name with the one that is stored beside its data
    file.seek(archive.start_dir)
    _, _, end_record = file.read().rpartition(b"PK\x05\x06")
    (count,) = struct.unpack_from("<H", end_record, offset=6)  # 0xFFFF stands for any larger count
    require(count == min(len(entries), 0xFFFF), f"its directory lists {len(entries)} of {count} arrays")


def _check_arrays(present: set[str], listed: set[str]) -> None:
    """Refuse a file unless it holds exactly the arrays that its header lists."""
    for name in sorted(present ^ listed):
        raise ValueError(f"{name!r} is missing" if name in listed else f"{name!r} does not belong in it")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        require(not file.read(1), f"{name} is longer than its shape")  # reaching the end checks the CRC
    return array


def _check_format(path: str | os.PathLike[str], version: Any) -> None:
    require(isinstance(version, int) and version >= 1, "its format version is not valid")
    if version > FORMAT:
        raise SlfnError(
            f"{path} has format version {version}, newer than this slfn reads ({FORMAT}). Upgrade slfn."
        )
