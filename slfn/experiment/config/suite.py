"""A suite: a CSV file with a row of keys for each data set."""

import csv
import io
import os
from pathlib import Path

from slfn.errors import SlfnError
from slfn.experiment.config import keys, words
from slfn.experiment.config.command import check_setting

_EXAMPLE = "Its first row names the columns, as in name,data.path,data.target."


def _key(heading: str) -> str:
    """A plugin's option may have capitals; no other key does."""
    return heading if keys.is_option(heading) or heading.startswith("per_algo.") else heading.lower()


def _records(path: Path) -> list[list[str]]:
    """The rows from the header on, as text. Whichever separator finds the column `name` is the file's."""
    try:
        text = path.read_text("utf-8-sig")
        for separator in ",;\t":
            rows = [
                [cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator)
            ]
            for at, row in enumerate(rows):
                if "name" in map(str.lower, row):
                    return [list(map(_key, row)), *filter(any, rows[at + 1 :])]
    except OSError as error:
        raise SlfnError(f"Cannot read the suite {path}: {error.strerror}. Check suite=FILE.") from error
    except (UnicodeError, csv.Error) as error:
        raise SlfnError(f"The suite {path} is not CSV text in UTF-8. Save it as that.") from error
    raise SlfnError(f"The suite {path} has no column called name. {_EXAMPLE}")


def _value(key: str, text: str, folder: Path) -> object:
    if key in keys.PATHS:
        return str(folder / os.path.expanduser(text))
    axis = words.read(key, text, sweeping=False)
    if axis.swept:
        raise SlfnError(f"{key}={text} is a sweep, and a cell holds one value. Give each a row of its own.")
    return axis.values[0]


def _row(name: str, cells: dict[str, str], folder: Path) -> keys.Flat:
    """A row with no path is the named set that `data`, or else its own name, says."""
    flat = {"data": "file" if "data.path" in cells else name.lower()}
    for key, text in cells.items():
        if key == "experiment" or key in keys.of_section(keys.Control):
            raise SlfnError(f"{key} holds for the whole command. Move it to the command line.")
        flat |= keys.flatten({key: _value(key, text, folder)})
    for key, value in flat.items():
        check_setting(key, value)
    return flat


def refusal(path: str, name: str, error: SlfnError) -> SlfnError:
    return SlfnError(f"The row {name} of the suite {path} cannot run. {error}")


def read(path: str) -> dict[str, keys.Flat]:
    """Each row's keys, by its name."""
    file = Path(path).expanduser()
    header, *records = _records(file)
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise SlfnError(f"The suite {path} has two columns called {repeated[0]}. Remove one.")
    if not records:
        raise SlfnError(f"The suite {path} lists no data set. Add a row for each.")
    rows: dict[str, keys.Flat] = {}
    for record in records:
        cells = {key: text for key, text in zip(header, record, strict=False) if text}
        name = cells.pop("name", "")
        if not name or name in rows:
            problem = f"two rows named {name}" if name else f"a row with no name ({','.join(record)})"
            raise SlfnError(f"The suite {path} has {problem}. Give each row a name of its own.")
        try:
            if "" in cells or any(record[len(header) :]):
                raise SlfnError('It has a cell under no heading. Put quotes around a list: "[a,b]".')
            rows[name] = _row(name, cells, file.parent)
        except SlfnError as error:
            raise refusal(path, name, error) from error
    return rows
