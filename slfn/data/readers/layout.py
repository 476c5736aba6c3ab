"""Find the table in rows of text: its width, its header and its first row of data."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from slfn.core.checks import AUTO
from slfn.data.columns.names import loose_name, positional_names
from slfn.data.config import ReadingOptions
from slfn.data.readers.data_file import Expected, check_width
from slfn.data.readers.sample import Row, Sample, common_width, count_comments
from slfn.errors import SlfnError

MAX_TITLE_ROWS = 50
_YEARS = 1800, 2200
_MIN_ROWS_TO_COMPARE = 5
_RARE_SHARE = 0.01
_LONG_SERIES = 6  # so many numbers are seldom in order by chance


@dataclass(frozen=True)
class Layout:
    """Where a table lies in its file. Rows are numbered as the user sees them."""

    names: list[str]
    header_row: int | None
    first_row: int  # rows before this are not data


def find_layout(path: Path, rows: list[Row], options: ReadingOptions, expected: Expected) -> Layout:
    """Find the layout of a table from the first of its rows that are not empty."""
    check_width(path, common_width([row for _, row in rows]))
    finds_titles = options.skip_rows == AUTO
    sample = Sample(rows, count_comments(rows) if finds_titles else 0, options.missing_words)
    header = None if options.header is False else _find_header(path, sample, options, expected)
    if header is None:
        titles = _count_titles(sample) if finds_titles else 0
        first_row = rows[titles - 1][0] + 1 if titles else 0
        return Layout(positional_names(sample.width), None, first_row)
    if expected.inputs:
        _refuse_units_row(path, sample, header + 1)
    names = sample.cells_of(header)
    if not sample.fits[header]:  # it has no cell above the row names
        names = ["", *names[:-1]]
    names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    header_row = rows[header][0]
    return Layout(names, header_row, header_row + 1)


def _refuse_units_row(path: Path, sample: Sample, index: int) -> None:
    """Refuse a row of dashes below the header. As a record, it would shift every prediction by a row."""
    if index < len(sample.rows) and sample.typed.any() and sample.matching("^[-–—=]*$")[index].all():
        raise SlfnError(
            f"{path}, row {sample.rows[index][0]} has only dashes, as a rule or a row of units does. "
            "Delete it or, if it is a record of missing values, leave its cells empty."
        )


def _count_titles(sample: Sample) -> int:
    """Count the comments and lone words above a table that has no header."""

    def is_title(index: int) -> bool:
        has_values = sample.values[index].any()
        if index < sample.comments:
            # A row of data may start with a mark too, as in "#12,3.5".
            is_spaced = sample.cells_of(index)[0].lstrip("#%/").startswith(" ")
            return is_spaced or not (sample.fits[index] and has_values)
        return sample.width > 1 and sample.filled[index].sum() == 1 and not has_values

    most = min(len(sample.rows) - 1, sample.comments + MAX_TITLE_ROWS)
    return len(list(takewhile(is_title, range(most))))


def _find_header(path: Path, sample: Sample, options: ReadingOptions, expected: Expected) -> int | None:
    """Return the header's index in the sample, or None if the table has no header."""
    candidates = _full_rows(sample, options)
    if (header := _row_with_names(sample, candidates, expected)) is not None:
        return header
    candidates = [index for index in candidates if index >= sample.comments]
    if not candidates:
        return None
    # Of the rows of words above the data, the header is the one with the most names.
    if wordy := list(takewhile(sample.is_wordy, candidates)):
        return max(wordy, key=lambda index: len(set(sample.cells_of(index)) - {""}))
    first = candidates[0]
    if not (sample.typed.any() or sample.values[first].any() or _recurs(sample, first)):
        return first
    if _counts_from_zero(sample, first):
        return first
    signs = _count_signs_of_labels(sample, first)
    if expected.inputs:  # these are not the names that training had, so the signs count for less
        signs = int(signs > 1)
    signs += sample.words[first, sample.typed].any()
    if signs > 1:
        return first
    if first and _names_columns(path, sample, first - 1, expected):
        return first - 1
    if options.header is True:
        return first
    if signs:
        raise SlfnError(
            f"{path}, row {sample.rows[first][0]} has numbers, but is unlike the rows below it. "
            "Set data.header to true if it names the columns, and to false if it is data."
        )
    return None


def _full_rows(sample: Sample, options: ReadingOptions) -> list[int]:
    """List the rows near the top that are wide and full enough to be a header or data."""
    if options.skip_rows != AUTO:
        # The second row is the first of full width if the header has no cell for row names.
        return np.flatnonzero(sample.fits[: 2 if _lacks_one_cell(sample, 0) else 1])[:1].tolist()
    filled = sample.filled.sum(axis=1)
    full = sample.fits & (2 * filled > np.median(filled[sample.fits]))
    return np.flatnonzero(full[: sample.comments + MAX_TITLE_ROWS]).tolist()


