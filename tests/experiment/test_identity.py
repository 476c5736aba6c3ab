"""Which edits to a plugin's code make a sweep run its job again."""

import importlib
import sys

import pytest

from slfn.experiment.tracking import identity

CELL = """
import numpy as np
from dataclasses import dataclass
from functools import cache

STEP, SIZES, START, calls, count = 0.1, {"batch": 32}, np.zeros(3000), [], 0

@cache
def shrink(x):
    return x * STEP

class Base:
    @property
    def names(self):
        return {"a", "b", "c"}

@dataclass
class Mine(Base):
    rate: float = 0.5

    def steps(self):
        global count
        count += 1
        calls.append(self.rate)
        return [np.add(shrink(1), size) for size in SIZES.values()], START
"""


def run_cell(text):
    scope = {"__name__": "__main__"}
    exec(compile(text, "<cell>", "exec"), scope)
    return scope["Mine"]()


def test_a_cell_that_is_run_again_or_moved_is_the_same_code():
    first = run_cell(CELL)
    before = identity.source(first)
    first.steps()
    assert identity.source(first) == before
    assert identity.source(run_cell(f"# A comment\nunrelated = 1\n{CELL}")) == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("shrink(1)", "shrink(2)"),
        ("x * STEP", "x / STEP"),
        ("0.1", "0.2"),
        ("0.5", "0.25"),
        ("32", "64"),
        ('"c"', '"d"'),
        ("np.add", "np.subtract"),
        ("np.zeros(3000)", "np.eye(1, 3000, 1500)[0]"),
    ],
)
def test_an_edit_to_anything_that_a_cell_uses_counts(old, new):
    assert identity.source(run_cell(CELL.replace(old, new))) != identity.source(run_cell(CELL))


def test_an_option_counts_only_if_no_parameter_can_spell_it():
    mine = type(run_cell(CELL))
    assert identity.source(mine(0.1)) == identity.source(mine(0.2))
    assert identity.source(mine(lambda x: x)) != identity.source(mine(lambda x: -x))


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """A plugin that imports a helper, whose function imports a package."""
    files = {
        "my_plugin.py": "import numpy, my_helper\nclass Mine: pass",
        "my_helper.py": "def step():\n    from my_package.deep import STEP",
        "my_package/__init__.py": "",
        "my_package/deep.py": "STEP = 1",
        "my_notes.py": "",
    }
    (tmp_path / "my_package").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def load():
        for name in ("my_plugin", "my_helper"):
            sys.modules.pop(name, None)
        return importlib.import_module("my_plugin").Mine()

    yield load
    for name in ("my_plugin", "my_helper"):
        del sys.modules[name]


@pytest.mark.parametrize(
    ("name", "counts"), [("my_helper.py", True), ("my_package/deep.py", True), ("my_notes.py", False)]
)
def test_an_edit_counts_if_the_plugin_imports_the_file(modules, tmp_path, name, counts):
    before = identity.source(modules())
    with (tmp_path / name).open("a") as file:
        file.write("\nedited = True")
    assert (identity.source(modules()) != before) == counts


def test_old_code_in_memory_does_not_pass_for_the_edited_file(modules, tmp_path):
    stale = modules()
    identity.source(stale)
    (tmp_path / "my_helper.py").write_text("edited = True")
    assert identity.source(stale) != identity.source(modules())


def test_a_sweep_trains_again_after_an_edit_to_a_module_that_its_plugin_imports(cli, odd_plugins):
    helper = odd_plugins.with_name("odd_helper.py")
    helper.write_text("STEP = 1")
    odd_plugins.write_text(odd_plugins.read_text() + "\ndef step():\n    import odd_helper")
    resumed = []
    for text in ("STEP = 1", "STEP = 1", "STEP = 2"):
        helper.write_text(text)
        cli("algo=moody", "hidden=4", "-m").ok()
        resumed.append(cli.results()[0]["resumed"])
    assert resumed == [False, True, False]
