"""Conversion between dotted keys and OmegaConf's nested configs. Only an `Interpolation` is resolved."""

import json
import re
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from slfn import registry
from slfn.experiment.config import keys
from slfn.experiment.config.keys import Flat
from slfn.experiment.config.words import Interpolation

NAME = "_name_"  # the choice in a group; spelt so that it cannot clash with a plugin's option
GROUPS = (*registry.GROUPS, "data")


def escaped(value: Any) -> Any:
    """Escape a value so that OmegaConf reads it back unchanged, unless it is an `Interpolation`."""
    if isinstance(value, list | tuple):
        return list(map(escaped, value))
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, Interpolation):
        return "".join(value)
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def tree(flat: Flat) -> dict[str, Any]:
    """Nest dotted keys as a config has them."""
    root: dict[str, Any] = {}
    for key, value in flat.items():
        *branches, leaf = (key, NAME) if key in GROUPS else key.split(".")
        node = root
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = escaped(value)
    return root


def dotted(config: DictConfig, resolve: bool = False) -> Flat:
    """Flatten a config into dotted keys, without Hydra's own section."""
    nodes: Any = OmegaConf.to_container(config, resolve=resolve)
    nodes.pop("hydra", None)
    return {key.removesuffix(f".{NAME}"): value for key, value in keys.flatten(nodes).items()}


def _is_unfilled(value: object) -> bool:
    return any(map(_is_unfilled, value)) if isinstance(value, list) else isinstance(value, Interpolation)


def interpolate(flat: Flat) -> Flat:
    """Resolve each ${KEY}. A config is slow to build, so it gets only the settings that are mentioned."""
    unfilled = {key: value for key, value in flat.items() if _is_unfilled(value)}
    if not unfilled:
        return flat
    mentioned = set(re.findall(r"\w+", repr(unfilled)))
    needed = {key: value for key, value in flat.items() if key.partition(".")[0] in mentioned}
    filled = dotted(OmegaConf.create(tree(needed)), resolve=True)
    return flat | {key: filled[key] for key in unfilled}


def as_yaml(nodes: object) -> str:
    """Format plain data as YAML, with LibYAML if it is there. OmegaConf's way would dominate a small job."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    plain = json.loads(json.dumps(nodes, default=str))
    return yaml.dump(plain, Dumper=dumper, sort_keys=False, allow_unicode=True)


def config_yaml(config: DictConfig, part: str = "all") -> str:
    """Format a config as YAML. `part` is job, hydra or all, as for --cfg."""
    keep = [key for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
    return OmegaConf.to_yaml(OmegaConf.masked_copy(config, list(map(str, keep))))
