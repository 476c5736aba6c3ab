"""Any library's table as the one kind of frame that slfn works on."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def is_table(X: object) -> bool:
    """Whether this has named columns: a table of pandas, polars, Arrow or another library of Narwhals's."""
    if isinstance(X, np.ndarray):
        return False
    import narwhals.stable.v2 as nw  # arrays do without it

    return nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_polars_lazyframe(X)


def as_frame(table: object) -> "pd.DataFrame":
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(table):
        return table
    return from_arrow(nw.from_native(table).lazy().collect().to_arrow())  # type: ignore[call-overload]


def from_arrow(table: "pa.Table | pa.RecordBatch") -> "pd.DataFrame":
    import pandas as pd
    import pyarrow as pa

    # polars gives a category unsigned codes, which PyArrow 17 cannot hand to pandas.
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_unsigned_integer(field.type.index_type):
            signed = table.column(index).cast(pa.dictionary(pa.int32(), field.type.value_type))
            table = table.set_column(index, field.name, signed)
    # Whole numbers beside a gap would be rounded to floats, and labels and codes must stay exact.
    gapped = {
        column.type for column in table.columns if column.null_count and pa.types.is_integer(column.type)
    }
    exact = {kind: pd.ArrowDtype(kind) for kind in gapped}
    return table.to_pandas(
        ignore_metadata=True, date_as_object=False, use_threads=False, types_mapper=exact.get
    )
