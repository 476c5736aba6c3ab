"""Read a suite: a CSV file with a row of settings for each data set, or for each of its given splits."""

import csv
import io
import os
from collections import defaultdict
from pathlib import Path

from slfn.errors import SlfnError
from slfn.experiment.config import keys, words
from slfn.experiment.config.command import check_setting

_EXAMPLE = "Its first row names the columns, as in name,data.path,data.target."

Row = tuple[str, keys.Flat]  # the data set's name, and its settings


def read(path: str) -> list[Row]:
    """Return the rows of a suite, with those that share a name side by side and numbered by `split.fold`."""
    file = Path(path).expanduser()
    header, *records = _records(file)
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise SlfnError(f"The suite {path} has two columns called {repeated[0]}. Remove one.")
    if not records:
        raise SlfnError(f"The suite {path} lists no data set. Add a row for each.")
    rows_by_name = defaultdict[str, list[keys.Flat]](list)
    for record in records:
        cells = {key: text for key, text in zip(header, record, strict=False) if text}
        name = cells.pop("name", "")
        if not name:
            raise SlfnError(f"The suite {path} has a row with no name ({','.join(record)}). Give it one.")
        try:
            if "" in cells or any(record[len(header) :]):
                raise SlfnError('It has a cell under no heading. Put quotes around a list: "[a,b]".')
            rows_by_name[name].append(_settings(name, cells, file.parent))
        except SlfnError as error:
            raise refusal(path, name, error) from error
    return [(name, row) for name, rows in rows_by_name.items() for row in _as_splits(path, name, rows)]


def refusal(path: str, name: str, error: SlfnError) -> SlfnError:
    return SlfnError(f"The row {name} of the suite {path} cannot run. {error}")


def is_one_of_several_splits(settings: keys.Flat) -> bool:
    """Say whether these settings name one of a data set's several pairs of training and test files."""
    return settings.get("data.test_path") is not None and settings.get("split.fold") is not None


def _as_splits(path: str, name: str, rows: list[keys.Flat]) -> list[keys.Flat]:
    """Number the rows of one name, each of which must give its own training and test files."""
    if len(rows) == 1:
        return rows
    pairs = {(row.get("data.path"), row.get("data.test_path")) for row in rows}
    if len(pairs) < len(rows) or not all(map(all, pairs)):
        raise SlfnError(
            f"The suite {path} has {len(rows)} rows named {name}. Give each row a name of its own or, if "
            "they are splits of one data set, its own data.path and data.test_path."
        )
    return [row | {"split.fold": fold} for fold, row in enumerate(rows)]


def _records(path: Path) -> list[list[str]]:
    """Return the rows from the header on, as text. The separator is the one that finds the column `name`."""
    try:
        text = path.read_text("utf-8-sig")
        for separator in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=separator)
            rows = [[cell.strip() for cell in row] for row in reader]
            for index, row in enumerate(rows):
                if "name" in map(str.lower, row):
                    return [list(map(_key, row)), *filter(any, rows[index + 1 :])]
    except OSError as error:
        raise SlfnError(f"Cannot read the suite {path}: {error.strerror}. Check suite=FILE.") from error
    except (UnicodeError, csv.Error) as error:
        raise SlfnError(f"The suite {path} is not CSV text in UTF-8. Save it as that.") from error
    raise SlfnError(f"The suite {path} has no column called name. {_EXAMPLE}")


def _key(heading: str) -> str:
    """Return the setting that a heading names. Only a plugin's option may have capitals."""
    return heading if keys.is_option(heading) or heading.startswith("per_algo.") else heading.lower()


def _settings(name: str, cells: dict[str, str], folder: Path) -> keys.Flat:
    """Read a row's cells as settings. A row with no path is the named set in `data`, or else in `name`."""
    settings = {"data": "file" if "data.path" in cells else name.lower()}
    for key, text in cells.items():
        if key == "experiment" or key in keys.of_section(keys.Control):
            raise SlfnError(f"{key} holds for the whole command. Move it to the command line.")
        settings |= keys.flatten({key: _value(key, text, folder)})
    for key, value in settings.items():
        check_setting(key, value)
    return settings


def _value(key: str, text: str, folder: Path) -> object:
    if key in keys.PATHS:
        return str(folder / os.path.expanduser(text))
    axis = words.read(key, text, sweeping=False)
    if axis.swept:
        raise SlfnError(f"{key}={text} is a sweep, and a cell holds one value. Give each a row of its own.")
    return axis.values[0]
