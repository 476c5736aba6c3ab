"""Follows docs/plugins.md from an empty folder to tracked runs."""

import os
import re
import shlex
import sys
import zipfile
from pathlib import Path

GUIDE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text("utf-8")
PROGRAMS = {"slfn": ["-m", "slfn"], "pytest": ["-m", "pytest", "-q", "-p", "no:cacheprovider"]}


def python(cli, *args, **options):
    return cli.process(*args, command=[sys.executable], **options).ok().out


def install(cli, package, site):
    """What pip does with the package, but into a folder of our own and with no index."""
    wheel = python(cli, "-c", "import hatchling.build as b; print(b.build_wheel('dist'))", cwd=package)
    with zipfile.ZipFile(Path(package, "dist", wheel.strip())) as archive:
        archive.extractall(site)


def test_the_guide_leads_from_nothing_to_tracked_runs(cli, tmp_path, monkeypatch):
    site, printed = tmp_path / "site", []
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL):
        if named := re.match(r"# (my-plugins/\S+)\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block, "utf-8")
        elif language == "python":
            printed.append(python(cli, "-c", block))
        else:
            for program, *args in map(shlex.split, block.splitlines()):
                if program == "pip":
                    install(cli, args[-1], site)
                else:
                    printed.append(python(cli, *PROGRAMS[program], *args))

    tested, listing, _, report, scores = printed
    assert "1 passed" in tested
    assert all(
        word in listing for word in ("heavy_ball", "momentum", "softplus", "eigen", "signs", "log_cosh")
    )
    assert re.search(r"16 +elm +heavy_ball +2 +-\d", report), "paired with ELM on two seeds, and better"
    own_object, *with_log_cosh = map(float, scores.split())
    assert own_object > 0.9
    assert len(with_log_cosh) == 5
    assert min(with_log_cosh) > 0.8
    runs = cli.runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    logged = {"algo": "heavy_ball", "activation": "softplus", "solver": "eigen", "init": "signs"}
    assert runs[-1].data.params.items() >= (logged | {"algo.momentum": "0.9", "init.gain": "0.5"}).items()
    assert runs[-1].data.tags["version.algo"].startswith("my-plugins 0.1.0")
