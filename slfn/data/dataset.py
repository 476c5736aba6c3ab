"""What loading gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from slfn.core.rows.blocks import Source

TEST_SHARE = 0.2
AUTO_VALIDATION = 0.1


@dataclass(frozen=True)
class Labelled:
    """A data set's chunks before they are split, and lines that tell the user how they were read."""

    rows: Source
    test: Source | None  # a test file's
    task: str
    target_names: list[str] | None
    image_shape: tuple[int, int] | None
    notes: list[str]


@dataclass(frozen=True)
class Dataset:
    """Three disjoint sources of chunks, and lines that tell the user how they were made."""

    train: Source
    val: Source | None
    test: Source
    all: Source  # what `refit` trains on: every row, but for those of a test file
    task: str
    target_names: list[str] | None
    image_shape: tuple[int, int] | None
    notes: list[str]
    train_rows: int
    val_rows: int
    test_rows: int
    unscored_rows: int = 0  # of a test file, which the training file holds too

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
        notes = [*data.notes, "Rows: {:,} training, {:,} validation, {:,} test".format(*sizes)]
        about = data.task, data.target_names, data.image_shape, notes
        return cls(train, val, test, data.rows, *about, sizes[0], sizes[1], sizes[2], unscored)
