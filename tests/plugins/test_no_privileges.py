"""A built-in has nothing that a third party lacks, and the core knows none of them."""

import ast
import inspect
import re
import sys
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Lasso

import slfn
from slfn import SLFNClassifier, SlfnError, SLFNRegressor, load, registry, toolkit
from slfn.testing import check_algorithm, check_solver

pytestmark = pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")

PACKAGE = Path(slfn.__file__).parent
GUIDE = (PACKAGE.parent / "docs" / "plugins.md").read_text("utf-8")
BUILT_INS = [p for kind in registry.GROUPS for p in registry.plugins(kind) if p.origin.startswith("slfn ")]
FILES = sorted({Path(inspect.getfile(plugin.load())) for plugin in BUILT_INS})
SHIPPED = sorted(PACKAGE.parent.glob("plugins/*/slfn_*/*.py"))
X, Y = make_friedman1(120, n_features=5, noise=0.5, random_state=0)


def names_of(kind):
    return [plugin.name for plugin in BUILT_INS if plugin.kind == kind]


@cache
def parsed(path):
    return list(ast.walk(ast.parse(path.read_text("utf-8"))))


def nodes(path, kind):
    return [node for node in parsed(path) if isinstance(node, kind)]


def imported(path):
    plain = [alias.name for node in nodes(path, ast.Import) for alias in node.names]
    return plain + [
        f"{node.module}.{alias.name}" for node in nodes(path, ast.ImportFrom) for alias in node.names
    ]


def documented(heading):
    """The names in the first column of the guide's table with this heading."""
    table = GUIDE.partition(f"| {heading} |")[2].partition("\n\n")[0]
    return {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])}


def test_the_guide_documents_the_whole_toolkit():
    assert documented("name | use") == set(toolkit.__all__)


@pytest.mark.parametrize("path", FILES + SHIPPED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_plugin_uses_only_what_the_guide_documents(path):
    public = {f"slfn.toolkit.{name}" for name in toolkit.__all__} | {f"slfn.{name}" for name in slfn.__all__}
    assert {name for name in imported(path) if name.partition(".")[0] == "slfn"} <= public
    for owner, heading in ("problem", "member of `Problem`"), ("facts", "member of `Facts`"):
        used = {node.attr for node in nodes(path, ast.Attribute) if ast.unparse(node.value).endswith(owner)}
        assert used <= documented(heading)
    private = [node for node in nodes(path, ast.Attribute) if re.match("_[^_]", node.attr)]
    assert {ast.unparse(node.value) for node in private} <= {"self"}


def test_nothing_else_tests_for_a_built_ins_class_or_name():
    modules, names = {plugin.entry.module for plugin in BUILT_INS}, set(names_of("algo"))
    for path in set(PACKAGE.rglob("*.py")) - set(FILES):
        assert not [name for name in imported(path) if {name, name.rpartition(".")[0]} & modules], path
        tests = [part for node in nodes(path, (ast.Compare, ast.MatchValue)) for part in ast.walk(node)]
        assert not names & {part.value for part in tests if isinstance(part, ast.Constant)}, path


def test_no_files_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported(path)} & paths.keys()
        for module, path in paths.items()
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("slfn.core.problem") < order.index("slfn.toolkit") < order.index("slfn.algorithms.elm")


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path
    sys.modules.pop("outside", None)


@pytest.mark.parametrize("plugin", BUILT_INS, ids=lambda plugin: plugin.name)
def test_a_copy_of_the_source_gives_the_same_predictions(plugin, working_folder):
    cls = plugin.load()
    source = Path(inspect.getfile(cls)).read_text("utf-8")
    (working_folder / "outside.py").write_text(f"{source}\n{cls.__name__}.__name__ = 'Copy'\n", "utf-8")
    X, Y = make_friedman1(4000, n_features=5, noise=0.5, random_state=0)  # so many that one fold is enough
    cases = [(SLFNClassifier, np.median(Y) < Y, "predict_proba"), (SLFNRegressor, Y, "predict")]
    if plugin.kind != "algo":
        cases = cases[:1] if plugin.name == "cross_entropy" else cases[1:]
    for estimator, y, method in cases:
        ours, theirs = (
            getattr(estimator(**{"algo": "elm", "hidden": 4, plugin.kind: name}).fit(X, y), method)(X)
            for name in (plugin.name, f"outside:{cls.__name__}")
        )
        np.testing.assert_array_equal(theirs, ours)


@pytest.mark.parametrize(
    ("kind", "method", "name"),
    [("algo", "steps", name) for name in names_of("algo")]
    + [("init", "sample", n) for n in names_of("init")],
)
def test_a_subclass_runs_its_own_method(kind, method, name):
    class Own(Exception):
        pass

    def own(*_):
        raise Own

    subclass = dataclass(type("Subclass", (registry.find(kind, name).load(),), {method: own}))
    with pytest.raises(Own):
        SLFNRegressor(**{kind: subclass()}, hidden=4).fit(X, Y)


