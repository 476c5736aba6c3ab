"""The rows that a fit is given, and how it holds out validation rows if none came with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from slfn.core.rows.blocks import Source
from slfn.data.splits import count_rows, hold_out

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

FEWEST_TO_HOLD_OUT = 40


@dataclass(frozen=True)
class TrainingData:
    """Sources of chunks. Without `val`, rows are held out of `train` if the fit needs them."""

    train: Source
    val: Source | None
    task: str
    target_names: list[str] | None = None
    image_shape: tuple[int, int] | None = None
    later_labels: list[np.ndarray] | None = None  # set, if only to [], when more rows will follow
    members_stop_on_val: bool = False  # and not on folds of `train`; in time order they always do
    encoder: "TableEncoder | None" = None  # once it is fitted; `train` then has any out-of-fold scores
    is_screened: bool | None = None  # whether the encoder screens the columns, once that is decided

    @cached_property
    def is_in_time_order(self) -> bool:
        return bool(self.train.first(lambda chunk: chunk.times is not None))

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    @property
    def sources(self) -> tuple[Source, ...]:
        """All the rows, the validation rows first."""
        return (self.val, self.train) if self.val else (self.train,)

    def with_validation(self, seed: int, plenty: int = 1000) -> Self:
        """Hold out validation rows, unless there are some already or the rows are too few."""
        if self.val is not None:
            return self
        train, val = validation_split(self.train, count_rows(self.train), seed, self.classify, plenty)
        return replace(self, train=train, val=val)


def validation_split(
    rows: Source, count: int, seed: int, classify: bool, plenty: int = 1000
) -> tuple[Source, Source | None]:
    """Hold out a fifth of `count` rows, or a tenth of `plenty` and more that have no time order."""
    if count < FEWEST_TO_HOLD_OUT:
        return rows, None
    # A short stretch of time says little about the future.
    needs_more = count < plenty or rows.first(lambda chunk: chunk.times is not None)
    return hold_out(rows, 0.2 if needs_more else 0.1, seed, classify)
