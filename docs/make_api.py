"""Writes api.md and parameters.md from the docstrings."""

import inspect
import re
from dataclasses import fields, is_dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import slfn
import slfn.testing
from slfn import registry
from slfn.core.baseline import is_baseline
from slfn.estimators.documentation import parameters_of

FOLDER = Path(__file__).parent
_API_TOP = """# API reference

`python docs/make_api.py` writes this page from the docstrings. `help()` shows them whole, with their
arguments. [Parameters](parameters.md) has a page of its own, and [Python](python.md) has examples.
[Plugins](plugins.md) lists the members of `slfn.Problem` and `slfn.Point`, and all of `slfn.toolkit`.
"""
_PARAMETERS_TOP = """# Parameters

These are the parameters of `SLFNClassifier` and `SLFNRegressor`, as `help()` shows them. `python
docs/make_api.py` writes this page. [Coming from LightGBM](migrating.md) says what to tune for which aim.

On the command line, write `algo.step=0.01` for `algo__step`, `null` for `None` and `seed` for `random_state`.
`image_shape` and `verbose` are for Python alone. `slfn --help` also lists the settings that only the command
line has.
"""
_OPTIONS_TOP = """## Options of the plugins

Name the plugin, and then set its option: `SLFNRegressor("adam").set_params(algo__step=0.01)`. Here `step` is
the learning rate, `decay` the weight decay and `batch` the batch size. [Algorithms](algorithms.md) has the
formulas, and the rules of `auto`.
"""
_NUMPYDOC_HEADING = re.compile(r"\n\w[\w ]*\n-{3,}\n")


def _summary(documented: object) -> str:
    """Return a docstring on one line, up to its first numpydoc section."""
    return " ".join(_NUMPYDOC_HEADING.split(inspect.getdoc(documented) or "")[0].split())


def _row(*cells: str) -> str:
    return f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"


def _table(heading: str, columns: list[str], rows: list[str]) -> str:
    return "\n".join([heading, _row(*columns), "|---" * len(columns) + "|", *rows, ""])


def _api_row(name: str, member: object) -> str:
    if inspect.isfunction(member):
        arguments = inspect.signature(member).parameters.values()
        bare = [
            argument.replace(annotation=argument.empty) for argument in arguments if argument.name != "self"
        ]
        name += str(inspect.Signature(bare))
    return _row(f"`{name}`", _summary(member))


def _member_rows(estimator: type) -> list[str]:
    """Return rows for the methods and properties that slfn defines, and not scikit-learn."""
    ours = [base for base in estimator.__mro__ if base.__module__.startswith("slfn.")]
    rows = []
    for name in sorted({name for base in ours for name in vars(base) if not name.startswith("_")}):
        member = inspect.getattr_static(estimator, name)
        member = getattr(member, "fn", member)  # from `available_if`
        if inspect.isfunction(member) or isinstance(member, property):
            rows.append(_api_row(name, member))
    return rows


def api_page() -> str:
    classifier = _member_rows(slfn.SLFNClassifier)
    regressor = _member_rows(slfn.SLFNRegressor)
    names = ["load", "sweep", "results", "report", "SlfnError", "SlfnWarning"]
    sections = {
        "Both estimators": [row for row in classifier if row in regressor],
        "`slfn.SLFNClassifier`": [row for row in classifier if row not in regressor],
        "`slfn.SLFNRegressor`": [row for row in regressor if row not in classifier],
        "`slfn`": [_api_row(name, getattr(slfn, name)) for name in names],
        "`slfn.testing`": [_api_row(name, getattr(slfn.testing, name)) for name in slfn.testing.__all__],
    }
    tables = [_table(f"## {title}\n", ["name", "what it does"], rows) for title, rows in sections.items()]
    return "\n".join([_API_TOP, *tables])


def _option_rows() -> list[str]:
    """Return a row for each built-in plugin that has options."""
    rows = []
    for kind in registry.GROUPS:
        for name in sorted(
            plugin.name for plugin in registry.plugins(kind) if plugin.origin.startswith("slfn ")
        ):
            plugin = registry.create(kind, name)
            if is_dataclass(plugin) and fields(plugin) and not is_baseline(plugin):
                options = ", ".join(
                    f"`{option}={value}`" for option, value in registry.options(plugin).items()
                )
                rows.append(_row(f"`{kind}={name}`", options, _summary(plugin)))
    return rows


def parameters_page() -> str:
    shared = parameters_of(slfn.SLFNRegressor)
    tables = []
    for topic, parameters in groupby(parameters_of(slfn.SLFNClassifier), attrgetter("topic")):
        rows = []
        for parameter in parameters:
            text = " ".join(parameter.description.split())
            text += "" if parameter in shared else " For the classifier only."
            rows.append(_row(f"`{parameter.name}`", parameter.values, f"`{parameter.default}`", text))
        tables.append(_table(f"## {topic}\n", ["parameter", "type and limits", "default", "meaning"], rows))
    options = _table(_OPTIONS_TOP, ["plugin", "options and defaults", "what it does"], _option_rows())
    return "\n".join([_PARAMETERS_TOP, *tables, options])


PAGES = {FOLDER / "api.md": api_page, FOLDER / "parameters.md": parameters_page}

if __name__ == "__main__":
    for path, make_page in PAGES.items():
        path.write_text(make_page(), "utf-8")
