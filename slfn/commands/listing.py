"""`slfn --help` and `slfn plugins`."""

import json
from typing import Any

from slfn import registry
from slfn.data.config import NAMES
from slfn.errors import SlfnError
from slfn.experiment.config import keys
from slfn.experiment.run import terminal

_USAGE = """\
Train, compare and ship single-hidden-layer networks.

  slfn [KEY=VALUE ...]                    train one network
  slfn [KEY=A,B ...] -m                   sweep over all combinations; skips the jobs that finished before
  slfn experiment=NAME -m                 run a preset
  slfn report [SWEEP]                     tables and plots of a sweep
  slfn ui                                 browse and compare runs
  slfn predict MODEL INPUT -o OUT.csv     predict the rows of a file
  slfn export MODEL -o OUT.c|OUT.onnx     write a model as C or ONNX
  slfn plugins                            list the plugins

For example: slfn algo=elm,wa_usa hidden=32,128 seed=0,1,2 -m
Each subcommand has its own --help. `--cfg job` shows a job's settings; `--hydra-help`, Hydra's flags."""

_MEANINGS = {
    "algo": "how the hidden layer is trained; its options are algo.OPTION",
    "activation": "the hidden units' function",
    "solver": "how the output weights are solved for",
    "init": "the hidden layer's starting point",
    "hidden": "the number of hidden units",
    "ridge": "the penalty on the output weights",
    "epochs": "the most epochs to train for",
    "patience": "stop after this many epochs without a better validation error; null for never",
    "subspace": "train in this many principal directions; null for all inputs",
    "scaling": "of inputs and regression targets: auto, standard or none",
    "output_bias": "whether the outputs have a bias",
    "dtype": "auto, float32 or float64",
    "threads": "the threads of one job",
    "seed": "fixes the split and the weights",
    "data": ", ".join(NAMES),
    "data.path": "with data=file: the table to train on",
    "data.test_path": "a table to test on, in place of held-out rows",
    "data.target": "a column's name, or position from 0, or [A,B]; null for the last",
    "data.task": "auto, classification or regression",
    "data.categorical": "columns to read as categories",
    "data.ignore": "columns to leave out",
    "data.stream": "read the file block by block: auto, true or false",
    "data.validation": "the share of rows to validate on; 0 for none",
    "data.paper_scaling": "scale a named regression set as Chen, Pung and Long do",
    "data.separator": "comma, semicolon, tab, pipe, space or one character",
    "data.decimal": "point or comma",
    "data.header": "whether the first row names the columns",
    "data.skip_rows": "lines above the table",
    "data.date_order": "dmy or mdy",
    "data.sheet": "of a workbook: a name, or a position from 0",
    "data.missing": "more words that mean a gap",
    "tracking.uri": "an SQLite file or a server; null for MLFLOW_TRACKING_URI or outputs/mlflow.db",
    "tracking.experiment": "the MLflow experiment",
    "scheduler": "the address of a Dask scheduler to train on",
    "rerun": "run a sweep's jobs even if they finished before",
}


def meaning(key: str) -> str:
    return _MEANINGS.get(key, "")


def _setting(key: str, value: Any) -> str:
    return f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"


def _plugin_lines(kind: str, origins: bool) -> list[str]:
    lines = []
    for name in dict.fromkeys(plugin.name for plugin in registry.plugins(kind)):
        try:
            options = " ".join(
                _setting(f"{kind}.{k}", v) for k, v in keys.option_defaults(kind, name).items()
            )
            origin = f"({registry.find(kind, name).origin})  " if origins else ""
            lines.append(f"  {_setting(kind, name):<24} {origin}{options}".rstrip())
        except SlfnError as error:
            lines.append(f"  {_setting(kind, name):<24} UNUSABLE: {error}")
    return lines


def print_plugins() -> int:
    """A broken plugin is named, and harms no other. A duplicate name is an error."""
    for kind in registry.GROUPS:
        terminal.say("\n".join([f"{registry.GROUPS[kind]}:", *_plugin_lines(kind, origins=True)]))
    for kind in registry.GROUPS:
        for plugin in registry.plugins(kind):
            registry.find(kind, plugin.name)
    return 0


def print_help() -> int:
    order = {key: place for place, key in enumerate(_MEANINGS)}
    defaults = sorted(keys.defaults().items(), key=lambda item: order.get(item[0], len(order)))
    terminal.say(f"{_USAGE}\n\nKeys, with their defaults; `auto` is chosen from the data:")
    for key, value in defaults:
        terminal.say(f"  {_setting(key, value):<26} {meaning(key)}".rstrip())
    terminal.say(f"  {'experiment=null':<26} {', '.join(keys.presets())}")
    terminal.say("\nPlugins, with their options:")
    for kind in registry.GROUPS:
        terminal.say("\n".join(_plugin_lines(kind, origins=False)))
    return 0
