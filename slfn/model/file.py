"""The model file: NumPy arrays and one JSON header in an `.npz`. It holds no pickle; see docs/deploy.md."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from slfn import registry
from slfn.core.linalg.sums import Sums
from slfn.core.loss import LINKS
from slfn.core.network import Network
from slfn.data.columns.encoding import TableEncoder
from slfn.errors import SlfnError
from slfn.files import atomic_write
from slfn.model.inputs import InputMap
from slfn.model.model import Model
from slfn.model.targets import Classes, Values

FORMAT = 1
MAX_BYTES = 8 * 2**30
MAX_HEADER_BYTES = 64 * 2**20

Arrays = dict[str, np.ndarray]


def save_model(model: Model, path: str | os.PathLike[str], sums: bool = False) -> None:
    """Write the model to exactly `path`. With `sums`, also what `partial_fit` needs to go on."""
    if sums and model.sums is None:
        raise SlfnError("This model keeps no sums: only algo=elm does. Save it with sums=False.")
    arrays = _arrays(model, sums)
    arrays["header"] = np.frombuffer(_json(_header(model, sums)).encode(), np.uint8)
    _check_size(path, sum(array.nbytes for array in arrays.values()), arrays["header"].nbytes)
    with atomic_write(path) as file:
        np.savez(file, slfn_format=FORMAT, **arrays)  # type: ignore[arg-type]


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model. Of the plugins that trained it, only the activation need be installed."""
    try:
        arrays = _read(path)
        model = _model(json.loads(arrays["header"].tobytes()), arrays)
        _check_model(model)
    except SlfnError:
        raise
    except Exception as error:  # zip, zlib, NumPy and JSON each have their own kinds
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise SlfnError(f"{path} is damaged ({cause[:200]}). Copy or save the model again.") from error
    return model


def _arrays(model: Model, sums: bool) -> Arrays:
    inputs, targets = model.inputs, model.targets
    arrays = {"W": model.network.W, "U": model.network.U}
    arrays |= {"input_center": inputs.center, "input_scale": inputs.scale}
    if inputs.basis is not None:
        arrays["input_basis"] = inputs.basis
    if isinstance(targets, Values):
        arrays |= {"target_center": targets.center, "target_scale": targets.scale}
    else:
        arrays |= {f"labels_{i}": own for i, own in enumerate(targets.labels) if not own.dtype.hasobject}
    if sums and model.sums is not None:
        arrays |= {"sums_gram": model.sums.gram, "sums_shift": model.sums.shift}
    return arrays


def _header(model: Model, sums: bool) -> dict[str, Any]:
    activation, targets = model.network.activation, model.targets
    plugin = registry.registered("activation", activation)
    if plugin is None:
        raise SlfnError(
            f"The activation {type(activation).__name__} is not an installed plugin, so the file could not "
            f"be loaded. Register it under the entry point {registry.GROUPS['activation']}."
        )
    header: dict[str, Any] = {
        "activation": {"name": plugin.name, "options": registry.options(activation), "origin": plugin.origin},
        "link": model.network.link,
        "encoder": None if model.encoder is None else model.encoder.to_json(),
        "task": "classification" if isinstance(targets, Classes) else "regression",
        "targets": list(targets.names),
        "params": model.params,
    }
    if isinstance(targets, Classes):
        header |= {"labels": [_listed(own) for own in targets.labels], "sharpness": targets.sharpness}
    if sums and model.sums is not None:
        header["sums"] = {"rows": model.sums.rows, "eps": model.sums.eps}
    return header


def _listed(labels: np.ndarray) -> list[Any] | None:
    """Labels that NumPy could store only by pickling them."""
    if not labels.dtype.hasobject:
        return None
    for label in labels:
        if not isinstance(label, str | int | float | np.integer | np.floating | np.bool_):
            raise SlfnError(
                f"A model file cannot hold the label {label!r}, a {type(label).__name__}. "
                "Use numbers, booleans or strings as labels."
            )
    return labels.tolist()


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
    foreign = SlfnError(f"{path} is not a slfn model. Give the model.npz of a run, or a file from save().")
    try:
        file = open(path, "rb")  # noqa: SIM115  Later errors mean damage, not a wrong path.
    except OSError as error:
        raise SlfnError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    with file:
        if not b"PK".startswith(file.read(2)):
            raise foreign
        if not zipfile.is_zipfile(file):
            raise ValueError("it is cut short")
        with zipfile.ZipFile(file) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
            if "slfn_format.npy" not in sizes:
                raise foreign
            _check_size(path, sum(sizes.values()), sizes.get("header.npy", 0))
            _check_format(path, _member(archive, "slfn_format.npy").item())
            return {name[:-4]: _member(archive, name) for name in sizes if name.endswith(".npy")}


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        _require(not file.read(1), f"{name} is longer than its shape")  # reaching the end checks the CRC
    return array


