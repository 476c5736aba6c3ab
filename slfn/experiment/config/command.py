"""The parsed command line, in which every setting and plugin is known to exist."""

import re
from dataclasses import dataclass
from pathlib import Path

from slfn import registry
from slfn.data.config import NAMES
from slfn.errors import SlfnError
from slfn.experiment.config import keys, plugins, words
from slfn.experiment.config.words import Axis


@dataclass(frozen=True)
class Command:
    """The settings that the user gave, each with its values, and the overrides for Hydra itself."""

    axes: dict[str, Axis]
    hydra_words: list[str]  # the overrides that configure Hydra itself
    multirun: bool
    folders: tuple[Path, ...] = ()  # of the user's own presets
    argv: tuple[str, ...] = ()  # the arguments that repeat the command

    def __post_init__(self) -> None:
        for axis in self.axes.values():
            self.check(axis)

    @classmethod
    def of(
        cls,
        given: list[str],
        multirun: bool = False,
        folders: tuple[Path, ...] = (),
        argv: tuple[str, ...] = (),
    ) -> "Command":
        """Parse KEY=VALUE arguments. Folds, a preset or a suite make a sweep even without -m."""
        deletions = [word for word in given if word.startswith("~") and is_hydras(word)]
        pairs = dict(_split(word) for word in given if word not in deletions)
        has_folds = any(pairs.get(key, "null") != "null" for key in ("split.folds", "split.given"))
        all_folds = has_folds and "split.fold" not in pairs
        several = all_folds or "experiment" in pairs or "suite" in pairs
        multirun = multirun or several or pairs.get("hydra.mode") == "MULTIRUN"
        if multirun and "hydra.run.dir" in pairs:  # which Hydra itself would ignore
            pairs.setdefault("hydra.sweep.dir", pairs["hydra.run.dir"])
        hydra = [f"{key}={words.spell(key, text, False)}" for key, text in pairs.items() if is_hydras(key)]
        axes = {key: words.read(key, text, multirun) for key, text in pairs.items() if not is_hydras(key)}
        return cls(axes, hydra + deletions, multirun, folders, argv)

    def check(self, axis: Axis) -> None:
        """Refuse a setting or a plugin that does not exist, and a sweep that is not allowed."""
        key = axis.key
        if axis.swept and not self.multirun:
            raise SlfnError(f"{axis.word} is a sweep: add -m.")
        if axis.swept and key in keys.of_section(keys.Control):
            raise SlfnError(f"{key} holds for the whole command: give it one value.")
        for value in axis.values:
            for name, inner_value in keys.flatten({key: value}).items():
                check_setting(name, inner_value, self.folders)


def is_hydras(key: str) -> bool:
    """Return whether a setting or an override configures Hydra itself."""
    return bool(re.match(r"[+~]*hydra[./]", key))


def _split(word: str) -> tuple[str, str]:
    """Split a KEY=VALUE argument."""
    key, equals, text = word.partition("=")
    if word.startswith("~"):
        raise SlfnError(f"{word} would delete a setting. Give it a value instead.")
    if not equals:
        raise SlfnError(f"{word} is not KEY=VALUE, and a subcommand comes first. See `slfn --help`.")
    return key if is_hydras(key) else key.lstrip("+"), text  # + is the habit from other Hydra programs


def check_setting(key: str, value: object, folders: tuple[Path, ...] = ()) -> None:
    """Refuse an unknown setting, and an unknown plugin, data set or preset as its value."""
    key = keys.without_per_algo(key)
    keys.check_key(key)
    if isinstance(value, words.Interpolation):
        return
    if key in registry.GROUPS and isinstance(value, str | int | float | list | None):
        plugins.check_name(key, str(value))
    elif key == "data" or (key == "experiment" and value is not None):
        known = list(NAMES) if key == "data" else keys.presets(folders)
        if not isinstance(value, str) or value not in known:
            name = value if isinstance(value, str | int) else f"<{type(value).__name__}>"
            file_hint = " For your own file, write data=file data.path=FILE." if key == "data" else ""
            raise SlfnError(
                f"There is no {key} named {name}.{registry.suggestion(str(name), known)} "
                f"Choose from {', '.join(known)}.{file_hint}"
            )
