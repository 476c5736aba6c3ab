"""Where jobs write: nothing of the user's is replaced, nothing is mixed, and any folder works."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from slfn.experiment.result import JOB_FILES, Result
from slfn.experiment.run import folders

SMALL = ("algo=elm", "hidden=4")


def rows_in(path, target="y"):
    Path(path).write_text(
        "\n".join([f"a,b,{target}", *(f"{i * 7 % 11},{i % 7},{i * 0.37}" for i in range(60))])
    )


@pytest.mark.parametrize("name", ["result.json", "model.npz", "predictions.parquet", ".hydra/config.yaml"])
def test_a_file_of_the_users_is_never_replaced(cli, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"format": 1}')
    assert f"{name} is not slfn's" in cli(*SMALL, "hydra.run.dir=.").refusal()
    assert Path(name).read_text() == '{"format": 1}'


def test_a_job_replaces_an_earlier_one_only_if_it_succeeds(cli, odd_plugins):
    cli(*SMALL, "hydra.run.dir=run").ok()
    model = Path("run/model.npz").read_bytes()
    for _ in range(2):
        assert "an earlier job's" in cli("algo=moody", "algo.mood=raise", "hydra.run.dir=run").refusal()
        assert Path("run/model.npz").read_bytes() == model
    assert json.loads(Path("run/result.json").read_text())["status"] == "failed"

    cli("algo=constant", "hydra.run.dir=run").ok()
    assert {path.name for path in Path("run").iterdir()} == {".hydra", "predictions.parquet", "result.json"}
    Path("run/predictions.parquet").write_text("the user's own, since")
    assert "is not slfn's" in cli(*SMALL, "hydra.run.dir=run").refusal()


def test_the_folder_of_a_job_of_the_first_release_can_be_used_again(cli):
    fixture = next((Path(__file__).parents[1] / "fixtures" / "result-1").rglob("result.json"))
    Path("run").mkdir()
    shutil.copy(fixture, "run")
    Path("run/model.npz").write_text("its model")
    cli(*SMALL, "hydra.run.dir=run").ok()


def test_two_sweeps_in_one_folder_do_not_mix(cli):
    cli(*SMALL, "seed=0,1,2", "hydra.sweep.dir=s", "-m").ok()
    Path("s/2/notes.txt").write_text("mine")
    assert "moved to" in cli(*SMALL, "seed=7", "hydra.sweep.dir=s", "-m").ok().out
    seeds = [
        sorted(json.loads(path.read_text())["params"]["seed"] for path in Path(folder).rglob("result.json"))
        for folder in ("s", "outputs/earlier")
    ]
    assert seeds == [[7], [0, 1, 2]]
    assert sorted(path.name for path in Path("s").iterdir()) == ["0", "2", "multirun.yaml"]
    assert [path.name for path in Path("s/2").iterdir()] == ["notes.txt"]


def test_a_folder_that_a_running_sweep_uses_is_refused(cli, odd_plugins, wait_until):
    first = cli.start("algo=gated", "hidden=4", "hydra.sweep.dir=s", "-m")
    wait_until(lambda: any(Path().glob("training-*")), first)
    for keys in (["hydra.sweep.dir=s", "-m"], ["hydra.run.dir=s"]):
        assert "Another slfn command is writing in s" in cli(*SMALL, *keys).refusal()
    Path("go").touch()
    cli.finish(first).ok()
    assert Result.read(Path("s/0")).params["algo"] == "gated"


def publish(folder, name, files):
    with folders.job_folder(folder, {}, sweeping=False) as job:
        for file in files:
            (job.draft / file).write_text(name)
        job.publish(Result(status="finished", name=name, launch=name))


def name_of_whole_result(folder):
    """The name in result.json, which must list exactly the files that are there."""
    result = Result.read(folder)
    present = [folder / name for name in JOB_FILES if (folder / name).exists()]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in present} == result.files
    return result.name


@pytest.mark.parametrize("new_files", [JOB_FILES[:2], JOB_FILES[1:]])
@pytest.mark.parametrize("has_links", [True, False])
def test_a_kill_at_any_step_leaves_the_old_files_or_the_new_ones(tmp_path, monkeypatch, new_files, has_links):
    publish(tmp_path / "run", "old", JOB_FILES[:2])
    states = []

    def after_a_copy(step):
        """A copy of the folder before a step is what a kill at that moment would leave."""

        def copy_and_step(*args, **options):
            states.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(states)), symlinks=True))
            return step(*args, **options)

        return copy_and_step

    def refuse_link(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        for step in ("replace", "unlink"):
            patch.setattr(os, step, after_a_copy(getattr(os, step)))
        if not has_links:
            patch.setattr(os, "link", refuse_link)
        publish(tmp_path / "run", "new", new_files)

    if has_links:
        assert {name_of_whole_result(state) for state in states} == {"old", "new"}
    for state in states:
        folders.check(state, sweeping=False)
        assert name_of_whole_result(state) in ("old", "new")
        publish(state, "next", JOB_FILES[:1])
        assert sorted(os.listdir(state)) == ["model.npz", "result.json"]


def test_a_sweep_may_use_the_working_folder_twice(cli):
    for said in ("1 finished.", "1 skipped."):
        assert said in cli(*SMALL, "hydra.sweep.dir=.", "-m").ok().out


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_dollars_and_braces_are_taken_as_typed(cli, monkeypatch, flags):
    Path("p${x}").mkdir()
    uri = f"tracking.uri={cli.folder}/outputs/mlflow.db"
    monkeypatch.chdir("p${x}")
    rows_in("${seed}.csv", "${seed}")
    cli(*SMALL, "data=file", "data.path=${seed}.csv", "data.target='${seed}'", uri, *flags).ok()
    (result,) = Path("outputs").glob("2*/**/result.json")
    assert json.loads(result.read_text())["params"]["data.target"] == "${seed}"


def test_hydras_own_settings_still_work(cli):
    rows_in("rows.csv")
    naming = ["hydra.sweep.dir=s", "hydra.sweep.subdir=${algo._name_}/${seed}", "hydra.job.chdir=true"]
    cli(*SMALL, "data=file", "data.path=rows.csv", "seed=3,4", "epochs=${seed}", *naming, "-m").ok()
    assert json.loads(Path("s/elm/4/result.json").read_text())["requested"]["epochs"] == 4
    assert "- seed=4" in Path("s/elm/4/.hydra/overrides.yaml").read_text()
    cli(*SMALL, "seed=3,4", "hydra.sweep.subdir=${hydra.job.override_dirname}", "-m").ok()
    assert (cli.latest / "algo=elm,hidden=4,seed=3" / "model.npz").exists()


def test_a_sweep_goes_to_the_run_folder_unless_it_has_its_own(cli, tmp_path):
    cli(*SMALL, "seed=0,1", "hydra.run.dir=named", "-m").ok()
    cli(*SMALL, "seed=2", "hydra.run.dir=unused", "hydra.sweep.dir=own", "-m").ok()
    assert [len(list(tmp_path.glob(f"{name}/*/result.json"))) for name in ("named", "own")] == [2, 1]
    assert not (tmp_path / "unused").exists()
