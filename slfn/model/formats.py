"""The formats of a model file, and how each earlier one becomes the next. docs/model-file.md has them."""

from slfn.data.columns import format1
from slfn.model.intervals import upgrade_symmetric_intervals
from slfn.store import Store, require

FORMAT = 3
# In formats 1 and 2: the first array of each optional part, and how the part's other names begin.
_OPTIONAL_PARTS = {
    "code_shapes": ("code_",),
    "fence_low": ("fence_",),
    "held_X": ("held_",),
    "spread_0_columns": ("spread_",),
    "target_log": ("target_low", "target_high"),
}


def upgrade(store: Store, version: int) -> None:
    """Change the contents of a file of this format into those of the current one."""
    for to_next in (_from_format_1, _from_format_2)[version - 1 :]:
        to_next(store)


def _from_format_1(store: Store) -> None:
    store.header["threshold"] = None
    if store.header["encoder"] is not None:
        store.header["encoder"] = format1.upgraded(store.header["encoder"])


def _from_format_2(store: Store) -> None:
    header = store.header
    # This format does not list its arrays, so a part that has lost its first one would pass for absent.
    for first, others in _OPTIONAL_PARTS.items():
        if any(name.startswith(others) for name in [*store.arrays, *header]):
            require(first in store, f"{first!r} is missing")
    first_arrays = {"clipping": "fence_low", "embedding": "code_shapes", "scaling": "input_center"}
    header["steps"] = [step for step, array in first_arrays.items() if array in store]
    header["columns"] = (
        header["code_columns"] if "code_shapes" in store else len(store.array("input_center", None))
    )
    header["positives"] = []  # the second class
    upgrade_symmetric_intervals(store)