def _check_format(path: str | os.PathLike[str], version: Any) -> None:
    _require(isinstance(version, int) and version >= 1, "its format version is not valid")
    if version > FORMAT:
        raise SlfnError(
            f"{path} has format version {version}, newer than this slfn reads ({FORMAT}). Upgrade slfn."
        )


def _model(header: dict[str, Any], arrays: Arrays) -> Model:
    sums = header.get("sums")
    return Model(
        encoder=None if header["encoder"] is None else TableEncoder.from_json(header["encoder"]),
        inputs=InputMap(arrays["input_center"], arrays["input_scale"], arrays.get("input_basis")),
        network=Network(_activation(**header["activation"]), arrays["W"], arrays["U"], header["link"]),
        targets=_targets(header, arrays),
        params=dict(header["params"]),
        sums=None if sums is None else Sums(arrays["sums_gram"], arrays["sums_shift"], **sums),
    )


def _activation(name: str, options: dict[str, Any], origin: str) -> Any:
    if all(plugin.name != name for plugin in registry.plugins("activation")):
        raise SlfnError(
            f"This model needs the activation plugin {name}, from {origin}. Install that package."
        )
    # JSON has turned tuples into lists.
    defaults = registry.options(registry.create("activation", name))
    tuples = {key: tuple(options[key]) for key in options if isinstance(defaults.get(key), tuple)}
    return registry.create("activation", name, options | tuples)


def _targets(header: dict[str, Any], arrays: Arrays) -> Classes | Values:
    _require(header["task"] in ("classification", "regression"), "its task is unknown")
    if header["task"] == "regression":
        return Values(header["targets"], arrays["target_center"], arrays["target_scale"])
    labels = [
        arrays[f"labels_{i}"] if listed is None else np.array(listed, dtype=object)
        for i, listed in enumerate(header["labels"])
    ]
    return Classes(header["targets"], labels, float(header["sharpness"]))


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_array(name: str, array: np.ndarray, *shape: int) -> None:
    _require(array.shape == shape and array.size, f"{name} has shape {array.shape}, not {shape}")
    _require(array.dtype in (np.float32, np.float64), f"{name} has type {array.dtype}")
    _require(np.isfinite(array).all(), f"{name} holds numbers that are not finite")


def _check_model(model: Model) -> None:
    """The parts must fit each other: compiled kernels do not check bounds, and NumPy would broadcast."""
    inputs, network = model.inputs, model.network
    columns, units = len(inputs.center), network.W.shape[-1]
    _check_array("input_center", inputs.center, columns)
    _require((inputs.scale > 0).all(), "input_scale is not positive")
    _check_array("input_scale", 1 / inputs.scale, columns)
    if inputs.basis is not None:
        _check_array("input_basis", inputs.basis, columns, inputs.basis.shape[-1])
    _check_array("W", network.W, (columns if inputs.basis is None else inputs.basis.shape[1]) + 1, units)
    _check_array("U", network.U, units + 1, _checked_outputs(model.targets))
    _require(network.link in LINKS, "its link is unknown")
    if model.encoder is not None:
        width = sum(column.width for column in model.encoder.columns)
        _require(width == columns, f"its encoder gives {width} columns, not {columns}")
    if model.sums is not None:
        side = len(model.sums.gram)
        _check_array("sums_gram", model.sums.gram, side, side)


def _checked_outputs(targets: Classes | Values) -> int:
    """The number of outputs that the targets call for."""
    count = len(targets.names)
    _require(all(isinstance(name, str) for name in targets.names), "its target names are not text")
    if isinstance(targets, Values):
        _check_array("target_center", targets.center, count)
        _check_array("target_scale", targets.scale, count)
        return count
    _require(len(targets.labels) == count, "its labels do not match its targets")
    _require(all(own.ndim == 1 and own.size for own in targets.labels), "its labels are not lists")
    _require(0 < targets.sharpness < np.inf, "its sharpness is not a positive number")
    return sum(map(len, targets.labels))
