"""The `slfn plugins` command, which lists the installed plugins and their options."""

import argparse

from slfn import registry
from slfn.errors import SlfnError
from slfn.experiment import terminal
from slfn.experiment.config import keys, plugins

# Pairs of the setting that selects a plugin, and the entry-point group that declares it.
GROUPS = [*registry.GROUPS.items(), ("algo", registry.BASELINES)]


def _description(kind: str, name: str, show_origin: bool) -> str:
    """Describe a plugin's options, or say why it cannot be loaded: a broken plugin harms no other."""
    try:
        defaults = plugins.option_defaults(kind, name)
    except SlfnError as error:
        return f"UNUSABLE: {error}"
    options = " ".join(keys.word_for(f"{kind}.{option}", value) for option, value in defaults.items())
    return f"({registry.find(kind, name).origin})  {options}" if show_origin else options


def listing(kind: str, group: str, show_origin: bool) -> list[str]:
    """Return a line for each plugin of an entry-point group."""
    names = dict.fromkeys(plugin.name for plugin in registry.plugins(kind, group))
    return [f"  {f'{kind}={name}':<24} {_description(kind, name, show_origin)}".rstrip() for name in names]


def main(argv: list[str]) -> int:
    argparse.ArgumentParser("slfn plugins", description="List the installed plugins.").parse_args(argv)
    for kind, group in GROUPS:
        terminal.say("\n".join([f"{group}:", *listing(kind, group, show_origin=True)]))
    for kind in registry.GROUPS:
        for name in plugins.names(kind):
            registry.find(kind, name)  # refuses a name that two plugins claim
    return 0
