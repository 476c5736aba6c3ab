"""The C statements of an integer network, which `slfn.export.integer.network` proves not to overflow.

The tables' types are fixed, so that a network's size follows from its shape, before it is trained.
"""

import numpy as np

from slfn.core.patches import Patches
from slfn.core.rounding import largest_level
from slfn.export.c.tables import Tables
from slfn.export.c.text import block, loop
from slfn.export.integer.network import LIMIT, IntegerNetwork, Shifted
from slfn.export.integer.packing import Packing

ADD_MACRO = "#define ADD(code, value) (sum += (int32_t)(code) * (value), total += (value))"


def layers(
    network: IntegerNetwork, patches: Patches | None, tables: Tables, input_type: str, inputs: str
) -> list[str]:
    """Return the statements that take the array `inputs` to the scores `y`, one unit at a time."""
    units, outputs = network.output_levels.shape
    unit = [
        *_weighted_sum(network, patches, tables, input_type, inputs),
        *_activation(network, tables),
        *_contribution(network, tables),
    ]
    return [
        f"{loop('j', outputs)} y[j] = {_stored(tables, 'output_bias', network.output_bias, 'j')};",
        *block(loop("unit", units), unit),
    ]


def _weighted_sum(
    network: IntegerNetwork, patches: Patches | None, tables: Tables, input_type: str, inputs: str
) -> list[str]:
    top = largest_level(network.bits)
    lines = ["int32_t sum = 0, total = 0;"]
    if patches and network.windows is not None:
        packing = Packing.of_square(patches, network.bits)
        corner_type = np.min_scalar_type(np.prod(patches.shape) - 1 - patches.offsets[-1]).type
        corner = tables.add("corners", network.windows[:, 0], corner_type).at("unit")
        lines.append(f"const {input_type} *square = {inputs} + {corner};")
        inputs = "square"
    else:
        packing = Packing.of_vector(network.levels.shape[1], network.bits)
    weights = tables.add("hidden_weights", packing.packed((network.levels + top) // 2), np.uint8)
    lines += packing.statements(f"{weights.name}[unit]", f"const {input_type}", inputs, "ADD({}, {});".format)
    return [*lines, f"sum = 2 * sum - {top} * total; /* a weight is 2 * code - {top} */"]


def _activation(network: IntegerNetwork, tables: Tables) -> list[str]:
    lines = []
    if shift := network.sum_shift:
        offset = LIMIT + 1
        remark = "to shift a negative number is not portable"
        lines.append(f"sum = ((sum + {offset}) >> {shift}) - {offset >> shift}; /* {remark} */")
    multiplier = tables.add("multipliers", network.multipliers, np.uint8).at("unit")
    return [
        *lines,
        f"int32_t h = sum * {multiplier} + {_stored(tables, 'bias', network.bias, 'unit')};",
        "if (h <= 0) continue; /* ReLU */",
        f"h >>= {network.unit_shift};",
    ]


def _contribution(network: IntegerNetwork, tables: Tables) -> list[str]:
    top = largest_level(network.bits)
    packing = Packing.of_vector(network.output_levels.shape[1], network.bits)
    weights = tables.add("output_weights", packing.packed((network.output_levels + top) // 2), np.uint8)
    use = "{1} += (int32_t)({0}) * twice - middle;".format
    return [
        f"int32_t twice = 2 * h, middle = {top} * h;",
        *packing.statements(f"{weights.name}[unit]", "int32_t", "y", use),
    ]


def _stored(tables: Tables, name: str, values: Shifted, index: str) -> str:
    return f"(int32_t){tables.add(name, values.stored, np.int16).at(index)} * {2**values.shift}"