@dataclass
class Opinionated:
    step: float | str = "auto"

    def defaults(self, facts):
        overrides = {"hidden": 7, "activation": "sine", "epochs": 2, "init.gain": 0.7}
        return overrides | {"algo.step": facts.hidden / facts.inputs}

    def steps(self, problem, rng):
        while True:
            yield problem.at(problem.sample(rng))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {"hidden": 7, "activation": "sine", "epochs": 2, "init.gain": 0.7, "algo.step": 1.4}),
        ({"init": "rbm"}, {"hidden": 7, "activation": "sigmoid", "init.gain": 1.0}),
        ({"init": "rbm", "activation": "relu", "hidden": 10}, {"activation": "relu", "algo.step": 2.0}),
    ],
)
def test_the_user_wins_then_the_init_then_the_algorithm(overrides, expected):
    assert SLFNRegressor(Opinionated(), **overrides).fit(X, Y).params_.items() >= expected.items()


@pytest.mark.parametrize(
    ("algo", "loss", "absent"),
    [
        ("adam", "auto", {"solver"}),
        ("elm", "auto", {"epochs", "patience"}),
        ("a_usa", "huber", {"solver", "algo.step"}),
    ],
)
def test_the_params_hold_what_had_an_effect_and_nothing_open(algo, loss, absent):
    params = SLFNRegressor(algo, loss=loss, epochs=2).fit(X, Y).params_
    assert "auto" not in params.values()
    assert {"solver", "epochs", "patience", "init", *absent} - params.keys() == absent
    assert params["hidden"] == 128


def test_a_model_records_the_width_that_it_has():
    @dataclass
    class OwnWidth:
        def steps(self, problem, rng):
            yield problem.at(problem.sample(rng, 23))

    check_algorithm(OwnWidth)
    assert SLFNRegressor(OwnWidth(), hidden=16).fit(X, Y).params_["hidden"] == 23


OUTSIDE = """
from dataclasses import dataclass
from slfn.activations import Tanh
from slfn.losses import Poisson

open("imported", "w")
Rate = dataclass(type("Rate", (Poisson,), {"__module__": __name__}))
Bent = dataclass(type("Bent", (Tanh,), {"__module__": __name__}))
"""


def test_a_model_file_names_no_module_to_import(working_folder):
    (working_folder / "outside.py").write_text(OUTSIDE)
    model = SLFNRegressor("elm", loss="outside:Rate", hidden=8).fit(X, Y)
    assert model.params_["loss"] == "outside:Rate"
    model.save("model.npz")
    del sys.modules["outside"]
    Path("imported").unlink()
    loaded = load("model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.get_params()["loss"] == "Rate"
    assert b"outside" not in np.load("model.npz")["header"].tobytes()
    assert not Path("imported").exists()
    with pytest.raises(SlfnError, match="not an installed plugin"):
        SLFNRegressor("elm", activation="outside:Bent").fit(X, Y).save("model.npz")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:Mine", "No module named 'nowhere'"),
        ("mine.py:Mine", "write my_file:MyClass"),
        ("os:sep", "dataclass"),
    ],
)
def test_a_wrong_reference_gets_a_message(name, message, working_folder):
    with pytest.raises(SlfnError, match=message):
        SLFNRegressor(name).fit(X, Y)


@dataclass
class L1:
    strength: float = 2.0
    own_penalty = needs_all_rows = True

    def solve(self, summary, penalty):
        H, T = np.vstack([summary[0], np.diag(penalty**0.5)]), np.pad(summary[1], ((0, len(penalty)), (0, 0)))
        lasso = Lasso(self.strength / (2 * len(H)), fit_intercept=False, tol=1e-10, max_iter=10**5).fit(H, T)
        U = lasso.coef_.reshape(T.shape[1], -1).T
        return U, ((H @ U - T) ** 2).sum() + self.strength * np.abs(U).sum()


def test_a_solver_may_have_a_penalty_of_its_own():
    check_solver(L1)
    with pytest.raises(AssertionError, match="declare own_penalty"):
        check_solver(dataclass(type("Undeclared", (L1,), {"own_penalty": False})))
    sparse = SLFNRegressor("elm", solver=L1(), hidden=40).fit(X, Y)
    assert (sparse.coefs_[1] == 0).mean() > 0.5
    with pytest.raises(SlfnError, match="partial_fit"):
        sparse.partial_fit(X, Y)
    descent = SLFNRegressor("usua", solver=L1(), hidden=6, epochs=9, patience=None).fit(X, Y)
    assert (np.diff([epoch["loss"] for epoch in descent.history_]) < 0).all()
    with pytest.raises(SlfnError, match=r"solver=\S*L1 .* loss=huber"):
        SLFNRegressor(solver=L1(), loss="huber").fit(X, Y)
