"""The `split` settings."""

from dataclasses import dataclass

from slfn.core.checks import AUTO, check_count
from slfn.core.setting_fields import setting
from slfn.errors import SlfnError

MAX_FOLDS = 1000


@dataclass
class SplitConfig:
    """How rows are held out for testing and validation."""

    folds: int | None = setting(None, "cross-validate in this many jobs; null tests a fifth of the rows")
    fold: int | None = setting(
        None, "which fold, or column of split.given, to test on, from 0; null for each"
    )
    given: str | None = setting(None, "a CSV file with a 0/1 column for each split, where 1 marks a test row")
    group: str | int | None = setting(
        None, "a column, such as a patient: rows that share a value stay on one side"
    )
    time: str | int | None = setting(
        AUTO, "a column by which the latest rows are held out; auto: a date that orders them; null: at random"
    )

    def __post_init__(self) -> None:
        check_count("split.folds", self.folds, low=2, high=MAX_FOLDS, also=(None,))
        check_count("split.fold", self.fold, low=0, high=(self.folds or MAX_FOLDS) - 1, also=(None,))
        if self.given is not None and self.folds is not None:
            raise SlfnError("split.given and split.folds each choose the test rows: remove one of them.")

    @property
    def time_column(self) -> str | int | None:
        """The column that `time` names, if it names one."""
        return None if self.time == AUTO else self.time
