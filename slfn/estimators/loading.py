"""Loading an estimator from a model file."""

import ast
import os
import re
from contextlib import suppress
from typing import Any

from slfn import registry
from slfn.core.checks import AUTO
from slfn.data.class_weights import BALANCED
from slfn.estimators.models import SLFNClassifier, SLFNRegressor
from slfn.model.classification import ClassDecoder
from slfn.settings.settings import Settings


def load(path: str | os.PathLike[str]) -> SLFNClassifier | SLFNRegressor:
    """Read a model file, and return the fitted estimator. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file from `save`, or the model.npz of a run.

    Returns
    -------
    estimator : SLFNClassifier or SLFNRegressor
        It predicts as the saved one did.

    Raises
    ------
    SlfnError
        If the file is missing, damaged or of a newer format, or its activation is not installed.

    Examples
    --------
    >>> from slfn import SLFNClassifier, load
    >>> SLFNClassifier("elm", hidden=4).fit([[0.0], [1.0]] * 10, ["no", "yes"] * 10).save("model.npz")
    >>> load("model.npz").predict([[1.0]]).tolist()
    ['yes']
    """
    from slfn.model.file import load_model

    model = load_model(path)
    params = model.params
    estimator_class = SLFNClassifier if isinstance(model.decoder, ClassDecoder) else SLFNRegressor
    settings = {
        name: params[name]
        for name in estimator_class._setting_names()
        if name in params and name != "threads"
    }
    if "hidden" in settings:  # the file has the width of all the members together
        settings["hidden"] //= params.get("members", 1)
    if params.get("auto_ridge"):
        settings["ridge"] = AUTO
    if model.online_state is not None:  # `params` has the leading layer's, and not what was asked for
        settings |= {"half_life": model.online_state.half_life, "ridge": model.online_state.ridge}
    if settings.get("class_weight", BALANCED) != BALANCED:  # listed weights are recorded as text
        del settings["class_weight"]
    settings |= model.decoder.settings  # formats 1 and 2 do not name the positive class
    if "monotone" in settings:  # which is recorded as text too
        settings["monotone"] = ast.literal_eval(settings["monotone"])
    for kind in registry.GROUPS:
        settings[kind] = _recorded_plugin(kind, params)
    return estimator_class(**settings, random_state=params.get("seed", Settings.seed))._set_model(model)


def _parsed_list(value: Any) -> Any:
    """Undo the text in which a list of numbers is recorded."""
    if isinstance(value, str) and re.fullmatch(r"\[[-+.,e\d ]+\]", value):
        with suppress(SyntaxError, ValueError):
            return ast.literal_eval(value)
    return value


def _recorded_plugin(kind: str, params: dict[str, Any]) -> Any:
    """Recreate a plugin with its options. Return only its name if it has none set, or is not installed."""
    name = registry.without_module(params.get(kind, getattr(Settings, kind)))
    options = {
        path.partition(".")[2]: _parsed_list(value)
        for path, value in params.items()
        if path.startswith(f"{kind}.")
    }
    try:
        plugin = registry.create(kind, name, options)
        return name if plugin == registry.create(kind, name) else plugin
    except (ValueError, TypeError):
        return name
