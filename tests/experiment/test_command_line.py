"""Settings, names, quoting and what the terminal shows."""

import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from slfn.experiment import terminal
from slfn.experiment.config import keys, plugins, trees, words


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("algo=wa_ussa", "Did you mean wa_usa?"),
        ("algo=elm,wa_ussa -m", "Did you mean wa_usa?"),
        ("hiden=3", "Did you mean hidden?"),
        ("+colour=red", "There is no setting colour"),
        ("path=a.csv", "Did you mean data.path?"),
        ("hidden=0", "set hidden to a whole number"),
        ("hidden=0 algo=elm,usa seed=0,1,2 -m", "set hidden to a whole number"),
        ("hidden=many", "set hidden to a whole number"),
        ("hidden=8,16", "add -m"),
        ("hidden=(", "Cannot read hidden=("),
        ("seed=range(0) -m", "holds no value"),
        ("ridge=interval(0,1) -m", "hydra/sweeper=optuna"),
        ("--hidden=8", "KEY=VALUE"),
        ("reprot", "Did you mean report?"),
        ("~hidden", "delete"),
        ("data=minst", "Did you mean mnist?"),
        ("data=file", "data.path"),
        ("data=file data.path=absent.csv seed=0,1 -m", "absent.csv"),
        ("experiment=yu_deng_mnst -m", "Did you mean yu_deng_mnist?"),
        ("algo=wa_usa algo.stpe=1", "Did you mean step?"),
        ("algo=elm,wa_usa algo.step=1 -m", "per_algo.NAME.algo.step"),
        ("algo.step=1", "algo=NAME"),
        ("algo=moody algo.rate=fast", "set algo.rate to a number"),
        ("algo=broken", "no_such_module"),
        ("algo=broken algo.rate=1", "no_such_module"),
        ("hydra/launcher=jobib -m", "joblib"),
        ("rerun=perhaps", "true or false"),
        ("tracking.uri=mlruns", "FILE.db"),
        ("seed=range(10000000) -m", "100,000 at most"),
        ("seed=range(1000) hidden=range(1,1000) -m", "999,000 jobs"),
        ("seed=range(1000) split.folds=500", "500,000 jobs"),
        ("seed=range(0,5,0) -m", "step other than 0"),
        ("data=file data.path=a.csv,b.csv data.test_path=c.csv,d.csv -m", "suite=FILE"),
        ("data=diabetes class_weight=balanced", "class_weight is for classes"),
        ("class_weight=heavy", "set class_weight to balanced"),
        ("patience=${epoch}", "epoch"),
        ("tracking.experiment='a','b' -m", "one value"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, odd_plugins, args, said):
    assert said in cli(*args.split()).refusal()
    assert os.listdir(cli.folder / "outputs") == ["mlflow.db"]


def test_help_and_mistakes_neither_import_mlflow_nor_compile(cli):
    script = """
import sys
from numba.core import event
from slfn.commands.main import main
with event.install_recorder("numba:compile") as compiling:
    codes = [main(args.split()) for args in ("--help", "hiden=3", "hidden=0 -m", "data=file data.path=no")]
assert codes == [0, 1, 1, 1]
assert "mlflow" not in sys.modules and not compiling.buffer
"""
    cli.process(command=(sys.executable, "-c", script)).ok()


def test_help_explains_every_setting_and_lists_plugins_with_options(cli, odd_plugins):
    assert [key for key, meaning in keys.meanings().items() if not meaning] == []
    for out in (cli("hidden=8", "--help").ok().out, cli("plugins").ok().out):
        lines = {line.split()[0]: line for line in out.splitlines() if line.strip()}
        assert "algo.mood=calm algo.rate=0.5" in lines["algo=moody"]
        assert "algo.step=" in lines["algo=wa_usa"]
        assert "no_such_module" in lines["algo=broken"]
        assert {"activation=gaussian", "solver=qr", "init=uniform"} <= lines.keys()


def test_a_duplicate_name_is_an_error(cli, install):
    install("rival", elm="odd_plugins:Moody")
    for args in (["plugins"], ["algo=elm"]):
        assert "rival 1.0" in cli(*args).refusal()


def test_cfg_shows_the_defaults_of_the_dataclasses(cli):
    shown = OmegaConf.create(cli("algo=wa_usa", "--cfg", "job", "data.target=é (1)").ok().out)
    assert (shown.hidden, shown.data.target) == (keys.defaults()["hidden"], "é (1)")
    assert dict(shown.algo) == {"_name_": "wa_usa", **plugins.option_defaults("algo", "wa_usa")}


def test_whole_numbers_serve_as_floats_and_the_flag_stands_anywhere(cli, odd_plugins):
    cli("algo=moody", "-m", "algo.rate=1", "hidden=8").ok()
    cli("algo=usa", "algo.step=1", "hidden=8", "epochs=1").ok()
    assert repr(cli.results()[0]["params"]["algo.step"]) == "1.0"


def test_a_failed_job_costs_the_sweep_nothing_else(cli, odd_plugins):
    outcome = cli("algo=moody", "algo.mood=raise,exit,warn", "hidden=8,0", "-m")
    results = cli.results()
    assert outcome.code == 1
    assert [result["status"] for result in results] == ["failed"] * 4 + ["finished", "failed"]
    assert [run.info.status for run in cli.runs()] == ["FAILED"] * 4 + ["FINISHED", "FAILED"]
    assert "RuntimeError: out of luck" in results[0]["error"]
    assert "out of luck" in (cli.latest / "0" / "traceback.txt").read_text()
    assert results[4]["warnings"] == ["Mind the gap."]
    assert "[5/6] Warning: Mind the gap." in outcome.err.splitlines()
    assert len(outcome.err.splitlines()) == 6
    assert "5 failed, 1 finished" in outcome.out


