"""Load the training, validation and test rows that the `data` and `split` settings describe.

Reading is cached, so a sweep reads each file once. The modules that import pandas and Arrow are imported
where they are needed, since the named sets do without them.
"""

import hashlib
from dataclasses import replace
from functools import lru_cache

from slfn.core.checks import AUTO
from slfn.data.config import CLASSIFICATION, DataConfig
from slfn.data.dataset import AUTO_VALIDATION, TEST_SHARE, Dataset, DataSettings, Labelled
from slfn.data.readers.opening import Stamp, existing, file_digest, stamp_of
from slfn.data.sets.download import data_folder
from slfn.data.sets.named import labelled_set, load_named, named_digest
from slfn.data.splits import SplitConfig, Subset, count_rows, without_copies_of
from slfn.errors import SlfnError


def check(config: DataConfig, split: SplitConfig) -> None:
    """Refuse, without reading any rows, a split that this data cannot have."""
    for key, column in (("group", split.group), ("time", split.time_column)):
        if column is not None and config.name != "file":
            raise SlfnError(f"split.{key} names a column of your own file: add data=file, or remove it.")
    for key in ("folds", "given"):
        if getattr(split, key) and config.test_path:
            raise SlfnError(f"split.{key} and data.test_path each choose the test rows: remove one of them.")
    # With a test file, the fold is only a number for one of a suite's pairs of files.
    if split.fold is not None and not (split.folds or split.given or config.test_path):
        raise SlfnError("split.fold picks one of several folds: add split.folds=5, or remove split.fold.")


def load(config: DataConfig, split: SplitConfig, seed: int, sequential: bool = False) -> Dataset:
    """Read and split a data set. `sequential` says that the rows will be learnt in the file's order."""
    check(config, split)
    if config.name == "file":
        from slfn.data.user_files import read_file

        data = read_file(config, split)
        given = stamp_of(existing(split.given, "split.given file")) if split.given else None
        return _split_file(data, DataSettings(config, split), given, seed, sequential)
    if split.folds or split.given:
        return _split(labelled_set(config.name, data_folder(), config.paper_scaling), config, split, seed)
    return load_named(config.name, data_folder(), config.validation, config.paper_scaling, seed)


@lru_cache(maxsize=1)
def _split_file(
    data: Labelled, settings: DataSettings, given: Stamp | None, seed: int, sequential: bool
) -> Dataset:
    """Split a file's rows, once for a command's check and its job. `given` is the stamp of `split.given`."""
    config, split = settings.config, settings.split
    return _split(_in_time_order(data, config, split, sequential), config, split, seed)


def fingerprint(config: DataConfig, split: SplitConfig | None = None) -> str:
    """Identify the content of the data, and of any given splits, wherever it is kept."""
    digests = [] if config.name == "file" else [named_digest(config.name, data_folder())]
    paths = config.path, config.test_path, split.given if split else None
    digests += [file_digest(path) for path in paths if path]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:16]


def _validation_share(config: DataConfig) -> float:
    """Return the share of the rows other than the test rows that validate."""
    if config.validation != AUTO:
        return float(config.validation)
    return AUTO_VALIDATION if config.test_path else AUTO_VALIDATION / (1 - TEST_SHARE)


def _in_time_order(data: Labelled, config: DataConfig, split: SplitConfig, sequential: bool) -> Labelled:
    """Resolve `split.time=auto`. The reader has already attached the times of a column that was named."""
    from slfn.data.time_order import SplitNeeds, order_in_time

    if split.time != AUTO:
        return data
    before_test = 1.0 if config.test_path else 1 - TEST_SHARE
    if split.folds:
        before_test = 1 / (split.folds + 1)  # in the first fold
    training_share = before_test * (1 - _validation_share(config))
    needs = SplitNeeds(data.task == CLASSIFICATION, training_share, split.folds, sequential)
    order = order_in_time(data.rows, AUTO, needs)
    notes = data.notes
    if order.note:
        has_own_test_rows = config.test_path or split.given
        notes = [*notes, f"For validation: {order.note}" if has_own_test_rows else order.note]
    return replace(data, rows=order.rows, notes=notes, time_column=order.column)


def _split(data: Labelled, config: DataConfig, split: SplitConfig, seed: int) -> Dataset:
    classify = data.task == CLASSIFICATION
    notes = list(data.notes)
    whole, copies = Subset.with_copies_grouped(data.rows)
    if copies:
        note = f"{copies:,} rows repeat another's inputs: each stays on the side of the row it repeats"
        notes.append(f"{note}, unless split.given parts them" if split.given else note)
    data = replace(data, rows=whole.rows)
    rest, test = _hold_out_test_rows(data, whole, config, split, seed)
    unscored = count_rows(data.test) - test.count if data.test and test else 0
    if unscored:
        notes.append(f"{unscored:,} rows of {config.test_path} are in {config.path} too, and are not scored")
    train, val = rest.hold_out(_validation_share(config), seed, classify)
    sizes = [subset.count if subset else 0 for subset in (train, val, test)]
    if test is None or sizes[0] < 2 or not sizes[2]:
        raise _too_few(config, split)
    data = replace(data, notes=notes)
    return Dataset.of(data, train.rows, val.rows if val else None, test.rows, sizes, unscored)


def _hold_out_test_rows(
    data: Labelled, rows: Subset, config: DataConfig, split: SplitConfig, seed: int
) -> tuple[Subset, Subset | None]:
    """Return the rows to learn from, and the test rows if there are enough to hold any out."""
    classify = data.task == CLASSIFICATION
    if data.test:
        test = Subset.of(without_copies_of(data.rows, data.test))
        if not test.count:
            raise SlfnError(
                f"Every row of {config.test_path} is in {config.path} too, so none can test the model. "
                "Give other rows, or remove data.test_path."
            )
        return rows, test
    if split.given:
        from slfn.data.given_splits import given_test_rows

        return rows.divide(given_test_rows(split.given, split.fold, config.path or config.name, data.records))
    if split.folds:
        return rows.fold(split, seed, classify)
    return rows.hold_out(TEST_SHARE, seed, classify, "split", blind=True)


def _too_few(config: DataConfig, split: SplitConfig) -> SlfnError:
    if split.given:
        return SlfnError(
            f"split.given={split.given} leaves too few rows with a target on one side. Mark other rows."
        )
    column = split.time_column if split.group is None else split.group
    units = "rows" if column is None else f"different values of {column!r}"
    problem = f"{config.path or config.name} has too few {units} to split"
    if split.folds:
        return SlfnError(f"{problem} into {split.folds} folds. Give it more, or lower split.folds.")
    return SlfnError(f"{problem}. Give it more.")
