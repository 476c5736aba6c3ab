"""Finding, creating and opening the MLflow store."""

import os
import re
import socket
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import FileLock

from slfn import credentials
from slfn.errors import SlfnError
from slfn.experiment import OUTPUTS
from slfn.experiment.run import terminal

if TYPE_CHECKING:
    from mlflow import MlflowClient

PROBE_SECONDS = 3
_SQLITE = "sqlite:///"
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def locate(uri: str | None) -> str:
    """The store's address, valid from any folder. A plain path means an SQLite file."""
    uri = credentials.hide(
        str(uri or os.environ.get("MLFLOW_TRACKING_URI") or OUTPUTS / "mlflow.db").rstrip("/")
    )
    if uri.startswith(_SQLITE) or ("://" not in uri and uri.endswith((".db", ".sqlite"))):
        return _SQLITE + os.path.abspath(os.path.expanduser(uri.removeprefix(_SQLITE)))
    if uri.startswith("file:") or ("://" not in uri and uri != "databricks"):
        raise SlfnError(f"{uri} is not an MLflow store. Set tracking.uri to FILE.db or to http://HOST:PORT.")
    return uri.rstrip("/")


def database(uri: str) -> Path | None:
    """The file behind an SQLite address."""
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def shown(uri: str) -> str:
    """The address without any password."""
    if path := database(uri):
        return terminal.short_path(path)
    scheme, separator, rest = uri.partition("://")
    return scheme + separator + rest.rpartition("@")[2]


def _ask_server(address: str) -> None:
    try:
        urllib.request.urlopen(f"{address}/health", timeout=PROBE_SECONDS).close()
    except urllib.error.HTTPError as answer:
        if answer.code >= 500:
            raise
    except urllib.error.URLError as error:
        if not isinstance(error.reason, ssl.SSLCertVerificationError):  # MLflow has its own settings for that
            raise


def probe(uri: str) -> None:
    """Refuse within seconds a server that is down, where MLflow would retry for minutes."""
    port = _DATABASE_PORTS.get(uri.partition(":")[0].partition("+")[0])
    try:
        if is_server(uri):
            _ask_server(shown(uri))
        elif port and (host := urlsplit(uri).hostname):
            socket.create_connection((host, urlsplit(uri).port or port), PROBE_SECONDS).close()
    except (OSError, HTTPException, ValueError) as error:
        raise SlfnError(
            f"The tracking server at {shown(uri)} does not answer ({getattr(error, 'reason', error)}). "
            "Start it, or set tracking.uri to another store."
        ) from error


def _create(path: Path) -> None:
    """Migrate a draft and rename it into place: a migration that is raced or killed leaves a ruin."""
    from mlflow import MlflowClient

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if _is_created(path):
            return
        terminal.say(f"Creating the MLflow store {shown(_SQLITE + str(path))}; this happens once.")
        for leftover in path.parent.glob(".draft-*"):
            if path.name in leftover.name:
                leftover.unlink()
        draft = path.with_name(f".draft-{os.urandom(4).hex()}-{path.name}")
        MlflowClient(_SQLITE + str(draft)).search_experiments(max_results=1)
        draft.replace(path)


def _is_created(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def cause(error: BaseException) -> str:
    """The gist of a library's error, without any password."""
    text = str(error.__cause__ if isinstance(error, SlfnError) and error.__cause__ else error)
    return re.sub(r"://[^/\s]*@", "://", text.strip().partition("\n")[0])[:160] or type(error).__name__


@contextmanager
def _one_line_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except SlfnError:
        raise
    except Exception as error:  # MLflow passes on what its database drivers and HTTP clients raise
        raise SlfnError(
            f"Cannot use the MLflow store {shown(uri)} ({cause(error)}). "
            "Check that it is a store, writable and with room, or set tracking.uri to another."
        ) from error


def open_client(uri: str | None) -> "MlflowClient":
    """A client of the store, which is created if it is a file that does not exist yet."""
    uri = locate(uri)
    probe(uri)
    with _one_line_errors(uri):
        from mlflow import MlflowClient

        if (path := database(uri)) and not _is_created(path):
            _create(path)
        return MlflowClient(credentials.reveal(uri))


def open_experiment(client: "MlflowClient", name: str) -> str:
    """The id of the experiment, which is created if need be."""
    from mlflow.exceptions import MlflowException

    uri = client.tracking_uri
    with _one_line_errors(uri):
        if (experiment := client.get_experiment_by_name(name)) is None:
            path = database(uri)
            artifacts = (path.parent / "artifacts").as_uri() if path else None
            with suppress(MlflowException):  # another process may be a moment ahead
                return client.create_experiment(name, artifacts)
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                return client.create_experiment(name, artifacts)
    if experiment.lifecycle_stage != "active":
        raise SlfnError(
            f"The MLflow experiment {name} was deleted, and keeps its name. Set tracking.experiment to "
            f"another, or restore it with `mlflow experiments restore -x {experiment.experiment_id}`."
        )
    return experiment.experiment_id
