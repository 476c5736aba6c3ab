"""A user's own file, and its test file, as labelled rows. A sweep reads them once."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from slfn.core.checks import AUTO
from slfn.core.machine import total_memory
from slfn.core.rows.blocks import LocalSource
from slfn.data.columns.names import find_columns, listed
from slfn.data.columns.origin import NUMBER, Kind, Reading
from slfn.data.columns.readings import readings_for, serial_dates
from slfn.data.config import DataConfig, as_list
from slfn.data.dataset import Labelled
from slfn.data.labelling import Scan
from slfn.data.readers.data_file import DataFile, Expected, ReadPlan
from slfn.data.readers.formats import open_file
from slfn.data.readers.opening import existing, files_in, naming_faults
from slfn.data.roles import assign_roles
from slfn.data.splits import SplitConfig, count_rows
from slfn.data.targets import Target
from slfn.data.tasks import choose_targets
from slfn.errors import SlfnError, SlfnWarning

MEMORY_SHARE = 1 / 8  # training in memory holds several copies of the rows
_ADVICE = " If the column holds codes or labels, name it in data.categorical."
_SERIAL = (
    "In {file}, {name!r} is read as numbers. If they are a spreadsheet's serial dates, format them as dates, "
    "so that the week and the year count."
)

Stamp = tuple[tuple[Path, int, int], ...]


def read_file(config: DataConfig, split: SplitConfig) -> Labelled:
    stamps = tuple(_stamp(path) for path in (config.path, config.test_path) if path)
    keys = _Keys(replace(config, validation=AUTO), SplitConfig(group=split.group, time=split.time))
    return _read(keys, stamps)


def file_digest(name: str) -> str:
    return _digest(existing(name).absolute(), _stamp(name))


def _stamp(name: str) -> Stamp:
    """Changes when the file does."""
    path = existing(name).absolute()
    with naming_faults(path, "data"):
        return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files_in(path))


@lru_cache(maxsize=64)
def _digest(path: Path, stamp: Stamp) -> str:
    digests = []
    for file, _, _ in stamp:
        with naming_faults(file, "data"), file.open("rb") as content:
            # A partition's folder name is data too.
            digests.append(
                f"{file.relative_to(path).parent} {hashlib.file_digest(content, 'sha256').hexdigest()}"
            )
    return " ".join(digests)


@dataclass
class _Keys:
    """Those that change how the file is read, in a form that a cache can hash."""

    config: DataConfig
    split: SplitConfig

    def __hash__(self) -> int:
        return hash(repr(self))


@lru_cache(maxsize=3)
def _read(keys: _Keys, stamps: tuple[Stamp, ...]) -> Labelled:
    config, main = keys.config, _scan(keys.config, keys.split)
    readings = main.input_readings()
    test = _scan_test_file(config, main, readings) if config.test_path else None
    task, targets, task_notes = choose_targets(main.target_columns(test), config.task)
    readings |= {target.name: Reading("category") if target.labels else NUMBER for target in targets}
    scans = [main, test] if test else [main]
    notes = [f"File: {own.file.path} ({own.file.description}{', streamed' * own.streamed})" for own in scans]
    notes += task_notes + (_unseen_labels(main, test, targets) if test else [])
    for name in serial_dates(main.profile):
        warnings.warn(_SERIAL.format(file=main.file.path, name=name), SlfnWarning, stacklevel=1)
    sources = []
    for scan in scans:
        origin = scan.profile.origin.with_readings(readings_for(readings, scan.profile))
        sources.append(rows := scan.labelled(targets, replace(origin, advice=_ADVICE)))
        notes += _left_out(scan, rows) if any(target.may_be_missing for target in targets) else []
    return Labelled(
        sources[0], sources[1] if test else None, task, main.roles.target_names, main.file.image_shape, notes
    )


def _scan(config: DataConfig, split: SplitConfig) -> Scan:
    file = open_file(str(config.path), config, Expected(tuple(map(str, as_list(config.target)))))
    if config.stream is True and file.size is None:
        raise SlfnError(
            f"{file.path} cannot be streamed. Save it as Parquet, CSV or .npy, or leave data.stream unset."
        )
    roles = assign_roles(file, config, split)
    readings = file.declared | roles.readings(file.names)
    if roles.time in roles.ignored:  # it is read for the split, and only then left out
        del readings[file.names[roles.time]]
    kept = tuple(file.names[at] for at in roles.kept)
    text = file.text.difference(kept, (file.names[at] for at in as_list(roles.time)))
    origin = replace(file.origin(config), readings=readings, kept=kept, text=text)
    return Scan.of(file, roles, origin, ReadPlan(roles.as_spelt, _should_stream(file, config)))


def _should_stream(file: DataFile, config: DataConfig) -> bool:
    if file.size is None:
        return False
    return file.size > MEMORY_SHARE * total_memory() if config.stream == AUTO else bool(config.stream)


def _scan_test_file(config: DataConfig, main: Scan, readings: dict[str, Reading]) -> Scan:
    names, width = main.file.names, _width(main)
    known = [*names, *main.file.target_names] if main.file.named else main.file.target_names
    kinds = [readings.get(name, NUMBER).kind for name in names]
    file = _matched(open_file(str(config.test_path), config, Expected(tuple(known), width)), main.file, kinds)
    as_spelt = frozenset({*main.roles.targets, *(at for at, kind in enumerate(kinds) if kind == "category")})
    roles = replace(main.roles, group=None, time=None)
    origin = replace(file.origin(config), readings=readings)
    test = Scan.of(file, roles, origin, ReadPlan(as_spelt, _should_stream(file, config)))
    if _width(test) != width:
        raise SlfnError(
            f"{file.path} has {_width(test)} inputs, and {main.file.path} has {width}. Make them agree."
        )
    return test


def _matched(test: DataFile, main: DataFile, kinds: list[Kind]) -> DataFile:
    """With the training file's columns, found by name, or by position where either has no header."""
    names, by_name = main.names, main.named and test.named
    alike = (test.matrix, len(test.target_names)) == (main.matrix, len(main.target_names))
    if not (alike and (by_name or len(test.names) == len(names))):
        raise SlfnError(
            f"{test.path} ({test.description}; {len(test.names)} columns) does not match {main.path} "
            f"({main.description}; {len(names)} columns). Save them in the same way."
        )
    if not by_name:
        return test if test.matrix else test.with_columns(list(range(len(names))), names)
    used = [name for name, kind in zip(names, kinds, strict=True) if kind != "ignored"]
    found = dict(zip(used, find_columns(used, test.names, str(test.path)), strict=True))
    positions = [found.get(name, 0) for name in names]  # any column stands in for an ignored one
    return test.with_columns(positions, names)


def _width(scan: Scan) -> int:
    return scan.records.first(lambda chunk: chunk.X.shape[1]) - len(scan.roles.targets)


def _left_out(scan: Scan, rows: LocalSource) -> list[str]:
    if not (kept := count_rows(rows)):
        raise SlfnError(f"{scan.file.path}: the target is a gap in every row. Give a file that has it.")
    total = scan.profile.rows
    note = f"Left out {total - kept:,} of {total:,} rows of {scan.file.path}, whose target is a gap"
    return [note] if kept < total else []


def _unseen_labels(main: Scan, test: Scan, targets: list[Target]) -> list[str]:
    notes = []
    for target, *label_counts in zip(targets, main.label_counts, test.label_counts, strict=True):
        labels = target.labels or {}
        seen, asked = (
            {labels[text] for text in own.spellings or () if text in labels} for own in label_counts
        )
        if unseen := listed(sorted(map(str, asked - seen))):
            note = f"{test.file.path} has labels that {main.file.path} lacks: {unseen}"
            if not asked & seen:
                raise SlfnError(f"{note}. Spell them the same way in both files.")
            notes.append(f"{note}. Their rows count as errors")
    return notes
