"""Turn a file's records into chunks of inputs and targets, after one look at every row."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from operator import add

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, LocalSource
from slfn.data.columns import categories, cells
from slfn.data.columns.cells import Cells
from slfn.data.columns.origin import NUMBER, Origin, Reading
from slfn.data.columns.parsing import numbers_of, parsed, values_of
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import choose_readings, reading_of, reading_of_target, with_typos_counted_once
from slfn.data.columns.statistics import EMPTY
from slfn.data.columns.text import is_free_text
from slfn.data.readers.arrays import check_finite
from slfn.data.readers.data_file import DataFile, Matrix, ReadPlan, kept_on_disk, records_of
from slfn.data.roles import Roles
from slfn.data.splits.outline import taken
from slfn.data.targets import LabelCounts, Target, TargetColumn
from slfn.errors import SlfnError

_MOST_OF_FREE_DISK = 0.25


@dataclass(frozen=True)
class Scan:
    """A file with the summary of one pass over its records. Of a matrix, only the targets are profiled."""

    file: DataFile
    roles: Roles
    records: LocalSource
    profile: Profile
    label_counts: tuple[LabelCounts, ...]
    weighted: bool  # the format has weights of its own, as ARFF may, and not all are 1

    @classmethod
    def of(cls, file: DataFile, roles: Roles, origin: Origin, plan: ReadPlan) -> "Scan":
        records = records_of(file, plan)

        def summarise(chunk: Chunk) -> tuple[Profile, tuple[LabelCounts, ...], int]:
            if file.matrix:
                check_finite(file.path, chunk, roles.targets)
            frame = _target_frame(chunk, roles) if file.matrix else chunk.X
            label_counts = tuple(LabelCounts.of(frame[name], origin.missing) for name in roles.target_names)
            weighted = chunk.weights is not None and (chunk.weights != 1).any()
            return Profile.of(origin.mark(frame)), label_counts, int(weighted)

        summary = records.reduce(summarise)
        if summary is None:
            raise SlfnError(f"{file.path} has no rows of data ({file.description}). Give a file with rows.")
        profile, label_counts, weighted = summary
        # A column that began as numbers may prove to be a category, and then its spelling matters.
        spelt = {at for at, own in profile.evidence.items() if own.words or own.possible_codes}
        mixed = {at for at in spelt if profile.typed[at]}
        if file.textual and mixed:
            return cls.of(file, roles, origin, replace(plan, as_spelt=plan.as_spelt | mixed))
        profile = profile if file.matrix else with_typos_counted_once(profile, records)
        return cls(file, roles, records, profile, label_counts, bool(weighted))

    @property
    def streamed(self) -> bool:
        return self.records.place == "disk"

    def target_columns(self, test: "Scan | None") -> list[TargetColumn]:
        """Summarise each target over this file and its test file together."""
        scans = [self, test] if test else [self]
        columns = []
        for target, name in enumerate(self.roles.target_names):
            index = self.profile.names.index(name)
            counts = reduce(add, (scan.label_counts[target] for scan in scans))
            reading = reading_of_target(self.profile, index)
            if self.file.matrix and counts.missing_words:  # an array of strings holds labels
                reading = Reading("category")
            column = TargetColumn(
                name=name,
                origin=self.profile.origin,
                reading=reading,
                counts=counts,
                textual=self.file.textual,
                rows=sum(scan.profile.rows for scan in scans),
                numbers=sum(int(scan.profile.numbers.count[index]) for scan in scans),
                whole=all(scan.profile.numbers.whole[index] for scan in scans),
            )
            columns.append(column)
        return columns

    def input_readings(self) -> dict[str, Reading]:
        """Decide how each input column is read. Columns that are typed as numbers are not listed."""
        if self.file.matrix:
            return {}
        inputs = [index for index in range(len(self.file.names)) if index not in self.roles.targets]
        readings = choose_readings(self.profile, inputs) | self.roles.readings(self.file.names)
        readings = {name: readings[name] for index in inputs if (name := self.file.names[index]) in readings}
        # Identifiers are left out here, so that they do not hide which rows are copies.
        category_names = [name for name, reading in readings.items() if reading.kind == "category"]
        count = partial(_count_spellings, names=category_names, missing=self.profile.origin.missing)
        for name, counts in (
            self.records.reduce(count, categories.merge_counts) if category_names else {}
        ).items():
            if len(counts) == 1:
                readings[name] = Reading("ignored", reason=EMPTY if "" in counts else "the same in every row")
            elif is_free_text(name, counts, self.profile.origin.with_readings(readings)):
                continue
            elif not categories.category_codes(counts, self.profile.rows, readings[name].exact):
                readings[name] = Reading("ignored", reason=categories.SELDOM_REPEATED)
        return readings

    def labelled(self, targets: list[Target], origin: Origin) -> LocalSource:
        """Return the rows that have a target. `origin` has the readings of every column."""
        separate: Callable[[Chunk], Chunk | None]
        if self.file.matrix:
            separate = partial(_label_matrix, roles=self.roles, targets=targets)
        else:
            time = None if self.roles.time is None else self._time_reading(self.roles.time)
            weight = None if self.roles.weight is None else reading_of(self.profile, self.roles.weight)
            separate = _TableLabeller(self.roles, targets, origin, time, weight, self.weighted)
        rows = self.records.map(separate)
        if not self.streamed:
            return rows.cached()
        return LocalSource(kept_on_disk(rows), "disk") if self._is_worth_keeping() else rows

    def _is_worth_keeping(self) -> bool:
        """Tell whether to decode a streamed file once, into temporary files, and not on every pass."""
        if self.file.textual or self.file.matrix:
            return self.file.textual  # text is too slow to parse again, and a matrix needs no decoding
        row_bytes = self.records.first(lambda chunk: chunk.X.memory_usage(deep=True).sum() / len(chunk.X))
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        return bool(row_bytes * self.profile.rows <= _MOST_OF_FREE_DISK * free_bytes)

    def _time_reading(self, index: int) -> Reading:
        reading = reading_of(self.profile, index)
        if reading.kind not in ("number", "date", "time"):
            raise SlfnError(
                f"split.time needs dates or numbers, and {self.file.names[index]!r} in {self.file.path} "
                "holds neither. Name another column."
            )
        return reading


def _count_spellings(chunk: Chunk, names: list[str], missing: tuple[str, ...]) -> categories.Counts:
    return {name: categories.count_spellings(chunk.X[name], missing) for name in names}


def without_columns(X: Matrix, columns: tuple[int, ...]) -> Matrix:
    """Return the other columns of a matrix, as a view if they are side by side."""
    return X[:, _other_columns(X.shape[1], columns)] if columns else X


@lru_cache
def _other_columns(width: int, columns: tuple[int, ...]) -> np.ndarray | slice:
    """Return the positions of the other columns: as a slice, which copies nothing, if they are adjacent."""
    kept = np.delete(np.arange(width), columns)
    is_contiguous = len(kept) and kept[-1] - kept[0] + 1 == len(kept)
    return slice(int(kept[0]), int(kept[-1]) + 1) if is_contiguous else kept


def _target_values(chunk: Chunk, roles: Roles) -> np.ndarray:
    """Return the targets of a matrix's chunk, as rows × targets."""
    values = chunk.X[:, list(roles.targets)] if roles.targets else chunk.y
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _target_frame(chunk: Chunk, roles: Roles) -> pd.DataFrame:
    return pd.DataFrame(_target_values(chunk, roles), chunk.numbers, roles.target_names)


