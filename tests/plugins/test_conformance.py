from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from slfn import Point, SlfnError, registry
from slfn.activations import Tanh
from slfn.testing import check_activation, check_algorithm, check_init, check_loss, check_solver

CHECKS = {"algo": check_algorithm, "activation": check_activation, "solver": check_solver, "init": check_init}
CHECKS["loss"] = check_loss
BUILT_INS = [
    (kind, p.name) for kind in CHECKS for p in registry.plugins(kind) if p.origin.startswith("slfn ")
]


@pytest.mark.parametrize(("kind", "name"), BUILT_INS)
def test_built_ins_conform(kind, name):
    CHECKS[kind](name)


def test_every_kind_has_built_ins():
    assert {kind for kind, _ in BUILT_INS} == set(CHECKS)


def plugin(**members):
    return dataclass(type("Faulty", (), members))


def descent(problem, rng, step=0.1):
    point = problem.at(problem.sample(rng))
    while True:
        yield point
        point = problem.at(point.W - step * problem.gradient(point) / problem.rows)


def in_place(self, problem, rng):
    start = problem.at(problem.sample(rng))
    W = start.W.copy()
    while True:
        yield Point(W, start.U, start.loss)
        W *= 0.99


def scribbling(self, problem, rng):
    problem.reduce(lambda block: np.multiply(block.X, 0.5, out=block.X).sum())
    yield from descent(problem, rng)


def refusing(self, problem, rng):
    raise SlfnError("Nothing suits me.")


FAULTY_ALGORITHMS = {
    "must be a generator": lambda self, problem, rng: problem.at(problem.sample(rng)),
    "yielded nothing": lambda self, problem, rng: iter(()),
    "yielded a ndarray": lambda self, problem, rng: iter([problem.sample(rng)]),
    r"ZeroDivisionError.*in classification with activation=gaussian": lambda self, problem, rng: descent(
        problem, rng, step=0.1 / (not problem.radial)
    ),
    "same seed gave another": lambda self, problem, rng: descent(problem, np.random.default_rng()),
    "worse than the start": lambda self, problem, rng: descent(problem, rng, step=-0.1),
    "not finite": lambda self, problem, rng: (replace(p, loss=np.nan) for p in descent(problem, rng)),
    "must be .inputs": lambda self, problem, rng: (replace(p, U=p.U[:-1]) for p in descent(problem, rng)),
    "link probit": lambda self, problem, rng: (replace(p, link="probit") for p in descent(problem, rng)),
    "changed a point after yielding": in_place,
    "changed the training rows": scribbling,
    "Nothing suits me": refusing,
}


@pytest.mark.parametrize("message", FAULTY_ALGORITHMS)
def test_a_faulty_algorithm_is_told_its_fault(message):
    with pytest.raises(AssertionError, match=f"^Faulty: .*{message}"):
        check_algorithm(plugin(steps=FAULTY_ALGORITHMS[message]))


@pytest.mark.parametrize(
    ("member", "declared", "message"),
    [
        ("defaults", {"hiden": 3}, "Did you mean hidden"),
        ("ladder", [{"init.gain": 1}, {"init.gain": -1}], "init.gain=-1 is not valid"),
        ("space", {"algo.step": [1]}, "names algo.step"),
    ],
)
def test_a_faulty_declaration_is_told_its_fault(member, declared, message):
    members = {
        "steps": lambda self, problem, rng: descent(problem, rng),
        member: lambda self, facts: declared,
    }
    with pytest.raises(AssertionError, match=message):
        check_algorithm(plugin(**members))


SOUND_LOSS = {"value": lambda self, Y, T: ((Y - T) ** 2).sum(axis=1), "slope": lambda self, Y, T: 2 * (Y - T)}
FAULTY_LOSSES = {
    r"value\(\) gave \(\)": {"value": lambda self, Y, T: ((Y - T) ** 2).sum()},
    "finite differences of value": {"slope": lambda self, Y, T: Y - T},
    "finite differences of slope": {"curvature": lambda self, Y, T: np.ones_like(Y)},
    "depends on other rows": {"slope": lambda self, Y, T: 2 * (Y - T) / len(Y)},
    "changed Y or T": {"slope": lambda self, Y, T: np.subtract(Y, T, out=Y)},
    "not finite far": {"value": lambda self, Y, T: np.log(np.cosh(Y - T)).sum(axis=1)},
    "its link must be": {"link": "probit"},
}


@pytest.mark.parametrize("message", FAULTY_LOSSES)
def test_a_faulty_loss_is_told_its_fault(message):
    with pytest.raises(AssertionError, match=message):
        check_loss(plugin(**SOUND_LOSS | FAULTY_LOSSES[message]))


