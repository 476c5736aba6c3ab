"""The `data` keys."""

from dataclasses import dataclass
from typing import Any

from slfn.core.checks import AUTO, check_choice, check_count, check_number
from slfn.errors import SlfnError

CLASSIFICATION, REGRESSION = "classification", "regression"
PAPER_REGRESSION_SETS = ("abalone", "airplane", "boston", "census", "elevators")
NAMES = ("digits", "diabetes", "mnist", "magic", *PAPER_REGRESSION_SETS, "file")

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}


def as_list(value: Any) -> list[Any]:
    """The values of a key that takes none, one or a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)


@dataclass
class ReadingOptions:
    """The keys that settle an ambiguous file, in training and in prediction."""

    separator: str = AUTO  # a name in SEPARATORS, or one character
    decimal: str = AUTO  # point or comma
    header: bool | str = AUTO
    skip_rows: int | str = AUTO  # lines above the table
    date_order: str = AUTO  # dmy or mdy
    sheet: Any = None  # of a workbook: a name, or a position from 0
    missing: Any = None  # more words that mean a gap

    def __post_init__(self) -> None:
        if len(str(self.separator)) != 1 or self.separator in '"\r\n':
            check_choice("data.separator", self.separator, (AUTO, *SEPARATORS))
        check_choice("data.decimal", self.decimal, (AUTO, "point", "comma"))
        check_choice("data.header", self.header, (AUTO, True, False))
        check_count("data.skip_rows", self.skip_rows, low=0, also=(AUTO,))
        check_choice("data.date_order", self.date_order, (AUTO, "dmy", "mdy"))

    @property
    def skipped(self) -> int:
        return 0 if self.skip_rows == AUTO else int(self.skip_rows)

    @property
    def missing_words(self) -> tuple[str, ...]:
        return tuple(map(str, as_list(self.missing)))


@dataclass
class DataConfig(ReadingOptions):
    """Which rows to train on. `target`, `categorical` and `ignore` take a name, a position or a list."""

    name: str = "digits"
    path: str | None = None
    test_path: str | None = None
    target: Any = None  # None: the last column
    task: str = AUTO
    categorical: Any = None
    ignore: Any = None
    stream: bool | str = AUTO
    validation: Any = AUTO  # a share of the rows; 0 for none
    paper_scaling: bool = False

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
        for key, value in vars(self).items():
            if key not in ("name", "validation", "paper_scaling") and value != getattr(DataConfig, key):
                raise SlfnError(f"data.{key} is for your own file: add data=file, or remove data.{key}.")
