"""From a file's records to chunks of inputs and targets, after one look at every row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd

from slfn.core.rows.blocks import Chunk, LocalSource
from slfn.data.columns import categories, cells
from slfn.data.columns.cells import Cells
from slfn.data.columns.origin import NUMBER, Origin, Reading
from slfn.data.columns.parsing import numbers_of, parsed, values_of
from slfn.data.columns.profile import Profile
from slfn.data.columns.readings import choose_readings, reading_of, with_typos_counted_once
from slfn.data.columns.statistics import EMPTY
from slfn.data.readers.arrays import check_finite
from slfn.data.readers.data_file import DataFile, Matrix, ReadPlan, kept_on_disk, records_of
from slfn.data.roles import Roles
from slfn.data.splits.outline import taken
from slfn.data.targets import LabelCounts, Target, TargetColumn
from slfn.errors import SlfnError


@dataclass(frozen=True)
class Scan:
    """A file after a pass over its records. Of a matrix, only the targets are profiled."""

    file: DataFile
    roles: Roles
    records: LocalSource
    profile: Profile
    label_counts: tuple[LabelCounts, ...]
    weighted: bool

    @classmethod
    def of(cls, file: DataFile, roles: Roles, origin: Origin, plan: ReadPlan) -> "Scan":
        records = records_of(file, plan)

        def look(chunk: Chunk) -> tuple[Profile, tuple[LabelCounts, ...], int]:
            if file.matrix:
                check_finite(file.path, chunk, roles.targets)
            frame = _target_frame(chunk, roles) if file.matrix else chunk.X
            label_counts = tuple(LabelCounts.of(frame[name], origin.missing) for name in roles.target_names)
            weighted = chunk.weights is not None and (chunk.weights != 1).any()
            return Profile.of(origin.mark(frame)), label_counts, int(weighted)

        if (found := records.reduce(look)) is None:
            raise SlfnError(f"{file.path} has no rows of data ({file.description}). Give a file with rows.")
        profile, label_counts, weighted = found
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
        """The targets, as this file and its test file show them together."""
        scans, found = [self, test] if test else [self], []
        origin, rows = self.profile.origin, sum(scan.profile.rows for scan in scans)
        for order, name in enumerate(self.roles.target_names):
            at = self.profile.names.index(name)
            counts = reduce(add, (scan.label_counts[order] for scan in scans))
            numbers = sum(int(scan.profile.numbers.count[at]) for scan in scans)
            whole = all(scan.profile.numbers.whole[at] for scan in scans)
            reading = reading_of(self.profile, at)
            if self.file.matrix and counts.missing_words:  # an array of strings holds labels
                reading = Reading("category")
            found.append(TargetColumn(name, origin, reading, counts, self.file.textual, rows, numbers, whole))
        return found

    def input_readings(self) -> dict[str, Reading]:
        if self.file.matrix:
            return {}
        inputs = [index for index in range(len(self.file.names)) if index not in self.roles.targets]
        readings = choose_readings(self.profile, inputs) | self.roles.readings(self.file.names)
        readings = {name: readings[name] for index in inputs if (name := self.file.names[index]) in readings}
        # Names and notes are left out here, so that they do not hide which rows are copies.
        category_names = [name for name, reading in readings.items() if reading.kind == "category"]
        count = partial(_count_spellings, names=category_names, missing=self.profile.origin.missing)
        for name, counts in (
            self.records.reduce(count, categories.merge_counts) if category_names else {}
        ).items():
            if len(counts) == 1:
                readings[name] = Reading("ignored", reason=EMPTY if "" in counts else "the same in every row")
            elif not categories.category_codes(counts, self.profile.rows, readings[name].exact):
                readings[name] = Reading("ignored", reason=categories.SELDOM_REPEATED)
        return readings

    def labelled(self, targets: list[Target], origin: Origin) -> LocalSource:
        """The rows that have a target. `origin` has the readings of every column."""
        separate: Callable[[Chunk], Chunk | None] = partial(_of_matrix, roles=self.roles, targets=targets)
        if not self.file.matrix:
            time = None if self.roles.time is None else self._time_reading(self.roles.time)
            separate = _OfTable(self.roles, targets, origin, time, self.weighted)
        rows = self.records.map(separate)
        if not self.streamed:
            return rows.cached()
        return LocalSource(kept_on_disk(rows), "disk") if self.file.textual else rows  # text is parsed once

    def _time_reading(self, index: int) -> Reading:
        if (reading := reading_of(self.profile, index)).kind not in ("number", "date", "time"):
            raise SlfnError(
                f"split.time needs dates or numbers, and {self.file.names[index]!r} in {self.file.path} "
                "holds neither. Name another column."
            )
        return reading


def _count_spellings(chunk: Chunk, names: list[str], missing: tuple[str, ...]) -> categories.Counts:
    return {name: categories.count_spellings(chunk.X[name], missing) for name in names}


def without_columns(X: Matrix, columns: tuple[int, ...]) -> Matrix:
    """The other columns of a matrix: a view if they are side by side."""
    if not columns:
        return X
    kept = np.delete(np.arange(X.shape[1]), columns)
    return X[:, kept[0] : kept[-1] + 1] if kept[-1] - kept[0] + 1 == len(kept) else X[:, kept]


def _target_values(chunk: Chunk, roles: Roles) -> np.ndarray:
    """Rows × targets, of a matrix's chunk."""
    values = chunk.X[:, list(roles.targets)] if roles.targets else chunk.y
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _target_frame(chunk: Chunk, roles: Roles) -> pd.DataFrame:
    return pd.DataFrame(_target_values(chunk, roles), chunk.numbers, roles.target_names)


