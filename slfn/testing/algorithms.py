"""Conformance checks of the plugins that work on a problem: algorithms and inits."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from slfn.core.loss import LINKS
from slfn.core.problem import Algorithm, Init, Problem
from slfn.core.protocols import Block, Point
from slfn.core.traits import trait
from slfn.testing.cases import checking, on_problems, problem_of, require
from slfn.training.preparation import Prepared
from slfn.training.problem import network_at
from slfn.training.scoring import Scorer


def _check_point(problem: Problem, point: Point) -> None:
    require(isinstance(point, Point), f"it yielded a {type(point).__name__}. Yield problem.at(W).")
    shapes = (problem.inputs + 1, len(point.U) - 1), (point.W.shape[-1] + 1, problem.outputs)
    require(
        (point.W.shape, point.U.shape) == shapes,
        f"W is {point.W.shape} and U is {point.U.shape}. "
        "They must be (inputs + 1, units) and (units + 1, outputs).",
    )
    finite = all(np.isfinite(part).all() for part in (point.W, point.U, point.loss))
    require(finite, "it yielded a point that is not finite. Its default step may be too large.")
    require(point.link in LINKS, f"the link {point.link} is none of {', '.join(LINKS)}.")


def _trajectory(algorithm: Algorithm, problem: Problem) -> list[Point]:
    steps = algorithm.steps(problem, np.random.default_rng(1))
    require(isinstance(steps, Iterator), "steps() must be a generator. Yield each point; do not return it.")
    grows = trait(algorithm, "grows")
    points = []
    copies = []
    limit = 100 * problem.hidden if grows else problem.epochs + 1
    for point in islice(steps, limit):
        _check_point(problem, point)
        points.append(point)
        copies.append((point.W.copy(), point.U.copy()))
    require(points, "steps() yielded nothing. Yield the starting point first.")
    require(not grows or len(points) < limit, "it declares grows = True, so steps() must end by itself.")
    for point, (W, U) in zip(points, copies, strict=True):
        require(
            np.array_equal(point.W, W) and np.array_equal(point.U, U),
            "it changed a point after yielding it. Yield copies of arrays that it updates in place.",
        )
    return points


@contextmanager
def _rows_untouched(problem: Problem) -> Iterator[None]:
    def contents(block: Block) -> list[bytes]:
        return [block.X.tobytes(), block.T.tobytes()]

    before = problem.reduce(contents)
    yield
    require(problem.reduce(contents) == before, "it changed the training rows. Treat a block as read-only.")


def check_algorithm(plugin: object) -> None:
    """Check that an algorithm yields valid points, leaves them alone, is reproducible and gets no worse."""

    def check(prepared: Prepared) -> None:
        problem = problem_of(prepared)
        algorithm = prepared.settings.algo
        with _rows_untouched(problem):
            points = _trajectory(algorithm, problem)
            again = _trajectory(algorithm, problem_of(prepared))
        require(
            len(points) == len(again) and np.array_equal(points[-1].W, again[-1].W),
            "the same seed gave another result. Draw only from `rng`, and keep no state between fits.",
        )
        scorer = Scorer(prepared.decoder, problem.loss, "error")
        sample = problem.examples
        networks = (network_at(problem, point) for point in points)  # whatever loss a point claims
        errors = [scorer.on_outputs(network, network.outputs(sample.X), sample).loss for network in networks]
        require(
            min(errors[1:] or errors) <= errors[0] + 1e-9 * abs(errors[0]),
            f"each of {len(errors) - 1} epochs was worse than the start. Check its step's sign and size.",
        )

    with checking("algo", plugin) as algorithm:
        on_problems(check, algo=algorithm)


def _check_draws(init: Init, problem: Problem) -> None:
    for units in (problem.hidden, 1, 11):
        W, again, other = (init.sample(problem, np.random.default_rng(seed), units) for seed in (6, 6, 7))
        shape = problem.inputs + 1, units
        require(np.shape(W) == shape, f"W is {np.shape(W)}, not {shape}: (inputs + 1, the argument units).")
        require(np.isfinite(problem.hidden_outputs(problem.examples.X, W)).all(), "its units are not finite.")
        require(np.array_equal(W, again), "the same seed gave another W. Draw only from `rng`.")
        require(np.unique(W, axis=1).shape == shape, "it drew identical units, which training cannot part.")
    require(not np.array_equal(W, other), "two seeds gave the same W. Draw from `rng`.")


def check_init(plugin: object) -> None:
    """Check that an init draws the units it is asked for, finite and distinct, and is reproducible."""

    def check(prepared: Prepared) -> None:
        with _rows_untouched(problem := problem_of(prepared)):
            _check_draws(prepared.settings.init, problem)

    with checking("init", plugin) as init:
        on_problems(check, radial=not trait(init, "additive_only"), init=init)
