"""A code in a model file."""

import numpy as np

from slfn.core.code import Code, Curves
from slfn.model.store import Store, require


def write_code(code: Code, store: Store) -> None:
    shapes, knots, values = code.packed
    store.header["code_columns"] = code.columns
    store.put(
        code_passed=code.passed, code_shapes=shapes, code_knots=knots, code_values=values.astype(np.float32)
    )


def read_code(store: Store) -> Code | None:
    if "code_shapes" not in store:
        return None
    columns, knots = store.header["code_columns"], store.floats("code_knots", None)
    require(type(columns) is int and columns > 0, "its code has no columns")
    values = store.floats("code_values", None)
    sources, counts, widths = store.positions("code_shapes", None, 3, below=max(columns, len(values) + 1)).T
    require(
        len(sources) and (sources < columns).all() and counts.all() and widths.all(),
        "its curves are not valid",
    )
    require(
        (counts.sum(), counts @ widths) == (len(knots), len(values)), "its curves do not match their knots"
    )
    pieces = np.split(knots, counts.cumsum()[:-1]), np.split(values, (counts * widths).cumsum()[:-1])
    curves = tuple(
        Curves(int(column), at, heights.reshape(len(at), -1))
        for column, at, heights in zip(sources, *pieces, strict=True)
    )
    require(all((np.diff(own.knots) > 0).all() for own in curves), "its knots do not rise")
    return Code(columns, curves, store.positions("code_passed", None, below=columns))
