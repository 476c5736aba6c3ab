"""Presets, resume, searches and launchers."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from joblib import cpu_count
from omegaconf import OmegaConf

import slfn
from slfn.experiment.config import launchers
from slfn.experiment.environment import MLFLOW_DEFAULTS
from slfn.experiment.tracking import identity
from slfn.model.file import load_model

PRESET = """\
# @package _global_
defaults:
  - override /init: uniform
init:
  scale: 0.3
hidden: 8
epochs: 2
per_algo:
  a_usa: {algo.step: 0.001, epochs: 3}
  wa_usa: {algo.step: 0.0005, init.scale: 0.1}
  usa: {init: scaled}
hydra:
  sweeper:
    params:
      algo: a_usa,wa_usa,usa
      seed: range(50)
"""


@pytest.fixture
def preset(cli):
    (cli.folder / "mine" / "experiment").mkdir(parents=True)
    (cli.folder / "mine" / "experiment" / "trial.yaml").write_text(PRESET)

    def requested(*args, keys=("algo", "algo.step", "epochs", "init.scale")):
        cli("--config-dir", "mine", "experiment=trial", "seed=0", *args, "-m").ok()
        assert {result["preset"] for result in cli.results()} == {"trial"}
        return [tuple(result["requested"].get(key) for key in keys) for result in cli.results()]

    return requested


def test_a_preset_pins_options_per_algorithm(preset):
    assert preset() == [("a_usa", 0.001, 3, 0.3), ("wa_usa", 0.0005, 2, 0.1), ("usa", "auto", 2, None)]


def test_the_command_line_wins_over_a_preset(preset):
    narrowed = preset("algo=a_usa,wa_usa", "algo.step=0.002", "epochs=1", "per_algo.wa_usa.epochs=4")
    assert narrowed == [("a_usa", 0.002, 1, 0.3), ("wa_usa", 0.002, 4, 0.1)]
    assert preset("algo=wa_usa", "init=scaled", keys=("init", "init.scale")) == [("scaled", None)]


def test_a_plugin_joins_a_preset(odd_plugins, preset):
    assert preset("algo=moody,a_usa", keys=("algo", "epochs")) == [("moody", 2), ("a_usa", 3)]


def resumed(cli, *args):
    cli("hidden=8", *args, "-m").ok()
    return [result["resumed"] for result in cli.results()]


def test_a_second_sweep_skips_what_finished(cli):
    assert resumed(cli, "algo=elm", "seed=0") == [False]
    (first,), folder = cli.results(), cli.latest
    model = (folder / "0" / "model.npz").read_bytes()
    shutil.rmtree(folder)

    out = cli("algo=elm", "hidden=8", "seed=0,1", "-m").ok().out
    assert "1 skipped, 1 finished" in out
    skipped = cli.results()[0]
    assert (skipped["run_id"], skipped["metrics"]) == (first["run_id"], first["metrics"])
    assert (cli.latest / "0" / "model.npz").read_bytes() == model
    assert len(cli.runs()) == 2

    assert resumed(cli, "algo=elm", "seed=0,1", "rerun=true") == [False, False]
    assert resumed(cli, "algo=elm", "ridge=0.5") == [False]
    assert resumed(cli, "algo=elm", "tracking.experiment=other") == [False]


def test_a_folder_that_the_user_names_can_be_used_again(cli):
    for seeds, said in (("0,1", "2 finished."), ("1", "1 skipped.")):
        assert said in cli("algo=elm", "hidden=8", f"seed={seeds}", "hydra.sweep.dir=é 1", "-m").ok().out
    assert load_model(cli.folder / "é 1" / "0" / "model.npz").params["seed"] == 1


def test_failed_and_deleted_runs_are_repeated(cli, odd_plugins):
    for _ in range(2):
        cli("algo=moody", "hidden=8", "algo.mood=raise,calm", "-m")
    assert [run.info.status for run in cli.runs()] == ["FAILED", "FINISHED", "FAILED"]
    cli.client().delete_run(cli.runs()[1].info.run_id)
    assert resumed(cli, "algo=moody") == [False]


def test_changed_data_is_not_skipped(cli):
    rows = [f"{i},{i % 7},{i * 0.37}" for i in range(60)]
    seen = []
    for last in ("1,2,3.5", "1,2,3.5", "1,2,3.25"):
        Path("rows.csv").write_text("\n".join(["a,b,y", *rows, last]))
        seen += resumed(cli, "algo=elm", "data=file", "data.path=rows.csv")
    assert seen == [False, True, False]


def test_an_edit_to_a_plugin_repeats_its_jobs_only(cli, odd_plugins):
    assert resumed(cli, "algo=elm,moody") == [False, False]
    odd_plugins.write_text(odd_plugins.read_text() + "# edited\n")
    assert resumed(cli, "algo=elm,moody") == [True, False]


def test_an_edit_to_slfn_repeats_every_job(cli, monkeypatch):
    import slfn

    (copy := cli.folder / "copy").mkdir()
    monkeypatch.setattr(slfn.__spec__, "submodule_search_locations", [*slfn.__path__, str(copy)])
    seen = []
    for text in ("a = 1", "a = 1", "a = 2"):
        (copy / "added.py").write_text(text)
        identity.libraries.cache_clear()
        seen += resumed(cli, "algo=elm")
    identity.libraries.cache_clear()
    assert seen == [False, True, False]


def test_the_documented_search_minimises_validation_error(cli):
    page = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text()
    command = re.search(r"^slfn (.*hydra/sweeper=optuna.*)", page.replace("\\\n", ""), re.MULTILINE)[1]
    out = cli(*shlex.split(command), "hydra.sweeper.n_trials=4").ok().out
    metrics = [result["metrics"] for result in cli.results()]
    best = OmegaConf.load(cli.latest / "optimization_results.yaml").best_value
    assert len(metrics) == 4
    assert best == min(trial["val_error"] for trial in metrics)
    assert best not in [trial["test_error"] for trial in metrics]
    assert "Best val_error" in out


def test_a_search_outlives_failed_trials(cli, odd_plugins):
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "-m"]
    assert cli("algo=moody", "hidden=8", "algo.mood=raise,calm", *search).code == 1
    assert OmegaConf.load(cli.latest / "optimization_results.yaml").best_params["algo.mood"] == "calm"


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_plugins_resume_summary_and_report_under_a_launcher(cli, odd_plugins, launcher):
    assert resumed(cli, "algo=moody", "seed=0") == [False]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    args = ["algo=moody", "hidden=8", "seed=0,1", f"hydra/launcher={launcher}", "-m"]
    out = cli.process(*args, env=environment).ok().out
    skipped, new = cli.results()
    assert (skipped["resumed"], new["resumed"]) == (True, False)
    assert new["params"]["threads"] <= max(1, cpu_count() // 2)
    mean = f"{50 * (skipped['metrics']['test_accuracy'] + new['metrics']['test_accuracy']):.2f}"
    assert mean in out
    assert mean in cli("report", cli.latest).ok().out
    assert [run.info.status for run in cli.runs()] == ["FINISHED"] * 2


@pytest.mark.parametrize(
    ("launcher", "jobs", "threads", "expected"),
    [
        ("JoblibLauncher", 50, 1, (8, None, None)),
        ("JoblibLauncher", 50, 4, (2, None, None)),
        ("JoblibLauncher", 2, 1, (2, None, None)),
        ("LocalLauncher", 50, 1, (-1, 8, "1")),
        ("LocalLauncher", 2, 1, (-1, 2, "4")),
        ("SlurmLauncher", 50, 3, (-1, None, "3")),
    ],
)
def test_jobs_share_eight_cores(monkeypatch, launcher, jobs, threads, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    for name in launchers._THREAD_LIMITS:
        os.environ.pop(name, None)
    settings = {"_target_": f"plugin.{launcher}", "n_jobs": -1, "cpus_per_task": None}
    config = OmegaConf.create({"hydra": {"launcher": settings, "sweeper": {"max_batch_size": None}}})
    launchers.share_cores(config, jobs, threads)
    hydra = config.hydra
    assert (
        hydra.launcher.n_jobs,
        hydra.sweeper.max_batch_size,
        os.environ.get("OMP_NUM_THREADS"),
    ) == expected


def test_a_sweep_leaves_its_callers_environment_as_it_was(cli):
    for name in (*launchers._THREAD_LIMITS, *MLFLOW_DEFAULTS):
        os.environ.pop(name, None)
    before = dict(os.environ)
    results = slfn.sweep(algo="constant", hydra__launcher="submitit_local")
    assert list(results.status) == ["finished"]
    assert dict(os.environ) == before


def test_a_scheduler_gives_the_local_result(cli):
    from distributed import LocalCluster

    args = ["algo=usa", "hidden=8", "epochs=2", "dtype=float64"]
    cli(*args).ok()
    (local,) = cli.results()
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        cli(*args, f"scheduler={cluster.scheduler_address}").ok()
        assert cluster.scheduler.n_tasks > 0
    (remote,) = cli.results()
    assert remote["history"][-1]["loss"] == pytest.approx(local["history"][-1]["loss"], rel=1e-9)
