"""The `data` settings."""

from collections.abc import Iterable
from dataclasses import dataclass

from slfn.core.checks import AUTO, check_choice, check_count, check_number
from slfn.core.setting_fields import setting
from slfn.errors import SlfnError

CLASSIFICATION, REGRESSION = "classification", "regression"
PAPER_REGRESSION_SETS = ("abalone", "airplane", "boston", "census", "elevators")
NAMES = ("digits", "diabetes", "mnist", "magic", *PAPER_REGRESSION_SETS, "file")

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
FORMATS = {
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".parq", ".pq"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "arff": (".arff",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "npy": (".npy",),
    "npz": (".npz",),
}


Columns = str | int | list[str | int] | None  # by name, or by position


def as_list(value: object) -> list:
    """Return as a list the value of a setting that takes none, one or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@dataclass
class ReadingOptions:
    """The settings that say how to read an ambiguous file, in training and in prediction."""

    format: str = setting(AUTO, f"{', '.join(FORMATS)}; auto goes by the extension")
    encoding: str = setting("utf-8", "of a text file, such as cp1252 or utf-16")
    separator: str = setting(AUTO, f"{', '.join(SEPARATORS)} or one character")
    decimal: str = setting(AUTO, "point or comma")
    header: bool | str = setting(AUTO, "whether the first row names the columns")
    skip_rows: int | str = setting(AUTO, "lines above the table")
    date_order: str = setting(AUTO, "dmy, mdy or ymd")
    sheet: str | int | None = setting(None, "of a workbook: a name, or a position from 0")
    missing: str | float | list[str | float] | None = setting(
        None, "more words or numbers that mean a missing value"
    )

    def __post_init__(self) -> None:
        if len(str(self.separator)) != 1 or self.separator in '"\r\n':
            check_choice("data.separator", self.separator, (AUTO, *SEPARATORS))
        check_choice("data.decimal", self.decimal, (AUTO, "point", "comma"))
        check_choice("data.header", self.header, (AUTO, True, False))
        check_count("data.skip_rows", self.skip_rows, low=0, also=(AUTO,))
        check_choice("data.date_order", self.date_order, (AUTO, "dmy", "mdy", "ymd"))
        check_choice("data.format", self.format, (AUTO, *FORMATS))
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError) as error:
            raise SlfnError(
                f"data.encoding={self.encoding} is not an encoding. Give one such as utf-8, cp1252 or utf-16."
            ) from error

    def given(self, option: str) -> str | None:
        """Return an option's value, or None if it is `auto`."""
        return None if (value := getattr(self, option)) == AUTO else value

    @property
    def skipped(self) -> int:
        return 0 if self.skip_rows == AUTO else int(self.skip_rows)

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(map(str, as_list(self.missing)))


@dataclass
class DataConfig(ReadingOptions):
    """The data to train on. The settings for columns take a name, a position or a list."""

    name: str = setting("digits", ", ".join(NAMES))
    path: str | None = setting(None, "with data=file: the table to train on")
    test_path: str | None = setting(None, "a table to test on, in place of held-out rows")
    target: Columns = setting(None, "a column's name, or position from 0, or [A,B]; null for the last")
    task: str = setting(AUTO, "auto, classification or regression")
    categorical: Columns = setting(None, "columns to read as categories, every spelling as it is")
    text: Columns = setting(None, "columns to read as free text, where that is not found by itself")
    ignore: Columns = setting(None, "columns to leave out")
    keep: Columns = setting(
        None, "columns to use as numbers, though they look like identifiers or are typed as text"
    )
    weight: str | int | None = setting(None, "a column of row weights, which is no input")
    stream: bool | str = setting(AUTO, "read the file block by block: auto, true or false")
    validation: float | str = setting(AUTO, "the share of rows to validate on; 0 for none")
    paper_scaling: bool = setting(False, "scale a named regression set as Chen, Pung and Long do")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("data", self.name, NAMES)
        check_choice("data.task", self.task, (AUTO, CLASSIFICATION, REGRESSION))
        check_choice("data.stream", self.stream, (AUTO, True, False))
        check_number("data.validation", self.validation, below=0.75, also=(AUTO,))
        check_choice("data.paper_scaling", self.paper_scaling, (True, False))
        if self.name == "file" and not self.path:
            raise SlfnError("data=file needs a file: add data.path=FILE.")
        if self.paper_scaling and self.name not in (*PAPER_REGRESSION_SETS, "diabetes"):
            raise SlfnError(
                f"data.paper_scaling is for the named regression sets, not data={self.name}: set it to false."
            )
        if self.name != "file":
            self._refuse_file_keys()

    def _refuse_file_keys(self) -> None:
        for name, value in vars(self).items():
            if name not in ("name", "validation", "paper_scaling") and value != getattr(DataConfig, name):
                raise SlfnError(f"data.{name} is for your own file: add data=file, or remove data.{name}.")
