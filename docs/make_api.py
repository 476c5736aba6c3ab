"""Writes api.md from the docstrings."""

import inspect
from dataclasses import fields
from pathlib import Path

import slfn
import slfn.testing
from slfn.estimators.base import meaning

PAGE = Path(__file__).with_name("api.md")
_TOP = """# API reference

`python docs/make_api.py` writes this page from the docstrings, which `help()` shows too.
[Python](python.md) has examples. [Plugins](plugins.md) lists the members of `slfn.Problem` and `slfn.Point`,
and all of `slfn.toolkit`.
"""


def _row(name: str, member: object) -> str:
    if inspect.isfunction(member):
        signature = inspect.signature(member)
        bare = [
            own.replace(annotation=own.empty) for own in signature.parameters.values() if own.name != "self"
        ]
        name += str(inspect.Signature(bare))
    summary = (inspect.getdoc(member) or "").partition("\nParameters\n-")[0]
    return f"| `{name}` | {' '.join(summary.split())} |"


def _table(title: str, rows: list[str], head: str = "| name | |\n|---|---|") -> str:
    return "\n".join([f"## {title}\n", head, *rows, ""])


def _members(cls: type) -> list[str]:
    """Rows for the methods and properties that slfn defines, and not scikit-learn."""
    names = {name for own in cls.__mro__ if own.__module__.startswith("slfn.") for name in vars(own)}
    found = {name: inspect.getattr_static(cls, name) for name in sorted(names) if not name.startswith("_")}
    found = {name: getattr(own, "fn", own) for name, own in found.items()}  # from `available_if`
    return [
        _row(name, own) for name, own in found.items() if inspect.isfunction(own) or isinstance(own, property)
    ]


def page() -> str:
    classifier, regressor = map(_members, (slfn.SLFNClassifier, slfn.SLFNRegressor))
    shared = {own.name for own in fields(slfn.SLFNRegressor)}
    parameters = [
        f"| `{own.name}` | `{own.default!r}` | {meaning(own)}{' For classes.' * (own.name not in shared)} |"
        for own in fields(slfn.SLFNClassifier)
        if own.init
    ]
    names = ["load", "sweep", "results", "report", "SlfnError", "SlfnWarning"]
    tables = [
        _table("The estimators' parameters", parameters, "| name | default | |\n|---|---|---|"),
        _table("Both estimators", [row for row in classifier if row in regressor]),
        _table("`slfn.SLFNClassifier`", [row for row in classifier if row not in regressor]),
        _table("`slfn.SLFNRegressor`", [row for row in regressor if row not in classifier]),
        _table("`slfn`", [_row(name, getattr(slfn, name)) for name in names]),
        _table("`slfn.testing`", [_row(name, getattr(slfn.testing, name)) for name in slfn.testing.__all__]),
    ]
    return "\n".join([_TOP, *tables])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
