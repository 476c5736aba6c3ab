"""A key of the command line is a field of a dataclass, and its help text stands beside it."""

from dataclasses import Field, field
from typing import TypeVar

T = TypeVar("T")


def key(default: T, meaning: str) -> T:
    """A field that `slfn --help` explains."""
    return field(default=default, metadata={"help": meaning})


def meaning_of(option: Field[object]) -> str:
    return option.metadata.get("help", "")