def _with_targets(
    start: int, X: Matrix | pd.DataFrame, targets: list[Target], columns: list
) -> tuple[Chunk, np.ndarray]:
    """The chunk, and which of its rows have any target. A gap beside another target is NaN, or None."""
    pairs = [target.read(column) for target, column in zip(targets, columns, strict=True)]
    values = [own for own, _ in pairs]
    lacks_labels = len(targets) > 1 and any(target.may_be_missing and target.labels for target in targets)
    if lacks_labels or len({own.dtype.kind for own in values}) > 1:
        values = [np.where(present, own.astype(object), np.array(None)) for own, present in pairs]
    return Chunk(start, X, np.column_stack(values)), np.any([present for _, present in pairs], axis=0)


def _of_matrix(chunk: Chunk, roles: Roles, targets: list[Target]) -> Chunk | None:
    columns = list(_target_values(chunk, roles).T)
    if columns[0].dtype.kind not in "biuf" and targets[0].labels is None:
        columns = [values_of(column, NUMBER, Origin()) for _, column in _target_frame(chunk, roles).items()]
    return taken(*_with_targets(chunk.start, without_columns(chunk.X, roles.targets), targets, columns))


@dataclass(frozen=True)
class _OfTable:
    """From a chunk of a table's records to its inputs, targets, groups and times."""

    roles: Roles
    targets: list[Target]
    origin: Origin
    time: Reading | None
    weighted: bool

    def __call__(self, chunk: Chunk) -> Chunk | None:
        frame = parsed(chunk.X, self.origin)
        columns = [
            frame[target.name] if target.labels else numbers_of(frame[[target.name]], self.origin)[:, 0]
            for target in self.targets
        ]
        inputs = frame.iloc[:, np.delete(np.arange(frame.shape[1]), self.roles.targets)]
        rows, kept = _with_targets(chunk.start, inputs, self.targets, columns)
        groups = None if self.roles.group is None else self._groups(chunk.X.iloc[:, self.roles.group], kept)
        times = None if self.time is None else self._times(chunk.X.iloc[:, self.roles.time], self.time, kept)
        weights = chunk.weights if self.weighted else None
        return taken(replace(rows, weights=weights, groups=groups, times=times), kept)

    def _groups(self, column: pd.Series, kept: np.ndarray) -> np.ndarray:
        found = Cells.of(column, self.origin.missing)
        self._refuse_gaps(column, cells.is_in(found.text, [""])[found.index] & kept, "split.group")
        # Two groups taken for one only make the split coarser; one taken for two would leak.
        keys = [categories.tidy(text).casefold().removesuffix(".0") for text in found.text.to_pylist()]
        return np.array(keys, object)[found.index]

    def _times(self, column: pd.Series, reading: Reading, kept: np.ndarray) -> np.ndarray:
        times = values_of(column, reading, self.origin)
        self._refuse_gaps(column, np.isnan(times) & kept, "split.time")
        return times

    def _refuse_gaps(self, column: pd.Series, gaps: np.ndarray, key: str) -> None:
        for row in column.index[gaps][:1]:
            raise self.origin.error(
                row, column.name, f"{key} needs a value in every row. Fill it, or delete the row."
            )
