"""What makes two jobs the same one: their settings, their data and the code that runs them."""

import hashlib
import json
import platform
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from slfn import registry
from slfn.experiment.config import keys

_LIBRARIES = ("slfn", "numpy", "scipy", "numba", "scikit-learn", "pandas")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def _source(package: str) -> str:
    """A digest of a loaded package's Python files. An edit changes it, though the version number stays."""
    module = sys.modules[package]
    files = [file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")]
    files = [file for file in files if file.is_file()] or [Path(module.__file__ or "")]
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)])


@cache
def _libraries() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def versions(flat: dict[str, Any]) -> dict[str, str]:
    """The versions of slfn, of the libraries that compute, and of the plugins that a job names."""
    found = {**_libraries(), "source": _source("slfn")}
    for kind in registry.GROUPS:
        if not keys.is_auto(kind, flat[kind]):
            plugin = registry.find(kind, flat[kind])
            package = plugin.load().__module__.partition(".")[0]
            if package != "slfn":
                found[kind] = f"{plugin.origin} source {_source(package)}"
    return found
