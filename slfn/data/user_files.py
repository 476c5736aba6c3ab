"""Read a user's own file, and its test file, as labelled rows. A sweep reads them once."""

import warnings
from dataclasses import replace
from functools import lru_cache

from slfn.core.checks import AUTO
from slfn.core.machine import total_memory
from slfn.core.rows.blocks import LocalSource
from slfn.data.columns.names import find_columns, listed, loose_name
from slfn.data.columns.origin import NUMBER, Reading
from slfn.data.columns.readings import readings_for, serial_dates
from slfn.data.config import DataConfig, as_list
from slfn.data.dataset import DataSettings, Labelled
from slfn.data.labelling import Scan
from slfn.data.readers.data_file import DataFile, Expected, ReadPlan
from slfn.data.readers.formats import open_file
from slfn.data.readers.opening import Stamp, existing, stamp_of
from slfn.data.roles import assign_roles
from slfn.data.splits import SplitConfig, count_rows
from slfn.data.targets import Target
from slfn.data.tasks import choose_targets
from slfn.data.time_order import note_on
from slfn.errors import SlfnError, SlfnWarning

MEMORY_SHARE = 1 / 8  # training in memory holds several copies of the rows
_ADVICE = " If the column holds codes or labels, name it in data.categorical."
_SERIAL_DATES = (
    "In {file}, {name!r} is read as numbers. If they are a spreadsheet's serial dates, format them as dates, "
    "so that the week and the year count."
)


def read_file(config: DataConfig, split: SplitConfig) -> Labelled:
    """Read `data.path` and `data.test_path`, unless they were read with these settings and are unchanged."""
    stamps = tuple(stamp_of(existing(path)) for path in (config.path, config.test_path) if path)
    columns = SplitConfig(group=split.group, time=split.time_column)
    return _read(DataSettings(replace(config, validation=AUTO), columns), stamps)


@lru_cache(maxsize=3)
def _read(settings: DataSettings, stamps: tuple[Stamp, ...]) -> Labelled:
    config = settings.config
    main = _scan(config, settings.split)
    readings = main.input_readings()
    test = _scan_test_file(config, main, readings) if config.test_path else None
    target_columns = main.target_columns(test)
    task, targets, task_notes = choose_targets(target_columns, config.task)
    for target, column in zip(targets, target_columns, strict=True):
        values = Reading("number", unit=column.reading.unit, unit_required=column.reading.unit_required)
        readings[target.name] = Reading("category") if target.labels else values
    for name in serial_dates(main.profile):
        warnings.warn(_SERIAL_DATES.format(file=main.file.path, name=name), SlfnWarning, stacklevel=1)

    scans = [main, test] if test else [main]
    notes = [*map(_describe, scans), *task_notes]
    if test:
        notes += _notes_on_test_file(main, test, targets)
    sources = []
    for scan in scans:
        origin = scan.profile.origin.with_readings(readings_for(readings, scan.profile))
        rows = scan.labelled(targets, replace(origin, advice=_ADVICE))
        _check_weights(scan, rows)
        if any(target.may_be_missing for target in targets):
            notes += _notes_on_missing_targets(scan, rows)
        sources.append(rows)
    time_column = None if main.roles.time is None else main.file.names[main.roles.time]
    if time_column is not None:
        notes.append(note_on(time_column))
    return Labelled(
        rows=sources[0],
        test=sources[1] if test else None,
        task=task,
        target_names=main.roles.target_names,
        image_shape=main.file.image_shape,
        notes=notes,
        records=main.profile.rows,
        time_column=time_column,
    )


def _describe(scan: Scan) -> str:
    return f"File: {scan.file.path} ({scan.file.description}{', streamed' if scan.streamed else ''})"


def _scan(config: DataConfig, split: SplitConfig) -> Scan:
    file = open_file(str(config.path), config, Expected(tuple(map(str, as_list(config.target)))))
    if config.stream is True and file.size is None:
        raise SlfnError(
            f"{file.path} cannot be streamed. Save it as Parquet, CSV or .npy, or leave data.stream unset."
        )
    roles = assign_roles(file, config, split)
    readings = file.declared | roles.readings(file.names)
    # The time and the weight are read first, and left out of the inputs only afterwards.
    if roles.time in roles.ignored:
        del readings[file.names[roles.time]]
    if roles.weight is not None:
        readings[file.names[roles.weight]] = NUMBER
    kept = tuple(file.names[index] for index in roles.kept)
    numeric = frozenset([*kept, *(file.names[index] for index in as_list(roles.time))])
    origin = replace(file.origin(config), readings=readings, kept=kept, numeric=numeric, text=file.text)
    origin = replace(origin, free_text=frozenset(file.names[index] for index in roles.text))
    return Scan.of(file, roles, origin, ReadPlan(roles.as_spelt, _should_stream(file, config)))


