"""What one job is asked to do: from Hydra's config to flat keys, and from those to objects."""

import types
import typing
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from omegaconf import DictConfig, OmegaConf

from slfn import registry
from slfn.data.config import DataConfig
from slfn.errors import SlfnError
from slfn.experiment.config import keys
from slfn.experiment.config.adapter import NAME
from slfn.fit.settings import Settings

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a word",
    type(None): "null",
}


def _pinned(flat: dict[str, Any], pins: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Lay one algorithm's entry of `per_algo` over the config, except where the command line has spoken."""
    pins = {key: value for key, value in pins.items() if key not in typed}
    for kind in registry.GROUPS.keys() & pins.keys():
        if pins[kind] != flat[kind]:  # the options belonged to the plugin that is replaced
            flat = {
                key: value for key, value in flat.items() if key in typed or not key.startswith(f"{kind}.")
            }
    return {**flat, **pins}


def _without_stale_options(flat: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Drop a preset's options that the plugin named on the command line does not have."""
    stale = set()
    for kind in registry.GROUPS.keys() & set(typed):
        with suppress(SlfnError):  # a broken plugin is reported when it is created
            extra = keys.under(kind, flat).keys() - keys.option_defaults(kind, flat[kind]).keys()
            stale |= {f"{kind}.{option}" for option in extra}
    return {key: value for key, value in flat.items() if key in typed or key not in stale}


def requested(config: DictConfig, typed: Collection[str]) -> dict[str, Any]:
    """The keys that say what a job computes. `typed` are those that stood on the command line."""
    nodes = {str(key): config[key] for key in config if key != "hydra"}
    tree = {
        k: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for k, v in nodes.items()
    }
    flat = {key.removesuffix(f".{NAME}"): value for key, value in keys.flatten(tree).items()}
    pins = keys.under(f"per_algo.{flat['algo']}", flat)
    elsewhere = {"per_algo", *(field.name for field in fields(keys.Control))}
    flat = {key: value for key, value in flat.items() if key.partition(".")[0] not in elsewhere}
    spoken = {key for key in typed if f"per_algo.{flat['algo']}.{key}" not in typed}
    return _without_stale_options(_pinned(flat, pins, spoken), typed)


def control(config: DictConfig) -> keys.Control:
    for key in config.tracking:
        keys.check_key(f"tracking.{key}")
    return keys.Control(keys.Tracking(**config.tracking), config.scheduler, config.rerun)


def _as_annotated(key: str, value: Any, hint: Any) -> Any:
    """Check a value against an annotation of plain types. Any other annotation is the plugin's to check."""
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    allowed = typing.get_args(hint) if union else (hint,)
    if isinstance(value, list) and tuple in (hint, typing.get_origin(hint)):
        return tuple(value)
    if type(value) in allowed or not all(option in _TYPE_NAMES for option in allowed):
        return value
    if type(value) is int and float in allowed:
        return float(value)
    wanted = " or ".join(_TYPE_NAMES[option] for option in allowed)
    raise SlfnError(f"{key}={value} is not valid: set {key} to {wanted}.")


def _annotations(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls)
    except NameError:  # annotated with a name that only type checkers import
        return {}


def check_options(kind: str, name: str, options: Collection[str]) -> None:
    if keys.is_auto(kind, name):
        for option in options:
            raise SlfnError(f"{kind}.{option} is an option of one plugin: name it with {kind}=NAME.")
    elif unknown := [option for option in options if option not in keys.option_defaults(kind, name)]:
        known = list(keys.option_defaults(kind, name))
        raise SlfnError(
            f"{kind}={name} has no option {unknown[0]}.{registry.suggestion(unknown[0], known)} "
            f"Its options: {', '.join(known) or 'none'}."
        )


def _plugin(kind: str, flat: dict[str, Any]) -> Any:
    name, options = flat[kind], keys.under(kind, flat)
    check_options(kind, name, options)
    if keys.is_auto(kind, name):
        return name
    hints = _annotations(registry.find(kind, name).load())
    changes = {key: _as_annotated(f"{kind}.{key}", value, hints.get(key)) for key, value in options.items()}
    try:
        return registry.create(kind, name, changes)
    except SlfnError:
        raise
    except (ValueError, TypeError) as error:  # a plugin's own check
        raise SlfnError(f"{kind}={name} refuses its options: {error}") from error


@dataclass
class Request:
    settings: Settings
    data: DataConfig

    @classmethod
    def of(cls, flat: dict[str, Any]) -> "Request":
        """Create the plugins, and refuse whatever is wrong without a look at the data."""
        for key in flat:
            keys.check_key(key)
        values = {field.name: flat[field.name] for field in fields(Settings)}
        settings = Settings(**{**values, **{kind: _plugin(kind, flat) for kind in registry.GROUPS}})
        data = DataConfig(name=flat["data"], **keys.under("data", flat))
        from slfn.fit import fitting

        fitting.check(settings)
        return cls(settings, data)
