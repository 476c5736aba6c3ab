"""Finding and opening the MLflow store. Outside this file, its address never holds a password."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from slfn import credentials
from slfn.errors import SlfnError
from slfn.experiment import OUTPUTS, terminal
from slfn.experiment.environment import command_environment
from slfn.experiment.tracking import sqlite_file

if TYPE_CHECKING:
    from mlflow import MlflowClient

PROBE_SECONDS = 3
_SQLITE = "sqlite:///"
_SQLITE_URL = re.compile(rf"(?s){_SQLITE}(?P<path>.*?)(?P<options>\?[^/]*=[^/]*)?")
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on a page for language models
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1")


def _sqlite_address(path: str, options: str = "") -> str:
    whole = os.path.abspath(os.path.expanduser(path))
    return _SQLITE + whole.replace("%", "%25").replace("?", "%3F") + options


def locate(uri: str | None) -> str:
    """Return the store's address in a form that is valid from any folder. A plain path is an SQLite file."""
    uri = str(uri or os.environ.get("MLFLOW_TRACKING_URI") or OUTPUTS / "mlflow.db")
    if match := _SQLITE_URL.fullmatch(uri):
        return _sqlite_address(unquote(match["path"]), match["options"] or "")
    if "://" not in uri and uri.endswith((".db", ".sqlite")):
        return _sqlite_address(uri)
    uri = credentials.hide(credentials.reveal(uri).rstrip("/"))
    if uri.startswith("file:") or ("://" not in uri and uri != "databricks"):
        raise SlfnError(f"{uri} is not an MLflow store. Set tracking.uri to FILE.db or to http://HOST:PORT.")
    return uri


def database(uri: str) -> Path | None:
    """Return the file behind an SQLite address, or None for any other address."""
    match = _SQLITE_URL.fullmatch(uri)
    return Path(unquote(match["path"])) if match else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def _database_port(uri: str) -> int | None:
    """Return the usual port for an address that starts DIALECT:// or DIALECT+DRIVER://."""
    return _DATABASE_PORTS.get(uri.partition(":")[0].partition("+")[0])


def shown(uri: str) -> str:
    """Format an address for a message or a link, without its login or query."""
    if path := database(uri):
        return terminal.short_path(path)
    return credentials.hide(uri).replace(f"{credentials.MASK}@", "").removesuffix(f"?{credentials.MASK}")


def for_mlflow(uri: str) -> str:
    """Return the address to connect to, with its password."""
    if match := _SQLITE_URL.fullmatch(uri):
        return sqlite_file.url(Path(unquote(match["path"]))) + (match["options"] or "")
    return credentials.reveal(uri)


def _bypass_proxy(host: str) -> None:
    """Exempt a local host from the proxy, which would look for it on the proxy's own machine."""
    hosts = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "").split(",")
    if host not in hosts and hosts != ["*"]:
        os.environ["no_proxy"] = ",".join(filter(None, [*hosts, host]))


def _ask_server(address: str) -> None:
    """Request a server's health page, with the certificates that MLflow will use."""
    import requests

    host = urlsplit(address).hostname or ""
    if _THIS_MACHINE.fullmatch(host):
        _bypass_proxy(host)
    insecure = os.environ.get("MLFLOW_TRACKING_INSECURE_TLS", "").lower() in ("true", "1")
    answer = requests.get(
        f"{address}/health",
        timeout=PROBE_SECONDS,
        cert=os.environ.get("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
        verify=not insecure and (os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH") or True),
    )
    if answer.status_code >= 500:
        answer.raise_for_status()


def probe(uri: str) -> None:
    """Refuse within seconds a server that is down, where MLflow would retry for minutes."""
    port = _database_port(uri)
    try:
        if is_server(uri):
            _ask_server(credentials.reveal(uri))
        elif port and (host := urlsplit(uri).hostname):
            socket.create_connection((host, urlsplit(uri).port or port), PROBE_SECONDS).close()
    except (OSError, ValueError) as error:
        raise SlfnError(
            f"The tracking server at {shown(uri)} does not answer ({cause(_root_cause(error))}). "
            "Start it, or set tracking.uri to another store."
        ) from None


def _root_cause(error: BaseException) -> BaseException:
    """Return the first error of a chain, which Requests wraps three deep."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


def cause(error: BaseException) -> str:
    """Summarise a library's error in a few words, without any password."""
    text = str(error.__cause__ if isinstance(error, SlfnError) and error.__cause__ else error)
    gist = re.search(r"\(sqlite3\.\w+\) (.*)", text) or re.search(r"(\S.*)", text)
    return credentials.redact(gist[1])[:160] if gist else type(error).__name__


@contextmanager
def one_line_errors(uri: str) -> Iterator[None]:
    """Turn any failure of the store into one line for the user."""
    try:
        yield
    except SlfnError:
        raise
    except Exception as error:  # MLflow passes on what its database drivers and HTTP clients raise
        raise SlfnError(
            f"Cannot use the MLflow store {shown(uri)} ({cause(error)}). "
            "Check that it is a store, writable and with room, or set tracking.uri to another."
        ) from None  # a notebook would print the cause, with the address in it


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Filter out the errors that MLflow also raises, which it logs with their tracebacks."""
    return record.exc_info is None


def open_client(uri: str | None) -> "MlflowClient":
    """Open a client of the store, which is first created or upgraded if it is a file."""
    uri = locate(uri)
    probe(uri)
    with one_line_errors(uri):
        with command_environment():  # MLflow starts its telemetry as it is imported
            from mlflow import MlflowClient

        logging.getLogger("mlflow.store.db.utils").addFilter(_is_worth_showing)
        logging.getLogger("alembic").setLevel(logging.WARNING)  # MLflow 3.9 lets it report each opening
        if path := database(uri):
            sqlite_file.prepare(path)
        if path or _database_port(uri):
            _try_database(for_mlflow(uri))
        return MlflowClient(for_mlflow(uri))


def _try_database(url: str) -> None:
    """Connect once, since MLflow would retry a wrong password for two minutes."""
    from sqlalchemy import NullPool, create_engine

    create_engine(url, poolclass=NullPool).connect().close()


def open_experiment(client: "MlflowClient", name: str) -> str:
    """Return the id of an experiment, and create it if need be."""
    from mlflow.exceptions import MlflowException

    uri = client.tracking_uri
    with one_line_errors(uri):
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            path = database(uri)
            artifacts = sqlite_file.artifacts(path) if path else None
            try:
                return client.create_experiment(name, artifacts, _KIND)
            except MlflowException:  # another process may be a moment ahead
                experiment = client.get_experiment_by_name(name)
                if experiment is None:
                    raise
    if experiment.lifecycle_stage != "active":
        raise SlfnError(
            f"The MLflow experiment {name} was deleted, and keeps its name. Set tracking.experiment to "
            f"another, or restore it with `mlflow experiments restore -x {experiment.experiment_id}`."
        )
    return experiment.experiment_id
