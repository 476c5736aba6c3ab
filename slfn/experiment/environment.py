"""The environment variables that a command sets for MLflow and for its jobs, and takes back when it ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# MLflow reads these when it is imported or called, here and in the processes that we start.
MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # MLflow's own default waits minutes for a dead server
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


@contextmanager
def command_environment() -> Iterator[None]:
    """Set MLflow's variables where the user has not, and afterwards give the caller its environment back.

    Whatever is set inside is undone too: thread limits, proxy exceptions and hidden passwords.
    It also serves as a decorator.
    """
    original = dict(os.environ)
    os.environ.update(MLFLOW_DEFAULTS | original)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)