def test_a_growing_algorithm_must_end():
    def steps(self, problem, rng):
        point = problem.at(problem.sample(rng))
        while True:
            yield point

    with pytest.raises(AssertionError, match="must end by itself"):
        check_algorithm(plugin(steps=steps, grows=True))


def test_an_algorithm_may_refuse_some_problems():
    tried = []

    def steps(self, problem, rng):
        tried.append(problem.radial)
        return refusing(self, problem, rng) if problem.radial else descent(problem, rng)

    check_algorithm(plugin(steps=steps))
    assert set(tried) == {True, False}


FAULTY_ACTIVATIONS = {
    "finite differences of value": (np.tanh, lambda Z: 1 - Z**2),
    r"value\(1000\) is not finite in float32": (
        lambda Z: np.log1p(np.exp(Z)),
        lambda Z: 1 / (1 + np.exp(-Z)),
    ),
    "must be elementwise": (lambda Z: Z - Z.mean(axis=0), np.ones_like),
    "shape of Z": (lambda Z: Z, lambda Z: 1.0),
}


@pytest.mark.parametrize("message", FAULTY_ACTIVATIONS)
def test_a_faulty_activation_is_told_its_fault(message):
    value, slope = map(staticmethod, FAULTY_ACTIVATIONS[message])
    with pytest.raises(AssertionError, match=message):
        check_activation(plugin(value=value, slope=slope))


def test_a_kernel_that_disagrees_with_the_loss_fails_the_gradient_check(monkeypatch):
    from slfn.core.network import Layer

    monkeypatch.setattr(Layer, "chain", lambda self, gradient: gradient / 2)
    with pytest.raises(AssertionError, match="but its gradient says"):
        check_activation(Tanh)


def normal_equations(self, summary, penalty):
    gram, moments, total = summary
    U = np.linalg.solve(gram + np.diag(penalty), moments)
    return U, total - np.vdot(U, moments)


SOUND_SOLVER = {
    "summarise": lambda self, H, T: (H.T @ H, H.T @ T, np.sum(T**2)),
    "merge": lambda self, a, b: tuple(map(np.add, a, b)),
    "solve": normal_equations,
}
FAULTY_SOLVERS = {
    "after merge": {"merge": lambda self, a, b: b},
    "with a penalty for each column": {"solve": lambda self, s, p: normal_equations(self, s, 0 * p + p[-1])},
    "the minimum is": {"solve": lambda self, s, p: (normal_equations(self, s, p)[0], 0.0)},
    "as a pair": {"solve": lambda self, s, p: normal_equations(self, s, p)[0]},
    r"the method merge\(\)": {"merge": None},
}


@pytest.mark.parametrize("message", FAULTY_SOLVERS)
def test_a_faulty_solver_is_told_its_fault(message):
    check_solver(plugin(**SOUND_SOLVER))
    with pytest.raises(AssertionError, match=message):
        check_solver(plugin(**SOUND_SOLVER | FAULTY_SOLVERS[message]))


FAULTY_INITS = {
    r"W is \(4, 6\), not \(5, 6\)": lambda self, p, rng, units: rng.random((p.inputs, units)),
    r"W is \(5, 6\), not \(5, 1\)": lambda self, p, rng, units: rng.random((p.inputs + 1, p.hidden)),
    "same seed gave another": lambda self, p, rng, units: np.random.default_rng().random(
        (p.inputs + 1, units)
    ),
    "two seeds gave the same": lambda self, p, rng, units: np.random.default_rng(0).random(
        (p.inputs + 1, units)
    ),
    "identical units": lambda self, p, rng, units: np.full((p.inputs + 1, units), rng.random()),
    "not finite": lambda self, p, rng, units: np.full((p.inputs + 1, units), np.nan),
}


@pytest.mark.parametrize("message", FAULTY_INITS)
def test_a_faulty_init_is_told_its_fault(message):
    with pytest.raises(AssertionError, match=message):
        check_init(plugin(sample=FAULTY_INITS[message]))


class Plain:
    pass


@dataclass
class Demanding(Tanh):
    gain: float


@dataclass
class Remembering(Tanh):
    calls: list = field(default_factory=list)

    def value(self, Z):
        self.calls.append(len(Z))
        return super().value(Z)


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (Plain, "must be a dataclass"),
        (Demanding, "gain needs a default"),
        (Remembering, "changed its own options"),
    ],
)
def test_every_kind_is_a_dataclass_of_options(cls, message):
    with pytest.raises(AssertionError, match=f"{cls.__name__}: .*{message}"):
        check_activation(cls)
