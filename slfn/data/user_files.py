"""A user's own file as labelled rows."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.machine import total_memory
from slfn.core.rows.blocks import Chunk, LocalSource, Source
from slfn.data.columns.encoding import TableEncoder, listed
from slfn.data.config import DataConfig, as_list
from slfn.data.dataset import Labelled
from slfn.data.readers.formats import open_table
from slfn.data.readers.opening import existing, files_in, reading
from slfn.data.readers.table import Known, Request, Table, kept_on_disk
from slfn.data.roles import Roles, assign_roles, roles_in_test_file
from slfn.data.splits import SplitConfig
from slfn.data.target_columns import Target, TargetSurvey, choose_targets
from slfn.errors import SlfnError

MEMORY_SHARE = 1 / 8  # training in memory holds several copies of the rows

Stamp = tuple[tuple[Path, int, int], ...]


def read_file(config: DataConfig, split: SplitConfig) -> Labelled:
    stamps = tuple(_stamp(path) for path in (config.path, config.test_path) if path)
    return _read(_Key(replace(config, validation=AUTO)), stamps)


def file_digest(name: str) -> str:
    return _digest(existing(name).absolute(), _stamp(name))


def _stamp(name: str) -> Stamp:
    """Changes when the file does."""
    path = existing(name).absolute()
    with reading(path, "data"):
        return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files_in(path))


@lru_cache(maxsize=64)
def _digest(path: Path, stamp: Stamp) -> str:
    digests = []
    for file, _, _ in stamp:
        with reading(file, "data"), file.open("rb") as content:
            # A partition's folder name is data too.
            digests.append(
                f"{file.relative_to(path).parent} {hashlib.file_digest(content, 'sha256').hexdigest()}"
            )
    return " ".join(digests)


@dataclass
class _Key:
    config: DataConfig

    def __hash__(self) -> int:
        return hash(repr(self.config))


@lru_cache(maxsize=3)
def _read(key: _Key, stamps: tuple[Stamp, ...]) -> Labelled:
    config = key.config
    table = open_table(str(config.path), config, Known(tuple(map(str, as_list(config.target)))))
    stream = _should_stream(table, config)
    files = [_File.read(table, assign_roles(table, config), stream)]
    if config.test_path:
        files.append(_read_test_file(files[0], config))
    names = files[0].roles.target_names
    surveys = {name: sum((file.surveys[i] for file in files), TargetSurvey()) for i, name in enumerate(names)}
    task, targets, task_notes = choose_targets(str(table.path), surveys, config.task, table.parsed)
    labelled = [file.labelled(targets) for file in files]
    notes = [
        f"File: {file.table.path} ({file.table.description}{', streamed' * file.streamed})" for file in files
    ]
    notes += task_notes + (_unseen_labels(files[0], files[1], targets) if config.test_path else [])
    for file in files:
        sizes = file.brief.reduce(partial(file.roles.size, targets=targets))
        if dropped := file.count - sum(rows for _, rows in sizes):
            notes.append(
                f"Left out {dropped:,} of {file.count:,} rows of {file.table.path}, whose target is a gap"
            )
    if not table.matrix and (table.parsed or not stream):
        _check_cells(labelled)
    return Labelled(
        labelled[0], labelled[1] if config.test_path else None, task, names, table.image_shape, notes
    )


def _should_stream(table: Table, config: DataConfig) -> bool:
    if config.stream is True and table.size is None:
        raise SlfnError(
            f"{table.path} cannot be streamed. Save it as Parquet, CSV or .npy, or leave data.stream unset."
        )
    if config.stream == AUTO:
        return (table.size or 0) > MEMORY_SHARE * total_memory()
    return bool(config.stream)


@dataclass(frozen=True)
class _File:
    """A file after one pass over its targets. `brief` holds the same rows as `rows`, maybe without inputs."""

    table: Table
    roles: Roles
    rows: LocalSource
    brief: LocalSource
    surveys: tuple[TargetSurvey, ...]
    count: int
    width: int

    @property
    def streamed(self) -> bool:
        return self.rows.place == "disk"

    @classmethod
    def read(cls, table: Table, roles: Roles, stream: bool) -> "_File":
        request = Request(frozenset(roles.targets + roles.categorical), lean=stream)
        rows = brief = table.read(request)
        if not stream:
            chunks = (
                [_unmapped(chunk) for chunk in rows.results()]
                if rows.place == "disk"
                else list(rows.results())
            )
            rows = brief = LocalSource(partial(iter, chunks))
        elif table.parsed:
            rows = brief = LocalSource(kept_on_disk(rows), "disk")  # text is parsed only once
        else:
            brief = table.read(replace(request, only=roles.targets))

        def survey(chunk: Chunk) -> tuple[tuple[TargetSurvey, ...], int, int]:
            roles.check(table, chunk)
            found = tuple(TargetSurvey.of(column, roles.origin) for column in roles.target_columns(chunk))
            return (
                found,
                len(chunk.y),
                0 if chunk.start else chunk.X.shape[1] - len(roles.targets + roles.ignored),
            )

        surveyed = brief.reduce(survey)
        if surveyed is None:
            raise SlfnError(f"{table.path} has no rows of data ({table.description}). Give a file with rows.")
        return cls(table, roles, rows, brief, *surveyed)

    def labelled(self, targets: list[Target]) -> Source:
        rows = self.rows.map(partial(self.roles.separate, targets=targets))
        return rows if self.streamed else rows.cached()


def _unmapped(chunk: Chunk) -> Chunk:
    return replace(chunk, X=chunk.X.copy()) if isinstance(chunk.X, np.ndarray) else chunk


def _read_test_file(main: _File, config: DataConfig) -> _File:
    known = [*main.table.names, *main.table.labels] if main.table.named else main.table.labels
    table = open_table(str(config.test_path), config, Known(tuple(known), main.width))
    table, roles = roles_in_test_file(main.table, main.roles, table)
    test = _File.read(table, roles, table.size is not None and _should_stream(table, config))
    if table.matrix and test.width != main.width:
        raise SlfnError(
            f"{table.path} has {test.width} inputs, and {main.table.path} has {main.width}. Make them agree."
        )
    return test


def _unseen_labels(main: _File, test: _File, targets: list[Target]) -> list[str]:
    notes = []
    for target, trained, tested in zip(targets, main.surveys, test.surveys, strict=True):
        labels = target.labels or {}
        seen, asked = (
            {labels[text] for text in s.spellings or () if text in labels} for s in (trained, tested)
        )
        if unseen := listed(sorted(map(str, asked - seen))):
            note = f"{test.table.path} has labels that {main.table.path} lacks: {unseen}"
            if not asked & seen:
                raise SlfnError(f"{note}. Spell them the same way in both files.")
            notes.append(f"{note}. Their rows count as errors")
    return notes


def _check_cells(files: list[Source]) -> None:
    """Refuse a bad cell in the test rows now, and not after training. This encoder is not kept."""
    encoder = TableEncoder.fit(files[0])
    for file in files[1:]:
        file.reduce(lambda chunk: len(encoder.transform(chunk.X)))
