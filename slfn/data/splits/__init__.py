"""Choose test rows, validation rows and the folds within a fit. docs/splits.md has the rules."""

from slfn.data.splits.config import SplitConfig
from slfn.data.splits.copies import with_copies_grouped, without_copies_of
from slfn.data.splits.outline import count_rows, weighted
from slfn.data.splits.splitter import Subset, hold_out, inner_folds, member_folds

__all__ = [
    "SplitConfig",
    "Subset",
    "count_rows",
    "hold_out",
    "inner_folds",
    "member_folds",
    "weighted",
    "with_copies_grouped",
    "without_copies_of",
]
