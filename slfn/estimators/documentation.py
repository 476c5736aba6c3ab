"""Writing an estimator's numpydoc sections from its fields, so that each default stands only once."""

import re
import textwrap
from dataclasses import Field, fields
from inspect import cleandoc, formatannotation
from typing import NamedTuple, TypeVar

from slfn.core.setting_fields import help_text
from slfn.estimators.parameters import BY_TOPIC

Estimator = TypeVar("Estimator", bound=type)

_ENTRY = re.compile(r"^(\w+) : (.*)\n((?:    .*\n)+)", re.MULTILINE)
_ATTRIBUTES_HEADING = "Attributes\n----------\n"
_SHARED_ATTRIBUTES = """\
params_ : dict
    Every setting that had an effect, with "auto" resolved. Its "hidden" counts all the members' units.
history_ : list of dict
    The learning curve: each epoch's "epoch", "seconds", "loss" and "val_error".
search_ : dict or None
    The candidates that the fit tried, and the one that it chose.
widths_ : list of dict
    For hidden="smallest" or `max_bytes`: each width's "hidden", "bytes" and "val_score".
stop_reason_ : str
    Why training ended: "epochs", "patience", "finished" or "diverged".
n_iter_ : int
    The number of epochs that were run.
coefs_, intercepts_ : list of two ndarrays
    The weights and the biases of an ordinary network's two layers, with the scaling folded in.
feature_importances_ : ndarray of shape (n_features,)
    Each column's share of the mean absolute Shapley value. They add up to 1.
n_features_in_ : int
    The number of input columns.
feature_names_in_ : ndarray of str
    Their names, if X was a table.
"""


class Parameter(NamedTuple):
    """The documentation of one parameter."""

    topic: str
    name: str
    values: str  # its type and its limits
    default: str
    description: str


def parameters_of(estimator: type) -> list[Parameter]:
    """Describe an estimator's parameters, in the order of their topics."""
    declared = {field.name: field for field in fields(estimator) if field.init}
    parameters = []
    for topic, entries in BY_TOPIC.items():
        for name, values, description in _ENTRY.findall(entries):
            if field := declared.pop(name, None):
                parameters.append(
                    Parameter(topic, name, values, _default(field), cleandoc(f"\n{description}"))
                )
    return parameters + [_from_help_text(field) for field in declared.values()]


def documented(estimator: Estimator) -> Estimator:
    """Add the parameters and the shared attributes to a docstring, which must have an Attributes section."""
    lines = ["Parameters", "----------"]
    for parameter in parameters_of(estimator):
        lines.append(f"{parameter.name} : {parameter.values}, default={parameter.default}")
        lines.append(textwrap.indent(parameter.description, "    "))
    sections = "\n".join(lines) + f"\n\n{_ATTRIBUTES_HEADING}{_SHARED_ATTRIBUTES}"
    estimator.__doc__ = cleandoc(estimator.__doc__ or "").replace(_ATTRIBUTES_HEADING, sections)
    return estimator


def _default(field: Field[object]) -> str:
    return f'"{field.default}"' if isinstance(field.default, str) else repr(field.default)


def _from_help_text(field: Field[object]) -> Parameter:
    """Describe a parameter by its annotation and its line in `slfn --help`."""
    text = re.sub(r"\bnull\b", "None", help_text(field))
    values = formatannotation(field.type).replace(" | ", " or ")
    return Parameter("Other", field.name, values, _default(field), f"{text[:1].upper()}{text[1:]}.")
