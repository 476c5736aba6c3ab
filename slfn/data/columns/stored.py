"""A fitted column as JSON for the model file, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from slfn.data.columns.format1 import LOOSE_CATEGORY, LooseCategory
from slfn.data.columns.kinds import Category, Column, Date, Ignored, Number, Text, Time
from slfn.data.columns.text_scorer import TextScorer

_TYPES: dict[str, type[Column]] = {
    "number": Number,
    "category": Category,
    LOOSE_CATEGORY: LooseCategory,
    "date": Date,
    "time": Time,
    "ignored": Ignored,
}
_KINDS = {column_type: kind for kind, column_type in _TYPES.items()}
_KEY_OF_FIELD = {"add_indicator": "flag_gaps"}
_FIELD_OF_KEY = {key: field for field, key in _KEY_OF_FIELD.items()}


def column_to_json(column: Column) -> dict[str, Any]:
    if isinstance(column, Text):
        category = column.category and column_to_json(column.category)
        return {"kind": "text", "name": column.name, "category": category}
    fields = {_KEY_OF_FIELD.get(field, field): value for field, value in asdict(column).items()}
    return {"kind": _KINDS[type(column)], **fields}


def arrays_of(columns: list[Column]) -> dict[str, np.ndarray]:
    """Return the arrays that are too large for JSON, named by their columns' positions."""
    arrays: dict[str, np.ndarray] = {}
    for position, column in enumerate(columns):
        if isinstance(column, Text):
            arrays |= column.scorer.arrays(f"text_{position}")
    return arrays


def column_from_json(stored: dict[str, Any], position: int, arrays: Mapping[str, np.ndarray]) -> Column:
    if stored["kind"] == "text":
        category = stored["category"] and column_from_json(stored["category"], position, arrays)
        if not isinstance(category, Category | None):
            raise ValueError("a text column's whole values are not categories")
        return Text(stored["name"], TextScorer.from_arrays(arrays, f"text_{position}"), category)
    fields = {_FIELD_OF_KEY.get(key, key): value for key, value in stored.items() if key != "kind"}
    if stored["kind"] == "number":
        fields.setdefault("objects_as_text", True)  # formats 1 and 2 lack the key
    return _TYPES[stored["kind"]](**fields)
