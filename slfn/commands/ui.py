"""The `slfn ui` command, which starts MLflow's UI on the right store and prints the link to the runs."""

import argparse
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from slfn.commands.ui_server import HOST, running_server
from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.experiment.tracking import store, view

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_PORT = 5000
_ANY_FREE_PORT = 0
_DEFAULT_EXPERIMENT_ID = "0"


def _free_port(requested: int | None) -> int:
    candidates = (DEFAULT_PORT, _ANY_FREE_PORT) if requested is None else (requested,)
    for port in candidates:
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as listener:
            return listener.getsockname()[1]
    raise SlfnError(f"Port {requested} is not free. Give another, or leave --port out.")


def _experiment_id(client: "MlflowClient", name: str | None) -> str:
    """Return the ID of the named experiment, or else of the one with the latest run."""
    ids = {experiment.name: experiment.experiment_id for experiment in client.search_experiments()}
    if name is None:
        latest_runs = client.search_runs(list(ids.values()), max_results=1)
        return latest_runs[0].info.experiment_id if latest_runs else _DEFAULT_EXPERIMENT_ID
    if name not in ids:
        raise SlfnError(f"There is no experiment named {name}. Choose from {', '.join(ids)}.")
    return ids[name]


def _print_link(address: str, page: str) -> None:
    terminal.say(f"The runs are at {address}{page}")
    if view.VIEW_PARAMETER in page:  # MLflow applies a shared view once, and only the browser can store it
        terminal.say('Click "Override saved view" there to keep the columns after Back or a reload.')


def _show_runs(uri: str | None, experiment: str | None, port: int | None) -> int:
    uri = store.locate(uri)
    database = store.database(uri)
    if database and not database.exists():
        raise SlfnError(
            f"There is no store {store.shown(uri)}. Train first, go to where you did, or give --uri."
        )
    client = store.open_client(uri)
    with store.one_line_errors(uri):
        page = view.runs_page(client, _experiment_id(client, experiment))
    if store.is_server(uri):
        _print_link(store.shown(uri), page)
        return 0
    port = _free_port(port)
    terminal.say(f"Starting the MLflow UI on {store.shown(uri)}")
    with suppress(KeyboardInterrupt), running_server(uri, port) as server:
        _print_link(server.address, page)
        terminal.say("Ctrl-C stops the UI.")
        return server.wait_until_stopped()
    return 0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("slfn ui", description="Browse and compare runs in the MLflow UI.")
    parser.add_argument("--uri", help="the store, as tracking.uri (default: the one that runs log to)")
    parser.add_argument("--experiment", help="the experiment to link to (default: that of the latest run)")
    parser.add_argument("--port", type=int, help=f"on {HOST} (default: {DEFAULT_PORT}, or any free one)")
    args = parser.parse_args(argv)
    return _show_runs(args.uri, args.experiment, args.port)
