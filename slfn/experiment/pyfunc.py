"""The adapter between a model file and `mlflow.pyfunc.load_model`, `mlflow models serve` and `predict`."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from mlflow.exceptions import BAD_REQUEST, MlflowException

from slfn.errors import SlfnError
from slfn.explanation.table import ContributionTable
from slfn.model.answer_table import AnswerTable
from slfn.model.classification import ClassDecoder

if TYPE_CHECKING:
    from slfn.estimators import SLFNClassifier, SLFNRegressor

# What a request may ask for, as `slfn predict` may, with the defaults.
PARAMS: dict[str, Any] = {"probabilities": False, "interval": 0.0, "explain": False}


class RequestError(MlflowException, SlfnError):
    """A request that cannot be answered. MLflow's server shows the client the text of no other exception."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


@dataclass
class ServedModel:
    """A fitted estimator with the interface that MLflow's pyfunc flavour calls."""

    estimator: "SLFNClassifier | SLFNRegressor"
    on_request: Callable[[], None] = lambda: None

    def get_raw_model(self) -> "SLFNClassifier | SLFNRegressor":
        return self.estimator

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> np.ndarray | pd.DataFrame:
        """Return the predictions alone, or a table like that of `slfn predict` if `params` ask for more."""
        self.on_request()
        try:
            return self._answer(self._as_input(rows), PARAMS | (params or {}))
        except (ValueError, TypeError) as error:
            raise RequestError(str(error)) from error

    def _as_input(self, rows: Any) -> Any:
        """Turn any of MLflow's request formats into a table or a matrix, as the model was fitted on."""
        if isinstance(rows, Mapping):
            rows = pd.DataFrame(
                {name: list(map(_plain, np.atleast_1d(column))) for name, column in rows.items()}
            )
        elif isinstance(rows, list) and all(isinstance(record, Mapping) for record in rows):
            records = [{name: _plain(cell) for name, cell in record.items()} for record in rows]
            rows = pd.DataFrame(records)
        if self.estimator.model_.pipeline.takes_arrays:
            return _as_matrix(rows)
        names = getattr(self.estimator, "feature_names_in_", ())
        if isinstance(rows, list | np.ndarray) and np.shape(rows)[1:] == (len(names),):
            return pd.DataFrame(np.asarray(rows, object).tolist(), columns=names)
        return rows

    def _answer(self, rows: Any, params: dict[str, Any]) -> np.ndarray | pd.DataFrame:
        if params == PARAMS:
            return self.estimator.predict(rows)
        model = self.estimator.model_
        if params["probabilities"] and not isinstance(model.decoder, ClassDecoder):
            raise SlfnError("A regression model has no probabilities. Ask for an interval.")
        table = AnswerTable(model, params["probabilities"], params["interval"] or None)
        answer = model.answer(rows).warned()
        header, columns = table.header, table.columns(answer)
        if params["explain"]:
            contributions = ContributionTable(model)
            header, columns = header + contributions.header, columns + contributions.columns(answer)
        return pd.DataFrame(dict(zip(header, columns, strict=True)))


def _plain(cell: Any) -> Any:
    """Return a cell as a Python value. MLflow wraps each value of a record in an array."""
    return np.asarray(cell).tolist()


def _as_matrix(rows: Any) -> Any:
    """Convert a table or nested lists to floats, with NaN for a null or an empty cell."""
    if isinstance(rows, pd.DataFrame):
        return rows.mask(rows == "").to_numpy(float, na_value=np.nan)
    if isinstance(rows, list) or (isinstance(rows, np.ndarray) and rows.dtype.hasobject):
        return np.asarray(rows, float)
    return rows


def _parse_csv_as_text(csv_input: str | IO[str], schema: object = None) -> pd.DataFrame:
    """Read a CSV request with every cell as text, for the model to parse as it did its training rows."""
    try:
        return pd.read_csv(csv_input, dtype=str, keep_default_na=False, index_col=False)
    except ValueError as error:
        raise RequestError(f"The request is not valid CSV: {error}") from error


def _replace_csv_parser() -> Callable[[], None]:
    """Replace MLflow's CSV parser, if MLflow is loading the model in order to score requests with it alone.

    That parser reads the category `None` as a missing value, whatever the signature says. Any other program
    that loads the model keeps MLflow as it is. Returns the function to call once a request has been parsed.
    """
    scoring_server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    is_server = "mlflow.pyfunc.scoring_server.app" in sys.modules
    is_batch = os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT") == "true"
    if scoring_server is None or not (is_server or is_batch):
        return lambda: None
    original = scoring_server.parse_csv_input
    scoring_server.parse_csv_input = _parse_csv_as_text

    def restore() -> None:
        if not is_server:  # `mlflow.models.predict` scores one request, perhaps inside the user's program
            scoring_server.parse_csv_input = original

    return restore


def _load_pyfunc(path: str) -> ServedModel:
    """Load a model file for MLflow, which calls this function by name for every model ever logged."""
    from slfn.estimators import load

    estimator = load(path)
    estimator.model_.warm_up()  # a server would time its first request out while kernels compile
    return ServedModel(estimator, on_request=_replace_csv_parser())
