"""The looser matching of categories in model files of format 1, which must predict as they did."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slfn.data.columns import cells
from slfn.data.columns.cells import Cells
from slfn.data.columns.kinds import Category

LOOSE_CATEGORY = "loose_category"
_GUESSED: dict[str, str | float] = {"none": "", "true": 1.0, "false": 0.0}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert the `encoder` entry of a format 1 header to that of later formats."""
    renamed = {"category": LOOSE_CATEGORY}
    columns = [column | {"kind": renamed.get(column["kind"], column["kind"])} for column in stored["columns"]]
    return stored | {"columns": columns, "decimal_commas": False}


@dataclass(frozen=True)
class LooseCategory(Category):
    """A categorical column that matches words in any case, numbers by value, and NA as a missing value."""

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The usual spellings and their codes, for an export. All that match cannot be listed."""
        usual = {
            *Category(self.name, self.codes).spellings,
            *map(str.lower, self.codes),
            *map(str.upper, self.codes),
        }
        return {text: self._code(text) for text in sorted(usual)}

    def _codes(self, distinct: Cells) -> np.ndarray:
        return np.array([self._code(text) for text in distinct.text.to_pylist()])

    def _code(self, text: str) -> int:
        text = "" if text.lower() in map(str.lower, cells.MISSING_WORDS) else text
        return self.codes[text] if text in self.codes else self._by_key.get(_key(text), -1)

    @cached_property
    def _by_key(self) -> dict[str | float, int]:
        return {_key(text): code for text, code in self.codes.items()}


def _key(text: str) -> str | float:
    """Normalise a spelling, so that those of one category are equal."""
    if re.match(cells.PLAIN_NUMBER, text, re.IGNORECASE) and len(text) < 16:  # longer codes would be rounded
        return float(text)
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)\.0*$|^(-?\d+\.\d*[1-9])0+$", r"\1\2", text)
    text = (text.rstrip(".") or text).casefold()
    return _GUESSED.get(text, text)
