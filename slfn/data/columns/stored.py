"""A fitted column as JSON for the model file, and back."""

from dataclasses import asdict
from typing import Any

from slfn.data.columns.format1 import LOOSE_CATEGORY, LooseCategory
from slfn.data.columns.kinds import Category, Column, Date, Ignored, Number, Time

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
    fields = {_KEY_OF_FIELD.get(field, field): value for field, value in asdict(column).items()}
    return {"kind": _KINDS[type(column)], **fields}


def column_from_json(stored: dict[str, Any]) -> Column:
    fields = {_FIELD_OF_KEY.get(key, key): value for key, value in stored.items() if key != "kind"}
    if stored["kind"] == "number":
        fields.setdefault("objects_as_text", True)  # formats 1 and 2 lack the key
    return _TYPES[stored["kind"]](**fields)
