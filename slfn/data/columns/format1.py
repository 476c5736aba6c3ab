"""The encoder of a model file of format 1, which must predict as it did."""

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
    """A header's `encoder`, as format 2 has it."""
    renamed = {"category": LOOSE_CATEGORY}
    columns = [column | {"kind": renamed.get(column["kind"], column["kind"])} for column in stored["columns"]]
    return stored | {"columns": columns, "decimal_commas": False}


@dataclass(frozen=True)
class LooseCategory(Category):
    """It matches a spelling in any case, a number by its value, and NA and its like as a gap."""

    @cached_property
    def spellings(self) -> dict[str, int]:
        """The usual ones only, since the rest cannot be listed."""
        usual = {
            *Category(self.name, self.codes).spellings,
            *map(str.lower, self.codes),
            *map(str.upper, self.codes),
        }
        return {text: self._code(text) for text in sorted(usual)}

    def _codes(self, found: Cells) -> np.ndarray:
        return np.array([self._code(text) for text in found.text.to_pylist()])

    def _code(self, text: str) -> int:
        text = "" if text.lower() in map(str.lower, cells.MISSING_WORDS) else text
        return self.codes[text] if text in self.codes else self._by_key.get(_key(text), -1)

    @cached_property
    def _by_key(self) -> dict[str | float, int]:
        return {_key(text): code for text, code in self.codes.items()}


def _key(text: str) -> str | float:
    if re.match(cells.PLAIN_NUMBER, text, re.IGNORECASE) and len(text) < 16:  # longer codes would be rounded
        return float(text)
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)\.0*$|^(-?\d+\.\d*[1-9])0+$", r"\1\2", text)
    text = (text.rstrip(".") or text).casefold()
    return _GUESSED.get(text, text)
