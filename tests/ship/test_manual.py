"""The manual is whole and up to date, and its examples run."""

import doctest
import re
import runpy
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import slfn
from slfn.core.setting_fields import setting
from slfn.estimators.documentation import parameters_of
from slfn.export.exporting import export_model
from slfn.preprocessing import pipeline

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def code_blocks(name, language="python"):
    text = (ROOT / "docs" / name).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def test_the_reference_pages_are_those_of_the_docstrings():
    for path, make_page in runpy.run_path(str(ROOT / "docs/make_api.py"))["PAGES"].items():
        assert path.read_text("utf-8") == make_page(), "Run: python docs/make_api.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, path


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", prose(ROOT / "docs/architecture.md"))
    assert len(paths) > 40
    assert [path for path in paths if not any(ROOT.glob(f"slfn/**/{path}")) and path != "slfn/"] == []


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize(
    "page", ["migrating.md", "reliability.md", "model-file.md", "forecasting.md", "pricing.md"]
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code_blocks(page)), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", ["large-data.md", "accuracy.md"])
def test_the_first_command_runs(page, cli):
    for setup in code_blocks(page)[:1]:
        exec(setup, {})
    _, *arguments = shlex.split(code_blocks(page, "sh")[0], comments=True)
    cli(*arguments).ok()
    assert all(result["metrics"]["test_rows"] for result in cli.results())


@pytest.mark.parametrize("documented", [slfn.SLFNClassifier, slfn.SLFNRegressor, slfn.load])
def test_the_examples_in_help_run(documented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, {}, documented.__name__, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted
    assert not failed


def test_a_new_setting_documents_itself():
    @dataclass
    class Extended:
        warm_up: int | None = setting(3, "epochs at a lower learning rate; null for none")

    assert parameters_of(Extended) == [
        ("Other", "warm_up", "int or None", "3", "Epochs at a lower learning rate; None for none.")
    ]


def test_the_example_step_is_trained_saved_and_exported(tmp_path, monkeypatch):
    module = {}
    exec(code_blocks("architecture.md")[0], module)
    *earlier, embedding, scaling = pipeline.STEPS
    monkeypatch.setattr(pipeline, "STEPS", (*earlier, module["Logarithm"], embedding, scaling))
    exponents = np.random.default_rng(0).uniform(0, 4, (300, 2))
    X = np.column_stack([10 ** exponents[:, 0], exponents[:, 1] - 2])
    y = exponents.sum(axis=1)

    model = slfn.SLFNRegressor("elm", hidden=16, ridge=1e-3).fit(X, y)
    assert model.model_.pipeline.find(module["Logarithm"]).chosen.tolist() == [1, 0]
    assert model.score(X, y) > 0.99
    assert slfn.SLFNRegressor("elm", hidden=64, ridge=1e-3, direct=True).fit(X, y).score(X, y) > 0.9
    model.save(tmp_path / "model.npz")
    loaded = slfn.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    for name in "model.c", "model.onnx":
        export_model(loaded.model_, tmp_path / name)  # which refuses an export that predicts otherwise
        assert (tmp_path / name).exists()