def _should_stream(file: DataFile, config: DataConfig) -> bool:
    if file.size is None:
        return False
    return file.size > MEMORY_SHARE * total_memory() if config.stream == AUTO else bool(config.stream)


def _scan_test_file(config: DataConfig, main: Scan, readings: dict[str, Reading]) -> Scan:
    """Scan the test file, with its columns in the training file's order and read as those are."""
    names = main.file.names
    width = _count_inputs(main)
    known_names = [*names, *main.file.target_names] if main.file.named else main.file.target_names
    file = open_file(str(config.test_path), config, Expected(tuple(known_names), width))
    roles = replace(main.roles, group=None, time=None)
    if roles.weight is not None:
        weight_name = names[roles.weight]
        if file.named and main.file.named and loose_name(weight_name) not in map(loose_name, file.names):
            roles = replace(roles, weight=None)
        else:
            readings = readings | {weight_name: NUMBER}
    kinds = [readings.get(name, NUMBER).kind for name in names]
    needed = [name for name, kind in zip(names, kinds, strict=True) if kind != "ignored"]
    file = _with_training_columns(file, main.file, needed)
    categories = (index for index, kind in enumerate(kinds) if kind == "category")
    plan = ReadPlan(frozenset({*roles.targets, *categories}), _should_stream(file, config))
    test = Scan.of(file, roles, replace(file.origin(config), readings=readings), plan)
    if (test_width := _count_inputs(test)) != width:
        raise SlfnError(
            f"{file.path} has {test_width} inputs, and {main.file.path} has {width}. Make them agree."
        )
    return test


def _with_training_columns(test: DataFile, main: DataFile, needed: list[str]) -> DataFile:
    """Give a test file the training file's columns: by name, or by position if either has no header."""
    names = main.names
    by_name = main.named and test.named
    same_form = (test.matrix, len(test.target_names)) == (main.matrix, len(main.target_names))
    if not (same_form and (by_name or len(test.names) == len(names))):
        raise SlfnError(
            f"{test.path} ({test.description}; {len(test.names)} columns) does not match {main.path} "
            f"({main.description}; {len(names)} columns). Save them in the same way."
        )
    if not by_name:
        return test if test.matrix else test.with_columns(list(range(len(names))), names)
    position_of = dict(zip(needed, find_columns(needed, test.names, str(test.path)), strict=True))
    positions = [position_of.get(name, 0) for name in names]  # any column stands in for an ignored one
    return test.with_columns(positions, names)


def _count_inputs(scan: Scan) -> int:
    return scan.records.first(lambda chunk: chunk.X.shape[1]) - len(scan.roles.targets)


def _check_weights(scan: Scan, rows: LocalSource) -> None:
    if scan.roles.weight is not None and not rows.reduce(lambda chunk: chunk.weights.sum()):
        raise SlfnError(
            f"{scan.file.path}: data.weight={scan.file.names[scan.roles.weight]} is 0 in every row that has "
            "a target. Give some rows a weight above 0."
        )


def _notes_on_missing_targets(scan: Scan, rows: LocalSource) -> list[str]:
    kept = count_rows(rows)
    if not kept:
        raise SlfnError(f"{scan.file.path}: the target is missing in every row. Give a file that has it.")
    total = scan.profile.rows
    note = f"Left out {total - kept:,} of {total:,} rows of {scan.file.path}, whose target is missing"
    return [note] if kept < total else []


def _notes_on_test_file(main: Scan, test: Scan, targets: list[Target]) -> list[str]:
    """Point out weights that the test file lacks, and labels that only it has."""
    notes = []
    if main.roles.weight is not None and test.roles.weight is None:
        notes.append(
            f"{test.file.path} has no column {main.file.names[main.roles.weight]!r}: its rows count alike"
        )
    for target, *label_counts in zip(targets, main.label_counts, test.label_counts, strict=True):
        labels = target.labels or {}
        trained, tested = (
            {labels[text] for text in counts.spellings or () if text in labels} for counts in label_counts
        )
        if unseen := listed(sorted(map(str, tested - trained))):
            note = f"{test.file.path} has labels that {main.file.path} lacks: {unseen}"
            if not tested & trained:
                raise SlfnError(f"{note}. Spell them the same way in both files.")
            notes.append(f"{note}. Their rows count as errors")
    return notes
