"""Numbers that are written with a currency, a unit or a percent sign, such as $1,200 or 85 sq ft."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slfn.data.columns import cells

# Only a currency may come first, because Store 12 and A7 are names.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|"
    "KWD|LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_PREFIX = rf"[A-Z]{{0,3}}\p{{Sc}}|{_CURRENCY_CODES}|(?i:usd|eur|gbp)|(?:Rs|Rp|Fr|[Kk]r)\.?|%"
_NUMBER = rf"[-+−]?(?:\d+(?:[.,{cells.SPACES}]\d+)*|[.,]\d+)(?:[eE][-+]?\d+)?"
# Spelt out, since the class of all letters takes many times as long to compile.
_UNIT_SIGNS = r"A-Za-zÀ-ɏΑ-я\x{3040}-\x{d7af}\p{Sc}%‰°℃℉µΩ/"
_SUFFIX = rf'[{_UNIT_SIGNS}"″](?:[{_UNIT_SIGNS}^·²³⁻¹ .]|/100)*[23]?'
_WITH_UNIT = rf"^(?P<sign>[-+−]?)(?P<prefix>{_PREFIX})?\pZ*(?P<number>{_NUMBER})\pZ*(?P<suffix>{_SUFFIX})?$"
_LONGEST_UNIT = 25  # characters
# These currencies have no third decimal, and are written with commas between the thousands.
_COMMA_IS_THOUSANDS = re.compile(r"(US)?\$|[£¥₹]|USD|GBP|JPY|INR")


class Split(NamedTuple):
    """Cells divided into a number and its unit. Any other cell keeps its text, and has an empty unit."""

    numbers: pa.Array
    units: pa.Array

    @property
    def has_unit(self) -> np.ndarray:
        return ~cells.is_in(self.units, [""])


def split(text: pa.Array) -> Split:
    """Separate each cell's number from its unit. An amount in parentheses is negative, as in accounts."""
    parts = pc.extract_regex(pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1"), _WITH_UNIT)
    sign, prefix, number, suffix = (field.fill_null("") for field in parts.flatten())
    nothing = pa.scalar("", text.type)
    numbers = pc.binary_join_element_wise(sign, number, nothing)
    units = pc.utf8_rtrim(pc.binary_join_element_wise(prefix, suffix, nothing), ". ")
    lengths = pc.utf8_length(units).to_numpy()
    has_unit = cells.matches(numbers, cells.ANY_NUMBER) & (lengths > 0) & (lengths <= _LONGEST_UNIT)
    return Split(pc.if_else(has_unit, numbers, text), pc.if_else(has_unit, units, nothing))


def are_same(first: str, second: str) -> bool:
    """Say whether two spellings are one unit, as year and years are. Case matters: mW is not MW."""
    return _stem(first) == _stem(second)


def _stem(unit: str) -> str:
    return re.sub(r"(?<=[a-z]{2})s$", "", re.sub(r"[\s.]", "", unit))


def is_unit(units: pa.Array, unit: str) -> np.ndarray:
    """Mark the cells whose unit is `unit`."""
    return cells.is_in(units, [other for other in units.unique().to_pylist() if are_same(other, unit)])


def merge_spellings(rows: Counter[str]) -> Counter[str]:
    """Add up the rows of each unit's spellings, under the most frequent one."""
    usual: dict[str, str] = {}
    merged = Counter[str]()
    for unit, count in rows.most_common():
        merged[usual.setdefault(_stem(unit), unit)] += count
    return merged


def comma_is_thousands(unit: str) -> bool:
    """Say whether the unit settles that 1,234 is over a thousand, as the dollar sign does."""
    return bool(_COMMA_IS_THOUSANDS.fullmatch(unit))