def _with_targets(
    start: int, X: Matrix | pd.DataFrame, targets: list[Target], columns: list
) -> tuple[Chunk, np.ndarray]:
    """Return a chunk, and a mask of its rows that have any target. A missing target is NaN, or None."""
    read = [target.read(column) for target, column in zip(targets, columns, strict=True)]
    y = [values for values, _ in read]
    lacks_labels = len(targets) > 1 and any(target.may_be_missing and target.labels for target in targets)
    if lacks_labels or len({values.dtype.kind for values in y}) > 1:
        y = [np.where(present, values.astype(object), np.array(None)) for values, present in read]
    has_target = np.any([present for _, present in read], axis=0)
    return Chunk(start, X, np.column_stack(y)), has_target


def _label_matrix(chunk: Chunk, roles: Roles, targets: list[Target]) -> Chunk | None:
    columns = list(_target_values(chunk, roles).T)
    if columns[0].dtype.kind not in "biuf" and targets[0].labels is None:
        columns = [values_of(column, NUMBER, Origin()) for _, column in _target_frame(chunk, roles).items()]
    rows, has_target = _with_targets(chunk.start, without_columns(chunk.X, roles.targets), targets, columns)
    return taken(rows, has_target)


@dataclass(frozen=True)
class _TableLabeller:
    """Separate a chunk of a table's records into its inputs, targets, weights, groups and times."""

    roles: Roles
    targets: list[Target]
    origin: Origin
    time: Reading | None
    weight: Reading | None
    format_has_weights: bool

    def __call__(self, chunk: Chunk) -> Chunk | None:
        frame = parsed(chunk.X, self.origin)
        columns = [self._target_column(frame, target) for target in self.targets]
        inputs = frame.iloc[:, _other_columns(frame.shape[1], self.roles.targets)]
        rows, has_target = _with_targets(chunk.start, inputs, self.targets, columns)
        rows = replace(
            rows,
            weights=self._weights(chunk, has_target),
            groups=self._groups(chunk, has_target),
            times=self._times(chunk, has_target),
        )
        return taken(rows, has_target)

    def _target_column(self, frame: pd.DataFrame, target: Target) -> pd.Series | np.ndarray:
        if target.labels:
            return frame[target.name]
        position = frame.columns.get_loc(target.name)
        return numbers_of(frame.iloc[:, position : position + 1], self.origin)[:, 0]

    def _weights(self, chunk: Chunk, has_target: np.ndarray) -> np.ndarray | None:
        format_weights = chunk.weights if self.format_has_weights else None
        if self.weight is None:
            return format_weights
        column = chunk.X.iloc[:, self.roles.weight]
        weights = values_of(column, self.weight, replace(self.origin, advice=""))
        self._refuse_missing(column, np.isnan(weights) & has_target, "data.weight")
        for row in column.index[(weights < 0) & has_target][:1]:
            raise self.origin.error(row, column.name, "data.weight is negative. Give a weight of 0 or more.")
        return weights if format_weights is None else weights * format_weights

    def _groups(self, chunk: Chunk, has_target: np.ndarray) -> np.ndarray | None:
        if self.roles.group is None:
            return None
        column = chunk.X.iloc[:, self.roles.group]
        column_cells = Cells.of(column, self.origin.missing)
        missing = cells.is_in(column_cells.text, [""])[column_cells.index]
        self._refuse_missing(column, missing & has_target, "split.group")
        # Two groups taken for one only make the split coarser; one taken for two would leak.
        groups = [
            categories.tidy(text).casefold().removesuffix(".0") for text in column_cells.text.to_pylist()
        ]
        return np.array(groups, object)[column_cells.index]

    def _times(self, chunk: Chunk, has_target: np.ndarray) -> np.ndarray | None:
        if self.time is None:
            return None
        column = chunk.X.iloc[:, self.roles.time]
        times = values_of(column, self.time, self.origin)
        self._refuse_missing(column, np.isnan(times) & has_target, "split.time")
        return times

    def _refuse_missing(self, column: pd.Series, missing: np.ndarray, key: str) -> None:
        for row in column.index[missing][:1]:
            problem = f"{key} needs a value in every row. Fill it, or delete the row."
            raise self.origin.error(row, column.name, problem)
