"""Finding a table's columns by name, and listing names in messages."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from slfn.errors import SlfnError

ID_NAME = re.compile(r"(?i:(^|[ _.-])(id|identifier)($|[ _.-](no|num|number)$)|^id[ _.-])|[a-z]I[Dd]$")


def names_of(frame: pd.DataFrame) -> list[str]:
    return list(map(str, frame.columns.tolist()))


def positional_names(count: int) -> list[str]:
    """Name the columns of a table without a header: 0, 1, 2 and so on."""
    return list(map(str, range(count)))


def loose_name(name: str) -> str:
    """Normalise a name's case and spacing."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_columns(wanted: list[str], present: list[str], table: str) -> list[int]:
    """Return each wanted column's position: that of its name, or of the only one alike in `loose_name`."""
    exact = {name: index for index, name in enumerate(present)}
    taken = set(wanted)
    spare = [(loose_name(name), index) for index, name in enumerate(present) if name not in taken]
    spare_times = Counter(name for name, _ in spare)
    loose = {name: index for name, index in spare if spare_times[name] == 1}
    positions = [exact[name] if name in exact else loose.pop(loose_name(name), -1) for name in wanted]
    if lacking := [name for name, position in zip(wanted, positions, strict=True) if position < 0]:
        raise SlfnError(
            f"{table} lacks the column{'s' * (len(lacking) > 1)} {listed(lacking)}, which the model needs. "
            f"It has {listed(present)}."
        )
    refuse_repeated([name for name in present if name in taken], table)
    return positions


def refuse_repeated(names: list[str], table: str) -> None:
    """Raise an error if two columns share a name."""
    for name, times in Counter(names).most_common(1):
        if times > 1:
            raise SlfnError(f"{table} has {times} columns called {name!r}. Give each column its own name.")


def listed(names: Sequence[str], most: int = 12) -> str:
    """Quote up to `most` names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more
