"""The text of `slfn --help`: the commands, the settings with their defaults, and the plugins."""

from slfn.commands import plugins
from slfn.experiment import terminal
from slfn.experiment.config import keys

_USAGE = """\
Train, compare and ship single-hidden-layer networks.

  slfn [KEY=VALUE ...]                    train one network
  slfn [KEY=A,B ...] -m                   sweep over all combinations; skips the jobs that finished before
  slfn suite=SETS.csv algo=A,B -m         compare methods on several data sets
  slfn experiment=NAME -m                 run a preset
  slfn report [FOLDER]                    tables and plots of the latest results, or of a folder's
  slfn ui                                 browse and compare runs
  slfn predict MODEL INPUT -o OUT.csv     predict the rows of a file
  slfn export MODEL -o OUT.c|OUT.onnx     write a model as C or ONNX
  slfn plugins                            list the plugins

For example: slfn algo=elm,wa_usa hidden=32,128 seed=0,1,2 -m
Each subcommand has its own --help. `--cfg job` shows a job's settings; `--hydra-help`, Hydra's flags."""


def print_help() -> int:
    terminal.say(f"{_USAGE}\n\nSettings, with their defaults; `auto` is chosen from the data:")
    meanings = keys.meanings()
    for name, default in keys.defaults().items():
        terminal.say(f"  {keys.word_for(name, default):<26} {meanings[name]}".rstrip())
    terminal.say(f"  {'experiment=null':<26} {', '.join(keys.presets())}")
    terminal.say("\nPlugins and baselines, with their options; algo=MODULE:CLASS names one of your own:")
    for kind, group in plugins.GROUPS:
        terminal.say("\n".join(plugins.listing(kind, group, show_origin=False)))
    return 0
