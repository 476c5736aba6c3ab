"""Converting a table of any dataframe library to a pandas frame, which is what slfn works on."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def is_table(X: object) -> bool:
    """Say whether X has named columns: a table of pandas, polars, Arrow or any that Narwhals supports."""
    if isinstance(X, np.ndarray):
        return False
    import narwhals.stable.v2 as nw  # arrays do without it

    return nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_polars_lazyframe(X)


def as_frame(table: object) -> "pd.DataFrame":
    """Convert a table to a pandas frame whose dtypes pandas can compute with."""
    import narwhals.stable.v2 as nw
    import pandas as pd

    if nw.dependencies.is_pandas_dataframe(table):
        return _with_usable_dtypes(table)
    eager = nw.from_native(table).lazy().collect()  # type: ignore[call-overload]
    unknown_to_arrow = [
        name for name, dtype in eager.schema.items() if dtype in (nw.Int128, nw.UInt128, nw.Object)
    ]
    if not unknown_to_arrow:
        return from_arrow(eager.to_arrow())
    frame = from_arrow(eager.drop(unknown_to_arrow).to_arrow())
    objects = pd.DataFrame({name: eager[name].to_list() for name in unknown_to_arrow}, dtype=object)
    return pd.concat([frame, objects.infer_objects()], axis=1)[eager.columns]


def _with_usable_dtypes(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Convert big-endian columns, as FITS and netCDF files give, and Arrow's view types."""
    import pandas as pd
    import pyarrow as pa

    from slfn.data.columns.origin import Origin

    if Origin.of(frame).file:  # the readers give no such types, and their chunks come here on every pass
        return frame
    dtypes = frame.dtypes.tolist()
    swapped = {dtype for dtype in set(dtypes) if isinstance(dtype, np.dtype) and not dtype.isnative}
    arrow = {dtype for dtype in set(dtypes) if isinstance(dtype, pd.ArrowDtype)}
    views = {dtype for dtype in arrow if _usable_type(dtype.pyarrow_dtype) != dtype.pyarrow_dtype}
    if not swapped and not views:
        return frame
    frame = frame.copy(deep=False)
    for index, dtype in enumerate(dtypes):
        if dtype in swapped:
            frame.isetitem(index, frame.iloc[:, index].to_numpy().astype(dtype.newbyteorder("=")))
        elif dtype in views:
            values = _cast_to_usable(pa.chunked_array(pa.array(frame.iloc[:, index].array)))
            frame.isetitem(index, pd.arrays.ArrowExtensionArray(values))
    return frame


def from_arrow(table: "pa.Table | pa.RecordBatch") -> "pd.DataFrame":
    """Convert an Arrow table to a pandas frame, keeping whole numbers exact."""
    import pandas as pd
    import pyarrow as pa

    for index, field in enumerate(table.schema):
        if _usable_type(field.type) != field.type:
            table = table.set_column(index, field.name, _cast_to_usable(table.column(index)))
    # Beside a missing value, whole numbers would be rounded to floats, and labels and codes must stay exact.
    nullable_integers = {
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if column.null_count and pa.types.is_integer(column.type)
    }
    return table.to_pandas(
        ignore_metadata=True, date_as_object=False, use_threads=False, types_mapper=nullable_integers.get
    )


def _usable_type(arrow_type: "pa.DataType") -> "pa.DataType":
    """Return the type to give pandas, which has no kernels for view types or for polars' unsigned codes."""
    import pyarrow as pa

    if pa.types.is_string_view(arrow_type):
        return pa.large_string()
    if pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    if pa.types.is_dictionary(arrow_type):
        index_type = arrow_type.index_type
        index_type = pa.int32() if pa.types.is_unsigned_integer(index_type) else index_type
        return pa.dictionary(index_type, _usable_type(arrow_type.value_type), arrow_type.ordered)
    return arrow_type


def _cast_to_usable(column: "pa.Array | pa.ChunkedArray") -> "pa.Array | pa.ChunkedArray":
    return column.cast(_usable_type(column.type))