def test_only_the_terminal_is_told_what_a_bad_cell_holds(cli):
    rows = "".join(f"{n},{n / 7}\n" for n in range(200))
    Path("good.csv").write_text(f"x,y\n{rows}")
    Path("bad.csv").write_text(f"x,y\n{rows}Jo Bloggs,1.5\n")
    Path("bad.arff").write_text("@relation r\n@attribute x date yyyy\n@attribute y real\n@data\nBloggs,1\n")
    outcome = cli("algo=elm", "hidden=8", "data=file", "data.path=bad.csv,bad.arff,good.csv", "-m")
    assert "bad.csv, row 202, column 'x': 'Jo Bloggs' is not a number" in outcome.err
    assert "bad.arff, row 5, column 'x': 'Bloggs' is not a date" in outcome.err
    assert "bad.csv, row 202, column 'x': the cell is not a number" in cli.runs()[0].data.tags["slfn.error"]
    stored = filter(Path.is_file, Path("outputs").rglob("*"))
    assert not [path for path in stored if b"Bloggs" in path.read_bytes()]


def test_a_broken_plugin_leaves_the_others_usable(cli, odd_plugins):
    assert cli("algo=broken,elm", "hidden=8", "-m").code == 1
    assert [result["status"] for result in cli.results()] == ["failed", "finished"]


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_paths_and_columns_need_no_inner_quotes(cli, monkeypatch, flags):
    x = np.random.default_rng(0).normal(size=(80, 2))
    target, path = "prix, l'unité [€] (a=b)", "~/données (v=2), [1].csv"
    monkeypatch.setenv("HOME", str(cli.folder))
    pd.DataFrame({target: x.sum(axis=1), "größe": x[:, 0], "b": x[:, 1]}).to_csv(path, index=False)
    out = cli("algo=elm", "data=file", f"data.path={path}", f"data.target={target}", *flags).ok().out
    (result,) = cli.results()
    assert result["params"]["data.target"] == target
    assert result["metrics"]["test_error"] < 0.3
    assert "regression" in out.lower()
    assert "größe" in out


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("aé ,=()[]{}~$\\'\"#:*-1", min_size=1).map(lambda text: f"x{text}"))
def test_any_column_name_reaches_the_job_as_typed(name):
    (value,) = words.read("data.target", name, sweeping=True).values
    assert value == name
    assert OmegaConf.create(trees.tree({"data.target": value})).data.target == name


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("data.target=3", 3),
        ("data.target='3'", "3"),
        ("data.target=null", None),
        ("data.target=[é (1), 2]", ["é (1)", 2]),
        ("data.target=[mm] width", "[mm] width"),
        ("data.separator=,", ","),
        ("data.separator=;", ";"),
    ],
)
def test_positions_lists_and_separators(word, values):
    assert words.read(*word.split("=", 1), sweeping=True).values == [values]


def test_commas_between_files_make_a_sweep():
    assert words.read("data.path", "é 1.csv,é 2.csv", sweeping=True).values == ["é 1.csv", "é 2.csv"]


def test_a_log_gets_plain_lines_and_a_summary(cli, monkeypatch):
    monkeypatch.setattr(terminal, "LOG_SECONDS", 0)
    out = cli("algo=usa", "hidden=8", "epochs=2", "seed=0,1", "-m").ok().out
    assert "[2/2] epoch 2/2: loss" in out
    assert not {"\x1b", "\r"} & set(out)
    mean = np.mean([result["metrics"]["test_accuracy"] for result in cli.results()])
    assert f"{100 * mean:.2f}" in out.partition("[2/2] test accuracy")[2]


def on_a_terminal(cli, *args, **options):
    """Run a command on a pseudo-terminal, and return what it displayed and its outcome."""
    ours, theirs = pty.openpty()
    process = cli.start(*args, stdout=theirs, env={**os.environ, "TERM": "xterm"}, **options)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    return shown.decode(), cli.finish(process)


def test_a_terminal_gets_a_bar_and_logged_lines_above_it(cli, odd_plugins):
    args = ["algo=usa,moody", "per_algo.moody.algo.mood=log", "hidden=8", "epochs=3", "-m"]
    shown, outcome = on_a_terminal(cli, *args, stderr=subprocess.STDOUT)
    assert outcome.code == 0
    assert "━" in shown
    assert "3/3" in shown
    assert "\r\x1b[2KHumming [quietly].\r\n" in shown  # on a line from which the bar was erased
    assert [result["warnings"] for result in cli.results()] == [[], []]


def test_a_first_command_imports_no_more_than_it_needs_and_keeps_standard_error_apart(cli, odd_plugins):
    shutil.rmtree("outputs")
    script = """
import sys
from slfn.commands.main import main
assert main(["algo=wa_usa,moody", "per_algo.moody.algo.mood=log", "hidden=8", "-m"]) == 0
assert not {"sklearn", "matplotlib", "scipy.stats"} & sys.modules.keys()
"""
    shown, outcome = on_a_terminal(cli, command=(sys.executable, "-c", script))
    assert outcome.code == 0, outcome.err
    assert "Humming [quietly]." in outcome.err.splitlines()
    assert "Humming" not in shown
