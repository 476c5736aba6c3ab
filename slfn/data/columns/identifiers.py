"""Finding the numeric columns that only name their rows. In a sorted table they give the target away."""

import re

from slfn.data.columns.profile import Profile

_ROW_NUMBER_NAME = re.compile(r"^(index|row(_?num(ber)?)?)$", re.IGNORECASE)
_PANDAS_INDEX = "Unnamed: 0"
_FEWEST_ROWS = 5
_NEARLY_ALL = 0.9  # allows for a few missing values and duplicate rows


def why_identifier(profile: Profile, index: int) -> str | None:
    """Return the reason to leave out the numeric column at `index` as an identifier, if there is one."""
    name, origin, numbers = profile.names[index], profile.origin, profile.numbers
    is_complete = numbers.count[index] >= max(_FEWEST_ROWS, _NEARLY_ALL * profile.rows)
    if not (numbers.whole[index] and is_complete) or name in origin.kept:
        return None
    cure = "data.keep makes it an input" if origin.file else "under another name it is an input"
    spans_the_rows = numbers.low[index] in (0, 1) and numbers.high[index] <= 1.1 * profile.rows
    if origin.file and numbers.rising[index] and spans_the_rows:
        return f"it counts the rows; {cure}"
    is_unique_id = numbers.distinct[index] >= _NEARLY_ALL * numbers.count[index]
    # An index may be a price index, so it takes an order as well to make it a row number.
    is_row_number = (numbers.rising[index] or numbers.falling[index]) and _ROW_NUMBER_NAME.match(name)
    if is_unique_id or is_row_number or name == _PANDAS_INDEX:
        return f"an identifier; {cure}"
    return None
