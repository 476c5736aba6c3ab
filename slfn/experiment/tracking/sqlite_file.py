"""An MLflow store that is one SQLite file, with its runs' artifacts in a folder beside it."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from slfn.errors import SlfnError
from slfn.experiment import terminal

if TYPE_CHECKING:
    from sqlalchemy import Connection

ARTIFACTS = "artifacts"
_BUSY_SECONDS = 20  # to wait for another writer
_LOCATIONS = (
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def url(path: Path) -> str:
    """Return a file's address, escaped for the installed SQLAlchemy: 2.1 decodes it, and 2.0 does not."""
    from sqlalchemy import URL, make_url

    text = URL.create("sqlite", database=path.as_posix()).render_as_string()
    if make_url(text).database != path.as_posix():
        raise SlfnError(f"SQLAlchemy before 2.1 cannot open {path}. Upgrade it, or use a path without a ?.")
    return text


def artifacts(path: Path) -> str:
    """Return the address of the artifacts' folder beside a store."""
    return (path.parent / ARTIFACTS).as_uri()


def _is_created(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


@contextmanager
def _drafting(draft: Path) -> Iterator[None]:
    """Let MLflow migrate a draft quickly and quietly, then close it, since Windows renames no open file."""
    from sqlalchemy import Engine, event

    engines = set()

    def on_connect(connection: "Connection") -> None:
        if connection.engine.url.database == draft.as_posix():
            engines.add(connection.engine)
            # Or each of some 500 statements would wait for the disk.
            connection.connection.cursor().execute("PRAGMA synchronous = OFF")

    def is_true_of_a_draft(record: logging.LogRecord) -> bool:
        return "in place" not in record.getMessage()

    logger = logging.getLogger("mlflow.store.db.utils")
    logger.addFilter(is_true_of_a_draft)
    event.listen(Engine, "engine_connect", on_connect)
    try:
        yield
    finally:
        logger.removeFilter(is_true_of_a_draft)
        event.remove(Engine, "engine_connect", on_connect)
        for engine in engines:
            engine.dispose()
    with draft.open("rb+") as file:
        os.fsync(file.fileno())


def _remove_drafts(path: Path) -> None:
    for draft in path.parent.glob(".draft-*"):
        if draft.name.split("-", 2)[-1] in (path.name, f"{path.name}-journal"):
            draft.unlink()


def _is_ready(path: Path) -> bool:
    """Return whether MLflow would open the store without migrating it."""
    # Importing the stores declares all of their tables.
    import mlflow.store.model_registry.sqlalchemy_store
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    from mlflow.store.db.utils import _all_tables_exist
    from sqlalchemy import NullPool, create_engine

    engine = create_engine(url(path), poolclass=NullPool, connect_args={"timeout": _BUSY_SECONDS})
    return _is_created(path) and _all_tables_exist(engine)


@contextmanager
def _copied(path: Path, draft: Path) -> Iterator[None]:
    """Copy a store, and keep other programs from writing to it for as long as the copy is worked on."""
    with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as guard:
        guard.execute("BEGIN IMMEDIATE")
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(draft)) as copy:
            shutil.copymode(path, draft)
            source.backup(copy)
        yield


def _migrate(path: Path) -> None:
    """Create or upgrade the store in a draft, and rename that into place.

    MLflow would migrate the store itself, and a migration that is raced or interrupted never opens again.
    """
    from mlflow import MlflowClient

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if _is_ready(path):
            return
        upgrading = _is_created(path)
        action = "Upgrading" if upgrading else "Creating"
        terminal.say(f"{action} the MLflow store {terminal.short_path(path)}; this happens once.")
        draft = path.with_name(f".draft-{os.urandom(4).hex()}-{path.name}")
        try:
            with _copied(path, draft) if upgrading else nullcontext(), _drafting(draft):
                MlflowClient(url(draft)).search_experiments(max_results=1)
            draft.replace(path)
        finally:
            _remove_drafts(path)


def _follow_move(path: Path) -> None:
    """Update the absolute paths that MLflow records, if the store and its artifacts moved together."""
    new = artifacts(path)
    with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as database, database:
        elsewhere = database.execute(
            "SELECT experiment_id, artifact_location FROM experiments "
            "WHERE artifact_location LIKE ? AND artifact_location != ?",
            (f"file:%/{ARTIFACTS}", new),
        )
        for experiment, old in elsewhere.fetchall():
            runs = database.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", (experiment,))
            came_along = any((path.parent / ARTIFACTS / run).is_dir() for (run,) in runs.fetchall())
            if came_along or not Path(url2pathname(urlsplit(old).path)).parent.exists():
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment)
                )
            for table, column in _LOCATIONS if came_along else ():
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old || '/') = 1",
                    {"old": old, "new": new},
                )


def prepare(path: Path) -> None:
    """Create the store if need be, upgrade it if an older MLflow made it, and mend its paths if it moved."""
    if not _is_ready(path):
        _migrate(path.resolve())  # a link keeps pointing at its file
    with suppress(sqlite3.OperationalError):  # one that is read-only can still be read
        _follow_move(path)
