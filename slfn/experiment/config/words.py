"""Parsing and writing KEY=VALUE overrides. Free text is taken as typed; the rest follows Hydra's grammar."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from slfn.errors import SlfnError
from slfn.experiment.config import keys

MAX_JOBS = 100_000

_TEXTS = ("suite", "tracking.uri", "tracking.experiment", "scheduler", "hydra.run.dir", "hydra.sweep.dir")
_COLUMNS = (
    "data.target",
    "data.categorical",
    "data.ignore",
    "data.keep",
    "data.weight",
    "split.group",
    "split.time",
    "offset",
    "exposure",
)
_DATA_NAMES = (*_COLUMNS, "data.missing", "data.sheet")
_ALREADY_HYDRA = re.compile(r"null|'.*'|\".*\"|choice\(.*\)", re.DOTALL)


class Interpolation(str):
    """Text whose ${KEY} is to be resolved. Any other text stands as it is."""


def interpolating(value: Any) -> Any:
    """Mark every string that holds ${KEY}, at any depth, as an `Interpolation`."""
    if isinstance(value, list):
        return list(map(interpolating, value))
    if isinstance(value, dict):
        return {key: interpolating(item) for key, item in value.items()}
    return Interpolation(value) if isinstance(value, str) and "${" in value else value


@dataclass(frozen=True)
class Axis:
    """A setting and its values: a single one, those of a sweep, or the ends of an interval."""

    key: str
    values: list[Any]
    word: str  # in Hydra's grammar
    swept: bool = False
    interval: bool = False

    def __post_init__(self) -> None:
        if not self.values:
            raise SlfnError(f"{self.key} holds no value. Give at least one.")


def too_many(what: str, count: float) -> SlfnError:
    """Return the error for a sweep with more than `MAX_JOBS` jobs."""
    return SlfnError(
        f"{what} makes {count:,.0f} jobs, and one command takes {MAX_JOBS:,} at most. "
        "Sweep over fewer values, or search with tune.trials=N."
    )


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _text(value: object) -> str:
    """Spell a value in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        is_bare = re.fullmatch(r"(?!(true|false|null|inf|nan)$)[a-z_/][\w./:-]*", value, re.ASCII | re.I)
        return value if is_bare else _quoted(value)
    return json.dumps(value)


def write(key: str, values: list[Any]) -> str:
    """Return the override from which `read` gets these values."""
    texts = [
        _quoted(item) if isinstance(item, str) and key in _DATA_NAMES else _text(item) for item in values
    ]
    if key in keys.PATHS and any(text.startswith("'") for text in texts):
        texts = list(map(_quoted, values))
    return f"{key}={','.join(texts)}"


def _paths(text: str, sweeping: bool) -> str:
    """Quote paths. In a sweep, commas separate files, unless the whole text is the name of one."""
    several = sweeping and not os.path.exists(os.path.expanduser(text))
    return ",".join(_quoted(os.path.expanduser(part)) for part in (text.split(",") if several else [text]))


def _column(text: str) -> str:
    """Quote a column's name, unless it is a position or has quotes already."""
    return text if re.fullmatch(r"-?[0-9]+|'.*'|\".*\"", text) else _quoted(text)


def _columns(text: str) -> str:
    """Quote one column, whose name may hold commas, or several that are written as [a,b]."""
    if listed := re.fullmatch(r"\[(.*,.*|[^\[\]]*)\]", text):
        return f"[{','.join(_column(item.strip()) for item in listed[1].split(',') if listed[1])}]"
    return _column(text)


def _weights(text: str) -> dict[str, float] | None:
    """Parse {LABEL:WEIGHT,...}, whose labels may hold what Hydra's grammar refuses, such as >50K."""
    pairs = [pair.rpartition(":") for pair in text[1:-1].split(",")]
    try:
        return {label.strip().strip("'\""): float(weight) for label, _, weight in pairs}
    except ValueError:
        return None


def spell(key: str, text: str, sweeping: bool) -> str:
    """Quote a value that is free text, so that users need only their shell's quotes."""
    if _ALREADY_HYDRA.fullmatch(text):
        return text
    if key in keys.PATHS:
        return _paths(text, sweeping)
    if key in _DATA_NAMES:
        return _columns(text)
    return _quoted(text) if key in _TEXTS or (key == "data.separator" and len(text) == 1) else text


def _plain(value: Any) -> Any:
    """Replace Hydra's quoted strings by plain ones, at any depth."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _values(override: Override, word: str) -> list[Any]:
    """List an override's values, and refuse a range that is endless or too long."""
    value: Any = override.value()
    if override.is_interval_sweep():
        return [value.start, value.end]
    if isinstance(value, RangeSweep):
        if not value.step:
            raise SlfnError(f"{word} never ends: give the range a step other than 0.")
        if (count := (value.stop - value.start) / value.step) > MAX_JOBS:  # type: ignore[operator]
            raise too_many(word, count)
    return list(map(_plain, override.sweep_iterator())) if override.is_sweep_override() else [value]


def read(key: str, text: str, sweeping: bool) -> Axis:
    """Parse the text after `KEY=`."""
    if key.endswith(keys.MAPPINGS) and text.startswith("{") and (weights := _weights(text)):
        return Axis(key, [weights], f"{key}={text}")
    plain_key = keys.without_per_algo(key)
    spelt = spell(plain_key, text, sweeping)
    try:
        override = OverridesParser.create().parse_override(f"key={spelt}")
        values = _values(override, f"{key}={text}")
    except HydraException as error:
        raise SlfnError(
            f"Cannot read {key}={text}. Write KEY=VALUE, and give a value with unusual characters inner "
            f"quotes: \"{key}='{text}'\"."
        ) from error
    values = values if plain_key in (*keys.PATHS, *_TEXTS, *_DATA_NAMES) else interpolating(values)
    return Axis(key, values, f"{key}={spelt}", override.is_sweep_override(), override.is_interval_sweep())
