"""Find the columns that the user's settings name: targets, categories, groups and so on."""

from dataclasses import dataclass

from slfn.data.columns.names import listed, loose_name, refuse_repeated
from slfn.data.columns.origin import DECLARED_CATEGORY, Reading
from slfn.data.config import DataConfig, as_list
from slfn.data.readers.data_file import DataFile
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError

_ONE_COLUMN = ("split.group", "split.time", "data.weight")


@dataclass(frozen=True)
class Roles:
    """The positions of the columns that have a role. `targets` is empty where the format keeps them apart."""

    target_names: list[str]
    targets: tuple[int, ...] = ()
    categorical: tuple[int, ...] = ()
    text: tuple[int, ...] = ()
    ignored: tuple[int, ...] = ()
    kept: tuple[int, ...] = ()
    group: int | None = None
    time: int | None = None
    weight: int | None = None

    @property
    def as_spelt(self) -> frozenset[int]:
        """The columns whose text must not be turned into numbers as it is read."""
        return frozenset({*self.targets, *self.categorical, *self.text, *as_list(self.group)})

    def readings(self, names: list[str]) -> dict[str, Reading]:
        """Return the readings that the settings declare, by column name."""
        readings = {names[index]: Reading("category") for index in self.text}
        readings |= {names[index]: DECLARED_CATEGORY for index in self.categorical}
        no_inputs = {"split.group": self.group, "data.weight": self.weight, "data.ignore": self.ignored}
        for key, columns in no_inputs.items():
            for index in as_list(columns):
                readings[names[index]] = Reading("ignored", reason=f"{key} names it")
        return readings


def assign_roles(file: DataFile, config: DataConfig, split: SplitConfig) -> Roles:
    """Look up in a file the columns that the settings name, and refuse roles that clash."""
    keys = "categorical", "text", "ignore", "keep", "weight"
    named = {f"data.{key}": getattr(config, key) for key in keys}
    named |= {"split.group": split.group, "split.time": split.time_column}
    for key, value in (named | {"data.missing": config.missing}).items():
        if file.matrix and value is not None:
            raise SlfnError(
                f"{key} needs a table, and {file.path} is a matrix. Remove it, or save it as CSV or Parquet."
            )
    if file.target_names:
        if config.target not in (None, file.target_names[0], file.target_names[0].removesuffix("_0")):
            raise SlfnError(
                f"The target of {file.path} is {listed(file.target_names)}. Leave data.target unset."
            )
        return Roles(file.target_names)
    targets = _target_positions(file, config)
    positions = {key: _positions(file, key, columns) for key, columns in named.items()}
    _check_roles(file, targets, positions)
    single = {key: next(iter(positions[key]), None) for key in _ONE_COLUMN}
    return Roles(
        target_names=[file.names[index] for index in targets],
        targets=targets,
        categorical=positions["data.categorical"],
        text=positions["data.text"],
        ignored=positions["data.ignore"],
        kept=positions["data.keep"],
        group=single["split.group"],
        time=single["split.time"],
        weight=single["data.weight"],
    )


def _target_positions(file: DataFile, config: DataConfig) -> tuple[int, ...]:
    targets = _positions(file, "data.target", as_list(config.target) or [-1]) if len(file.names) > 1 else ()
    if len(targets) in (0, len(file.names)):
        is_delimited = "separated" in file.description
        hint = " or, if the columns were not told apart, set data.separator" if is_delimited else ""
        raise SlfnError(
            f"{file.path} has no column besides the target ({file.description}). Add inputs{hint}."
        )
    return targets


def _check_roles(file: DataFile, targets: tuple[int, ...], positions: dict[str, tuple[int, ...]]) -> None:
    for key in ("data.ignore", "data.text", *_ONE_COLUMN):
        if clashing := [file.names[index] for index in targets if index in positions[key]]:
            raise SlfnError(f"{listed(clashing)} is the target. Take it out of {key}, or set data.target.")
        if key in _ONE_COLUMN and len(positions[key]) > 1:
            names = [file.names[index] for index in positions[key]]
            raise SlfnError(f"{key} takes one column, and not {listed(names)}.")
    # Columns may share a name only if all of them are ignored.
    ignored = positions["data.ignore"]
    used = [name for index, name in enumerate(file.names) if index not in ignored]
    refuse_repeated([*used, *{file.names[index] for index in ignored}], str(file.path))


def _positions(file: DataFile, key: str, columns: object) -> tuple[int, ...]:
    positions = (index for column in as_list(columns) for index in _look_up(file, key, str(column)))
    return tuple(dict.fromkeys(positions))


def _look_up(file: DataFile, key: str, column: str) -> list[int]:
    """Find a column by its name or else its position, so that one called 2024 is not the 2,025th."""
    names = file.names
    similar = {name for name in names if loose_name(name) == loose_name(column)}
    matching = {column} if column in names else similar
    if len(matching) == 1:
        return [index for index, name in enumerate(names) if name in matching]
    if column.removeprefix("-").isdecimal() and -len(names) <= int(column) < len(names):
        return [int(column) % len(names)]
    positions = f"a position from 0 to {len(names) - 1}"
    choices = (
        f"one of {listed(names)}, or {positions}" if file.named else f"{positions}: the file has no header"
    )
    raise SlfnError(f"{file.path} has no column {column!r}. Set {key} to {choices}.")
