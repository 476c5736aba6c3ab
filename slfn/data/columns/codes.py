"""Telling codes that look like numbers, such as postcodes and versions, from measurements.

Converting a code to a number loses its spelling: 01234 becomes 1234, and 3.10 becomes 3.1.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns import cells
from slfn.data.columns.cells import FEW_VALUES

LEADING_ZERO = r"^-?0\d"
_ROWS_PER_CODE = 3  # on average, for many numbers to pass for codes


def spelling_matters(spellings: Counter[str]) -> bool:
    """Say whether numbers are codes, given the rows of each spelling.

    They are if one value has two spellings, as with 3.1 and 3.10, or a leading zero. Among many numbers
    that can also be padding, so those must repeat as codes do, and not be spread as measurements are.
    """
    repeated = cells.text_array([spelling for spelling, rows in spellings.items() if rows > 1])
    values = cells.to_numbers(repeated)
    distinct, times = np.unique(values, return_counts=True)
    spelt_twice = np.isin(values, distinct[(times > 1) & (distinct != 0)])
    code_like = cells.matches(repeated, cells.CODE_LIKE)
    if not (code_like & spelt_twice | cells.matches(repeated, LEADING_ZERO)).any():
        return False
    if len(spellings) <= FEW_VALUES:
        return True
    repeat = spellings.total() >= _ROWS_PER_CODE * len(spellings) and 2 * len(repeated) >= len(spellings)
    text = cells.text_array(list(spellings))
    return repeat and (_are_versions(text) or not _fill_their_range(cells.to_numbers(text)))


def _fill_their_range(values: np.ndarray) -> bool:
    """Say whether most steps in the middle of the range are taken, as by a measurement that repeats."""
    distinct = np.unique(values)
    tail = len(distinct) // 10
    middle = distinct[tail : len(distinct) - tail]
    return len(middle) > 1 and bool(2 * len(middle) >= np.ptp(middle) / np.diff(middle).min())


def _are_versions(text: pa.Array) -> bool:
    """Say whether the digits after the point count up, as from 1.9 to 1.10. Padded decimals leap."""
    if not cells.matches(text, cells.VERSION).all():
        return False
    minors = sorted({int(version.partition(".")[2]) for version in text.to_pylist() if "." in version})
    return bool(minors) and bool((np.diff(minors) < 10).all())


def may_be_codes(text: pa.Array, values: np.ndarray, code_like: np.ndarray) -> np.ndarray:
    """Mark the columns that a reader must keep as text, because their numbers may prove to be codes.

    `text` has a chunk's cells, row after row. `values` and the mask `code_like` are rows × columns.
    """
    suspects = np.asarray(code_like.any(axis=0))
    text = text.filter(np.tile(suspects, len(values)))
    values = values[:, suspects]
    order = np.argsort(values, axis=0)
    lengths = pc.binary_length(text).to_numpy().reshape(values.shape)
    with np.errstate(invalid="ignore"):
        steps = np.diff(np.take_along_axis(values, order, axis=0), axis=0)
    length_changes = np.diff(np.take_along_axis(lengths, order, axis=0), axis=0) != 0
    spelt_twice = ((steps == 0) & length_changes).any(axis=0)
    few = (steps > 0).sum(axis=0) < FEW_VALUES  # the other spelling may be in another chunk
    zeros = cells.matches(text, LEADING_ZERO).reshape(values.shape).any(axis=0)
    suspects[suspects] = spelt_twice | few | zeros
    return suspects