def _expected_names(sample: Sample, expected: Expected) -> set[str]:
    """Return the expected column names, without those that may be positions."""
    positions = set(positional_names(max(sample.width, len(expected.names))))
    return {loose_name(name) for name in expected.names if name not in positions and name != "-1"}


def _row_with_names(sample: Sample, candidates: list[int], expected: Expected) -> int | None:
    """Find the row that holds most of the expected column names."""
    names = _expected_names(sample, expected)
    if not names or not candidates:
        return None
    hits = [len(names & set(map(loose_name, sample.cells_of(index)))) for index in candidates]
    if 2 * max(hits) <= min(len(names), sample.width):
        return None
    best = [index for index, count in zip(candidates, hits, strict=True) if count == max(hits)]
    return next((index for index in best if index >= sample.comments), best[-1])


def _lacks_one_cell(sample: Sample, index: int) -> bool:
    return len(sample.rows[index][1]) == sample.width - 1 == sample.filled[index].sum()


def _names_columns(path: Path, sample: Sample, index: int, expected: Expected) -> bool:
    """Say whether the row just above the data is a header in disguise.

    NumPy writes its header as a comment, and R writes none for the first column, which holds the row names.
    """
    if index < sample.comments:
        is_full = sample.fits[index] and sample.filled[index].all()
        return bool(is_full and (sample.is_wordy(index) or not sample.typed.any()))
    if not _lacks_one_cell(sample, index):
        return False
    if sample.width == 2 and loose_name(sample.cells_of(index)[0]) not in _expected_names(sample, expected):
        return False  # a lone word is a title
    below = range(index + 1, len(sample.rows))
    row_names = [sample.rows[row][1][0] for row in below]
    has_fractions = (np.nan_to_num(sample.numbers()[below, 0]) % 1).mean() > 0.5
    if len(set(row_names)) < len(row_names) or has_fractions:
        raise SlfnError(
            f"{path}, row {sample.rows[index][0]} has {sample.width - 1} cells, and the rows below it have "
            f"{sample.width}. If it is the header, name every column; if it is a title, set data.skip_rows."
        )
    return True


def _count_signs_of_labels(sample: Sample, index: int) -> int:
    """Count the signs that a row's numbers are labels, such as years or wavelengths, and not data.

    Labels are in order. A sign is a further trait that the row has and the rows below it almost never have.
    """
    numbers = sample.numbers()[index:][sample.fits[index:]]
    numbers = numbers[:, np.isfinite(numbers[0])]
    numbers[np.isinf(numbers)] = np.nan
    rows, columns = numbers.shape
    if rows <= _MIN_ROWS_TO_COMPARE or not columns:
        return 0
    steps = np.diff(numbers)
    in_order = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    whole = (numbers % 1 == 0).all(axis=1)
    years = whole & ((numbers >= _YEARS[0]) & (numbers <= _YEARS[1])).all(axis=1)
    evenly_spaced = np.isclose(steps, steps[:, :1]).all(axis=1)
    traits = [
        years,
        whole & (columns > 1),
        evenly_spaced & (columns > 2),
        in_order & (columns >= _LONG_SERIES),
    ]
    signs = sum(trait[0] and (trait & in_order)[1:].mean() <= _RARE_SHARE for trait in traits)
    low, high = np.fmin.reduce(numbers[1:]), np.fmax.reduce(numbers[1:])
    distance = np.maximum(low - numbers[0], numbers[0] - high)
    is_far_out = ((distance > high - low) & (high > low)).all()
    return int(signs + is_far_out) if in_order[0] else 0


def _counts_from_zero(sample: Sample, index: int) -> bool:
    """Say whether a row is the header that pandas writes for unnamed columns: 0, 1, 2 and perhaps a name."""
    if sample.width <= 2 or sample.cells_of(index)[:-1] != positional_names(sample.width - 1):
        return False
    fractions_below = sample.matching(r"\d[.,]\d")[index + 1 :, :-1].any()
    return sample.width >= _LONG_SERIES or bool(fractions_below)


def _recurs(sample: Sample, index: int) -> bool:
    """Say whether a row shares a cell with a row below it, as a header does not."""
    codes = sample.text.dictionary_encode().indices.to_numpy().reshape(-1, sample.width)
    repeated = (codes[index + 1 :] == codes[index]).any(axis=0)
    return bool((repeated & sample.filled[index]).any())
