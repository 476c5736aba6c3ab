"""From the words that a user types to overrides that Hydra parses."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from slfn import registry
from slfn.data.config import NAMES
from slfn.errors import SlfnError
from slfn.experiment.config import keys

_PATHS = ("data.path", "data.test_path")
_TEXTS = ("tracking.uri", "tracking.experiment", "scheduler", "hydra.run.dir", "hydra.sweep.dir")
_NAMES = ("data.target", "data.categorical", "data.ignore", "data.missing", "data.sheet")
_SUBCOMMANDS = ["plugins", "ui", "report", "predict", "export"]
_ALREADY_HYDRA = re.compile(r"null|'.*'|\".*\"|choice\(.*\)")


def parse(word: str) -> Override:
    try:
        return OverridesParser.create().parse_override(word)
    except HydraException as error:
        key, _, value = word.partition("=")
        raise SlfnError(
            f"Cannot read {word}. Write KEY=VALUE, and give a value with unusual characters inner quotes: "
            f"\"{key}='{value}'\"."
        ) from error


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _path(text: str, sweeping: bool) -> str:
    """In a sweep, commas separate files, unless the whole is the name of one."""
    several = sweeping and not os.path.exists(os.path.expanduser(text))
    return ",".join(_quoted(os.path.expanduser(part)) for part in (text.split(",") if several else [text]))


def _column(text: str) -> str:
    return text if re.fullmatch(r"-?[0-9]+|'.*'|\".*\"", text) else _quoted(text.replace("${", r"\${"))


def _columns(text: str) -> str:
    """One column, commas and all, or several as [a,b]."""
    if listed := re.fullmatch(r"\[(.*,.*|[^\[\]]*)\]", text):
        return f"[{','.join(_column(item.strip()) for item in listed[1].split(','))}]"
    return _column(text)


def spell(word: str, sweeping: bool) -> str:
    """Quote the values that are free text, so that users need only their shell's quotes."""
    key, equals, value = word.partition("=")
    if not equals and not word.startswith("~"):
        hint = registry.suggestion(word, _SUBCOMMANDS)
        raise SlfnError(f"{word} is neither KEY=VALUE nor a subcommand.{hint} See `slfn --help`.")
    if key == "+experiment":  # the habit from other Hydra programs
        key = "experiment"
    if key.startswith("per_algo."):  # no such key exists until it is added
        key = f"++{key}"
    if not equals or _ALREADY_HYDRA.fullmatch(value):
        return f"{key}{equals}{value}"
    if key in _PATHS:
        value = _path(value, sweeping)
    elif key in _NAMES:
        value = _columns(value)
    elif key in _TEXTS or (key == "data.separator" and len(value) == 1):
        value = _quoted(value)
    return f"{key}={value}"


def choices(override: Override) -> list[str]:
    """The values that an override sweeps over; the ends of an interval; or its only value."""
    if override.is_interval_sweep():
        return [str(override._value.start), str(override._value.end)]  # type: ignore[union-attr]
    if override.is_sweep_override():
        return [str(value) for value in override.sweep_string_iterator()]
    return [override.get_value_element_as_str()]


def is_option(override: Override) -> bool:
    """Whether it sets something inside a group, such as algo.step or data.path."""
    group, dot, _ = override.key_or_group.partition(".")
    return bool(dot) and group in (*registry.GROUPS, "data")


def _check_name(group: str, name: str, folders: tuple[Path, ...]) -> None:
    if group in registry.GROUPS:
        if name not in keys.names(group):
            registry.find(group, name)
        return
    known = list(NAMES) if group == "data" else keys.presets(folders)
    if name not in known and (group, name) != ("experiment", "null"):
        own = " For your own file, write data=file data.path=FILE." if group == "data" else ""
        raise SlfnError(
            f"There is no {group} named {name}.{registry.suggestion(name, known)} "
            f"Choose from {', '.join(known)}.{own}"
        )


def check(override: Override, sweeping: bool, folders: tuple[Path, ...]) -> None:
    """Refuse a key or a name that does not exist, with a better message than Hydra's."""
    key = override.key_or_group
    if override.is_hydra_override():
        return
    if override.is_delete():
        raise SlfnError(f"{override.input_line} would delete a key. Give it a value instead.")
    if override.is_sweep_override() and not sweeping:
        raise SlfnError(f"{override.input_line} is a sweep: add -m.")
    if key.startswith("per_algo."):
        _check_name("algo", key.split(".")[1], folders)
    elif key != "per_algo":
        keys.check_key(key)
    if not choices(override):
        raise SlfnError(f"{override.input_line} holds no value. Give at least one.")
    if key.startswith("tracking.") and override.is_sweep_override():
        raise SlfnError(f"A sweep logs to one place: give {key} one value.")
    if key in (*registry.GROUPS, "data", "experiment"):
        for name in choices(override):
            _check_name(key, name.strip("'\""), folders)
