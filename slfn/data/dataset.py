"""A loaded data set, before and after it is split."""

from collections.abc import Sequence
from dataclasses import dataclass

from slfn.core.rows.blocks import Source
from slfn.data.config import DataConfig
from slfn.data.splits import SplitConfig

TEST_SHARE = 0.2
AUTO_VALIDATION = 0.1


@dataclass
class DataSettings:
    """The `data` and `split` settings, in a form that a cache can hash."""

    config: DataConfig
    split: SplitConfig

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True, eq=False)
class Labelled:
    """A data set's chunks before they are split, and lines that tell the user how they were read."""

    rows: Source
    test: Source | None  # the rows of a test file
    task: str
    target_names: list[str] | None
    image_shape: tuple[int, int] | None
    notes: list[str]
    records: int  # the number of rows in the file, with those that were left out for a missing target
    time_column: str | None = None  # the column that gave the chunks their times


@dataclass(frozen=True)
class Dataset:
    """Training, validation and test rows as sources of chunks, and lines that say how they were chosen."""

    train: Source
    val: Source | None
    test: Source
    all: Source  # what `refit` trains on: every row, except those of a test file
    task: str
    target_names: list[str] | None
    image_shape: tuple[int, int] | None
    notes: list[str]
    train_rows: int
    val_rows: int
    test_rows: int
    unscored_rows: int = 0  # rows of a test file that the training file holds too
    time_column: str | None = None  # the column by which the latest rows were held out

    @classmethod
    def of(
        cls,
        data: Labelled,
        train: Source,
        val: Source | None,
        test: Source,
        sizes: Sequence[int],
        unscored: int = 0,
    ) -> "Dataset":
        train_rows, val_rows, test_rows = sizes
        note = f"Rows: {train_rows:,} training, {val_rows:,} validation, {test_rows:,} test"
        return cls(
            train=train,
            val=val,
            test=test,
            all=data.rows,
            task=data.task,
            target_names=data.target_names,
            image_shape=data.image_shape,
            notes=[*data.notes, note],
            train_rows=train_rows,
            val_rows=val_rows,
            test_rows=test_rows,
            unscored_rows=unscored,
            time_column=data.time_column,
        )
