"""One job's settings, merged from the defaults, a preset, a suite's row and the command line."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from slfn import registry
from slfn.core.baseline import concerns_baselines
from slfn.errors import SlfnError
from slfn.experiment.config import keys, plugins, trees
from slfn.experiment.config.keys import Flat


@dataclass(frozen=True)
class Spec:
    """One job's settings by their dotted keys, not yet checked."""

    keys: Flat  # every setting that affects what the job computes
    objects: dict[str, object] = field(default_factory=dict)  # the plugins that were given as objects
    preset: str | None = None
    label: str | None = None  # a suite's name for the data

    @property
    def requested(self) -> Flat:
        """The settings as a result records them."""
        if self.label is None:
            return self.keys
        named = {} if self.keys["data"] in ("file", self.label) else {"data.name": self.keys["data"]}
        return self.keys | {"data": self.label} | named

    @property
    def identity(self) -> str:
        """A string that two jobs of one command share only if they are the same job."""
        return repr(
            [sorted(self.keys.items()), list(map(id, self.objects.values())), self.preset, self.label]
        )


def _merged(layers: Sequence[Flat]) -> Flat:
    return {key: value for layer in layers for key, value in layer.items()}


def _per_algo(layers: Sequence[Flat], algo: str) -> Flat:
    return keys.under(f"per_algo.{algo}", _merged(layers))


def _options(kind: str, plugin: object, preset: Sequence[Flat], given: Flat) -> Flat:
    """Return a plugin's options. One that a preset set for another plugin counts only if this one has it."""
    asked = keys.under(kind, given)
    plugins.check_options(kind, plugin, asked)
    options = {}
    meant_for = keys.defaults()[kind]
    with suppress(SlfnError):  # a broken plugin fails its own jobs, and no others
        options = plugins.option_defaults(kind, plugin)
    for layer in preset:
        meant_for = layer.get(kind, meant_for)
        inherited = keys.under(kind, layer)
        options |= {
            name: value for name, value in inherited.items() if name in options or meant_for == plugin
        }
    return {f"{kind}.{name}": value for name, value in (options | asked).items()}


def from_layers(preset: Sequence[Flat], given: Sequence[Flat], label: str | None = None) -> Spec:
    """Merge layers of settings into one job's.

    Later layers win. Within the preset's layers, and within the user's, `per_algo` wins for its algorithm.
    """
    algo = plugins.name_of("algo", _merged([keys.defaults(), *preset, *given])["algo"])
    preset = [*preset, _per_algo(preset, algo)]
    asked = _merged([*given, _per_algo(given, algo)])
    everything = _merged([keys.defaults(), *preset, asked])
    elsewhere = {"experiment", *keys.of_section(keys.Control)}
    flat = {
        key: value
        for key, value in everything.items()
        if not (key in elsewhere or keys.is_option(key) or key.startswith("per_algo."))
    }
    baseline = plugins.names_baseline(flat["algo"])
    kinds = ["algo"] if baseline else registry.GROUPS
    objects = {kind: flat[kind] for kind in kinds if not isinstance(flat[kind], str)}
    for kind in kinds:
        flat |= _options(kind, flat[kind], preset, asked) | {kind: plugins.name_of(kind, flat[kind])}
    flat = {
        key: value
        for key, value in trees.interpolate(flat).items()
        if concerns_baselines(key) or not baseline
    }
    return Spec(flat, objects, everything.get("experiment"), label)
