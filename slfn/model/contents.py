"""A model as a header and arrays, and back. Each part writes its own, and checks them as it reads them."""

from typing import Any

import numpy as np

from slfn import registry
from slfn.core.linalg.sums import Sums
from slfn.core.loss import LINKS
from slfn.core.network import Network
from slfn.core.patches import Patches
from slfn.core.protocols import Activation
from slfn.core.rounding import BITS
from slfn.errors import SlfnError
from slfn.model.decoders import read_decoder, write_decoder
from slfn.model.intervals import Intervals
from slfn.model.linear_term import LinearTerm
from slfn.model.model import Model
from slfn.model.online_state import OnlineState
from slfn.model.quantiles import ColumnQuantiles
from slfn.preprocessing.downsampling import Downsampling
from slfn.preprocessing.pipeline import Pipeline
from slfn.store import Store, require


def stored(model: Model, sums: bool | None) -> Store:
    """Put a model into a store. `sums` is as in `save_model`."""
    plugins = {
        kind: registry.without_module(name) for kind, name in model.params.items() if kind in registry.GROUPS
    }
    store = Store({"params": model.params | plugins})
    model.pipeline.write(store)
    _write_network(model.network, store)
    write_decoder(model.decoder, store)
    for part in model.linear_term, model.intervals, model.quantiles:
        if part is not None:
            part.write(store)
    if sums and model.sums is not None:
        store.header["sums"] = {"rows": model.sums.rows, "eps": model.sums.eps}
        store.put(sums_gram=model.sums.gram, sums_shift=model.sums.shift)
    if sums is not False and model.online_state is not None:
        model.online_state.write(store, model.decoder if sums else None)
    return store


def restored(store: Store) -> Model:
    """Read a model. Raise ValueError if its parts do not fit each other, or KeyError if one is missing."""
    pipeline, decoder = Pipeline.read(store), read_decoder(store)
    network = _read_network(store, pipeline, decoder.outputs)
    online_state = None
    if "stream" in store.header:
        online_state = OnlineState.read(store, pipeline.width, network.W.shape[1], decoder)
    return Model(
        pipeline,
        network,
        decoder,
        params=dict(store.header["params"]),
        intervals=Intervals.read(store, pipeline.width, decoder.outputs),
        quantiles=ColumnQuantiles.read(store, pipeline),
        sums=_read_sums(store, network) if "sums" in store.header else None,
        online_state=online_state,
        linear_term=LinearTerm.read(store, pipeline.width, decoder.outputs),
    )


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
    store.header["bits"] = network.bits
    store.header["patch"] = network.patches and network.patches.side
    store.put(W=network.W, U=network.U)


def _read_network(store: Store, pipeline: Pipeline, outputs: int) -> Network:
    inputs = pipeline.scaling.width
    W = store.floats("W", inputs + 1, None)
    require(inputs and W.size, "its network is empty")
    require(store.header["link"] in LINKS, "its link is unknown")
    U = store.floats("U", W.shape[1] + 1, outputs)
    bits = store.header.get("bits")
    require(
        bits is None or (type(bits) is int and bits in BITS), "its weights have an unknown number of bits"
    )
    activation, patches = _activation(**store.header["activation"]), _read_patches(store, pipeline, W)
    return Network(activation, W, U, store.header["link"], patches=patches, bits=bits)


def _read_patches(store: Store, pipeline: Pipeline, W: np.ndarray) -> Patches | None:
    side, image = store.header.get("patch"), pipeline.find(Downsampling)
    if side is None:
        return None
    shape = image.new_shape if image else (0, 0)
    require(
        type(side) is int and 0 < side <= min(shape) and np.prod(shape) == len(W) - 1,
        "its patch fits no image",
    )
    patches = Patches(shape, side)
    try:
        patches.windows(W)
    except SlfnError:
        require(False, "its units read beyond their patches")
    return patches


def _activation(name: str, options: dict[str, Any], origin: str) -> Activation:
    if all(plugin.name != name for plugin in registry.plugins("activation")):
        raise SlfnError(
            f"This model needs the activation plugin {name}, from {origin}. Install that package."
        )
    # JSON has turned tuples into lists.
    defaults = registry.options(registry.create("activation", name))
    tuples = {
        option: tuple(value) for option, value in options.items() if isinstance(defaults.get(option), tuple)
    }
    return registry.create("activation", name, options | tuples)


def _read_sums(store: Store, network: Network) -> Sums:
    side, units = sum(network.U.shape), network.W.shape[1]
    gram, shift = store.floats("sums_gram", side, side), store.floats("sums_shift", units)
    return Sums(gram, shift, **store.header["sums"])
