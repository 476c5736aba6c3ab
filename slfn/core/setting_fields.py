"""Settings as dataclass fields that carry their help text."""

from dataclasses import Field, field
from typing import TypeVar

T = TypeVar("T")


def setting(default: T, meaning: str) -> T:
    """Declare a setting: a dataclass field with a default, and the text that `slfn --help` shows for it."""
    return field(default=default, metadata={"help": meaning})


def help_text(option: Field[object]) -> str:
    """Return the help text of a field that `setting` declared."""
    return option.metadata.get("help", "")
