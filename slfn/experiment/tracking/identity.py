"""Digests and versions that tell whether two jobs have the same settings, data and code."""

import hashlib
import json
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

from slfn import registry
from slfn.experiment.config.plugins import plain_options
from slfn.experiment.tracking import source_code

_LIBRARIES = ("slfn", "numpy", "scipy", "numba", "scikit-learn", "pandas")


def digest(value: object) -> str:
    """Hash a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def libraries() -> dict[str, str]:
    """Return the numerical libraries' versions, and a digest of slfn's source, which any edit changes."""
    installed = {name: version(name) for name in _LIBRARIES}
    source_digest = digest(source_code.package_files("slfn"))
    return {"python": platform.python_version(), **installed, "source": source_digest}


def _opaque_options(plugin: object) -> dict[str, object]:
    """Return a plugin's options that the command line cannot spell, such as a function."""
    plain = plain_options(plugin)
    return {name: value for name, value in registry.options(plugin).items() if name not in plain}


def source(plugin: object) -> str:
    """Hash a plugin's class, all that it imports, and its opaque options."""
    return digest(source_code.describe(type(plugin), _opaque_options(plugin)))


def versions(plugins: Mapping[str, object]) -> dict[str, str]:
    """Return the versions of the libraries, and of each plugin that is more than slfn's own code."""
    by_name = dict(libraries())
    for kind, plugin in sorted(plugins.items()):
        module = type(plugin).__module__
        if not module.startswith("slfn.") or _opaque_options(plugin):
            registered = registry.registered(kind, plugin)
            by_name[kind] = f"{registered.origin if registered else module} source {source(plugin)}"
    return by_name
