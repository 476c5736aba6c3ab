"""What loading gives."""

from dataclasses import dataclass

from slfn.core.rows.blocks import Source

TEST_SHARE = 0.2
AUTO_VALIDATION = 0.1


@dataclass(frozen=True)
class Dataset:
    """Three disjoint sources of chunks, and lines that tell the user how they were made."""

    train: Source
    val: Source | None
    test: Source
    task: str
    target_names: list[str] | None
    image_shape: tuple[int, int] | None
    notes: list[str]


def describe_split(train: int, val: int, test: int) -> str:
    return f"Rows: {train:,} training, {val:,} validation, {test:,} test"
