"""A model as a header and arrays, and back. Each part writes its own, and checks them as it reads them."""

from typing import Any

from slfn import registry
from slfn.core.linalg.sums import Sums
from slfn.core.loss import LINKS
from slfn.core.network import Network
from slfn.core.protocols import Activation
from slfn.data.columns import format1
from slfn.data.columns.encoding import TableEncoder
from slfn.errors import SlfnError
from slfn.model.array_encoder import ArrayEncoder
from slfn.model.fences import Fences
from slfn.model.inputs import InputMap
from slfn.model.intervals import Intervals
from slfn.model.model import Model
from slfn.model.store import Store, require
from slfn.model.stored_code import read_code, write_code
from slfn.model.stream import Stream
from slfn.model.targets import Classes, Values

FORMAT = 3
_TASKS: dict[str, type[Classes] | type[Values]] = {"classification": Classes, "regression": Values}
# In formats 1 and 2: the first array of each optional part, and how the part's other names begin.
_OPTIONAL_PARTS = {
    "code_shapes": ("code_",),
    "fence_low": ("fence_",),
    "held_X": ("held_",),
    "spread_0_columns": ("spread_",),
    "target_log": ("target_low", "target_high"),
}


def stored(model: Model, sums: bool | None) -> Store:
    parts = {
        kind: registry.without_module(name) for kind, name in model.params.items() if kind in registry.GROUPS
    }
    store = Store({"params": model.params | parts, "encoder": model.encoder and model.encoder.to_json()})
    for part in (model.fences, model.inputs, model.targets, model.intervals):
        if part is not None:
            part.write(store)
    if model.code is not None:
        write_code(model.code, store)
    store.put(input_fills=model.fills)
    _write_network(model.network, store)
    if sums and model.sums is not None:
        store.header["sums"] = {"rows": model.sums.rows, "eps": model.sums.eps}
        store.put(sums_gram=model.sums.gram, sums_shift=model.sums.shift)
    if sums is not False and model.stream is not None:
        model.stream.write(store, model.targets if sums else None)
    return store


def restored(store: Store, version: int) -> Model:
    """Raises ValueError, or KeyError for what is missing, unless the parts fit each other."""
    if version == 1:
        _upgrade_format_1(store)
    if version <= 2:
        _require_whole_parts(store)
    header, inputs = store.header, InputMap.read(store)
    code = read_code(store)
    require(code is None or code.width == len(inputs.center), "its code does not fit its network")
    columns = len(inputs.center) if code is None else code.columns
    encoder = None if header["encoder"] is None else _read_encoder(header["encoder"])
    require(encoder is None or encoder.width == columns, f"its encoder does not give {columns} columns")
    require(header["task"] in _TASKS, "its task is unknown")
    targets = _TASKS[header["task"]].read(store)
    network = _read_network(store, inputs.width, targets.outputs)
    return Model(
        encoder,
        inputs,
        network,
        targets,
        dict(header["params"]),
        sums=_read_sums(store, network) if "sums" in header else None,
        code=code,
        fills=store.floats("input_fills", columns) if "input_fills" in store else None,
        fences=Fences.read(store, columns),
        intervals=Intervals.read(store, columns, targets.outputs),
        stream=Stream.read(store, columns, network.W.shape[1], targets) if "stream" in header else None,
    )


def _read_encoder(stored: dict[str, Any]) -> TableEncoder:
    return (ArrayEncoder if "array" in stored else TableEncoder).from_json(stored)


def _upgrade_format_1(store: Store) -> None:
    """It has no fences, intervals or threshold. Arrays that are absent mean that already."""
    store.header["threshold"] = None
    if store.header["encoder"] is not None:
        store.header["encoder"] = format1.upgraded(store.header["encoder"])


def _require_whole_parts(store: Store) -> None:
    """Refuse a file of format 1 or 2 that holds only some arrays of an optional part.

    These formats do not list their arrays, and a part counts as absent when its first array is.
    """
    for first, others in _OPTIONAL_PARTS.items():
        if any(name.startswith(others) for name in [*store.arrays, *store.header]):
            require(first in store, f"{first!r} is missing")


def _write_network(network: Network, store: Store) -> None:
    plugin = registry.registered("activation", network.activation)
    if plugin is None:
        raise SlfnError(
            f"The activation {type(network.activation).__name__} is not an installed plugin, so the file "
            f"could not be loaded. Register it under the entry point {registry.GROUPS['activation']}."
        )
    options = registry.options(network.activation)
    store.header["activation"] = {"name": plugin.name, "options": options, "origin": plugin.origin}
    store.header["link"] = network.link
    store.put(W=network.W, U=network.U)


def _read_network(store: Store, inputs: int, outputs: int) -> Network:
    W = store.floats("W", inputs + 1, None)
    require(inputs and W.size, "its network is empty")
    require(store.header["link"] in LINKS, "its link is unknown")
    U = store.floats("U", W.shape[1] + 1, outputs)
    return Network(_activation(**store.header["activation"]), W, U, store.header["link"])


def _activation(name: str, options: dict[str, Any], origin: str) -> Activation:
    if all(plugin.name != name for plugin in registry.plugins("activation")):
        raise SlfnError(
            f"This model needs the activation plugin {name}, from {origin}. Install that package."
        )
    # JSON has turned tuples into lists.
    defaults = registry.options(registry.create("activation", name))
    tuples = {key: tuple(options[key]) for key in options if isinstance(defaults.get(key), tuple)}
    return registry.create("activation", name, options | tuples)


def _read_sums(store: Store, network: Network) -> Sums:
    side, units = sum(network.U.shape), network.W.shape[1]
    return Sums(
        store.floats("sums_gram", side, side), store.floats("sums_shift", units), **store.header["sums"]
    )
