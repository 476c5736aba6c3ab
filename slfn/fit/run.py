"""One run of an algorithm, on prepared rows with every key settled, and the model that it leaves."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.clock import Clock
from slfn.core.linalg import sums
from slfn.core.network import Network
from slfn.core.parts import trait
from slfn.core.protocols import Block, Point
from slfn.core.rows import batches
from slfn.core.rows.blocks import LocalSource, Source
from slfn.core.rows.threads import use_threads
from slfn.core.training import Loop, Observer, Scores
from slfn.errors import SlfnWarning
from slfn.fit import calibration
from slfn.fit.calibration import HeldOut
from slfn.fit.compatibility import is_open
from slfn.fit.finishing import finished
from slfn.fit.folds import bias_correction
from slfn.fit.preparation import Prepared, make_problem
from slfn.fit.scoring import Scorer, network_at
from slfn.fit.settings import Settings
from slfn.fit.streams import memories
from slfn.fit.streams.fading import faded
from slfn.model.inputs import InputMap
from slfn.model.model import Model
from slfn.model.stream import Stream
from slfn.model.targets import Classes, Values

_ENOUGH_HELD_OUT = 400


class Run:
    """`last_epoch` ends it early, and leaves the algorithm's budget and schedule as they are."""

    def __init__(
        self,
        prepared: Prepared,
        clock: Clock,
        observers: Sequence[Observer] = (),
        last_epoch: int | None = None,
    ) -> None:
        self.prepared, settings = prepared, prepared.settings
        self.problem = make_problem(settings, prepared.rows)
        self.scorer = Scorer(prepared.targets, self.problem.loss, settings.metric)
        self.examples = prepared.rows.examples.few
        with clock.paused():
            self.val = prepared.val.cached() if prepared.val else None
            if self.val and not self.val.reduce(lambda block: len(block.T)):
                self.val = None
        self.stream: Stream | None = None
        budget = None if trait(settings.algo, "grows") else self.problem.epochs
        self.loop = Loop(
            clock,
            budget if last_epoch is None else last_epoch,
            None if settings.patience is None else int(settings.patience),
            self.validate if self.val else None,
            self.score_examples,
            observers,
            descends=trait(settings.algo, "descends"),
        )

    def train(self) -> str:
        """Returns why it stopped."""
        settings = self.prepared.settings
        points = iter(settings.algo.steps(self.problem, np.random.default_rng(settings.seed)))
        threads = 1 if self.prepared.facts.is_small else settings.threads  # waking one would cost more
        with use_threads(threads):
            reason = self.loop.run(points if settings.half_life is None else map(self._faded, points))
        if trait(settings.loss, "recentres") and settings.output_bias:
            self._recentre()
        return reason

    def _faded(self, point: Point) -> Point:
        point, self.stream = faded(point, self.problem, self.prepared)
        return point

    def _recentre(self) -> None:
        loop, U = self.loop, self.kept.U.copy()
        U[-1] += bias_correction(replace(self.prepared, settings=self.resolved()), loop.kept_epoch)
        loop.kept = replace(self.kept, U=U)
        if self.val:
            loop.kept_scores = scores = self.validate(loop.kept)
            loop.history[loop.kept_epoch] = replace(loop.history[loop.kept_epoch], val_error=scores.error)

    def pilot(self) -> HeldOut | None:
        """An early look at how it will do on new rows, if one comes cheaply."""
        return self.prepared.held_out

    @property
    def kept(self) -> Point:
        assert self.loop.kept is not None
        return self.loop.kept

    def validate(self, point: Point) -> Scores:
        assert self.val is not None
        return self.scorer.on_rows(network_at(self.problem, point), self.val, lambda: self.val_sample)

    @cached_property
    def val_sample(self) -> Block:
        assert self.val is not None
        return thinned(self.val)

    def score_examples(self, point: Point) -> Scores:
        scorer, rows = replace(self.scorer, metric="error"), LocalSource(lambda: [self.examples])
        return scorer.on_rows(network_at(self.problem, point), rows, lambda: self.examples)

    def warn_if_useless(self) -> None:
        rows, scorer = self.examples, replace(self.scorer, metric="error")
        network, targets = network_at(self.problem, self.kept), self.prepared.targets
        constant = self.problem.constant
        if isinstance(targets, Classes) and network.link == "softmax":
            constant = calibration.log_shares(targets, rows)
        ours = self.score_examples(self.kept)
        baseline = scorer.on_outputs(network, np.broadcast_to(constant, rows.T.shape), rows)
        # The error rate can only clear a model: with a rare class, a good one may have the constant's.
        makes_fewer_errors = isinstance(targets, Classes) and ours.error < 0.999 * baseline.error
        if ours.loss >= 0.999 * baseline.loss > 0 and not makes_fewer_errors:
            warnings.warn(
                "The model does no better on its training rows than a constant. Either the inputs say "
                "little about the target, or the step or a penalty is too large.",
                SlfnWarning,
                stacklevel=1,
            )

    def resolved(self) -> Settings:
        """The settings, with what training itself chose."""
        ridge = self.stream.ridge if self.stream else self.problem.output_layer.ridge
        return self.prepared.settings.changed(
            {"dtype": self.problem.dtype.name, "ridge": AUTO if ridge is None else ridge}
        )

    def model(self, held: HeldOut | None, hurried: bool = False) -> Model:
        """A hurried one makes no more passes over the rows, which may be gone."""
        prepared, point = self.prepared, self.kept
        network, targets = network_at(self.problem, point), prepared.targets
        if self.stream and isinstance(targets, Classes):  # rows from all its past would misjudge it
            held, targets = None, replace(targets, sharpness=self.stream.sharpness)
        elif held is None and isinstance(targets, Classes):
            held = calibration.seen(network, self.examples, targets)
        keeps_sums = self._can_add_rows and not (hurried or self.stream)
        kept_sums = self.problem.output_layer.sums_at(point) if keeps_sums else None
        code, inputs = prepared.code, prepared.inputs
        if code and point.code:
            code, inputs = point.code.after(code), InputMap.identity(point.code.width)
        if isinstance(targets, Values) and prepared.limits:
            targets = replace(targets, low=prepared.limits[0], high=prepared.limits[1])
        network = Network(network.activation, inputs.widened(network.W), network.U, network.link)
        model = Model(
            prepared.encoder,
            inputs,
            network,
            targets,
            self._params(),
            kept_sums,
            prepared.fences,
            code=code,
            fills=prepared.fills,
        )
        if self.stream:
            model.stream, model.params = self.stream, model.params | memories.leading_keys(self.stream)
        return finished(
            model, prepared.settings, held, prepared.rows.examples, () if hurried else prepared.sources
        )

    def held_out(self, hurried: bool = False) -> HeldOut | None:
        """The validation rows' outputs and, if those are few, what else shows how new rows will fare."""
        earlier, targets = self.prepared.held_out, self.prepared.targets
        if hurried:
            return earlier
        network = network_at(self.problem, self.kept)
        found = []
        if self.val:
            found += [
                HeldOut.of(network.linked(network.outputs(self.val_sample.X)), self.val_sample, targets)
            ]
        if not found or len(found[0].outputs) < _ENOUGH_HELD_OUT:
            found += filter(None, [earlier or self._left_out(network)])
        return reduce(add, found) if found else None

    def _left_out(self, network: Network) -> HeldOut | None:
        """Where only the output layer learnt from the rows, each can be left out of it by a formula."""
        problem, rows, targets, units = self.problem, self.examples, self.prepared.targets, network.W.shape[1]
        plenty = isinstance(targets, Classes) and not calibration.is_optimistic(
            self.prepared.rows.repeats, units
        )
        is_last_resort = isinstance(targets, Classes) and not self.val
        wanted = is_one_way(self.prepared.settings) or is_last_resort
        if (
            self.stream
            or plenty
            or not wanted
            or not problem.output_layer.used_solver
            or network.link != "identity"
        ):
            return None
        penalty = sums.penalties(problem.ridge, units, problem.output_bias)
        return calibration.left_out(network, rows, targets, problem.output_layer.sums_at(self.kept), penalty)

    @property
    def _can_add_rows(self) -> bool:
        """Whether U follows from sums over the rows alone, to which `partial_fit` can add."""
        settings = self.prepared.settings
        solved = self.problem.output_layer.used_solver and not trait(settings.solver, "own_penalty")
        return (
            solved and trait(settings.algo, "single_pass") and settings.output_bias and settings.members == 1
        )

    def _params(self) -> dict[str, Any]:
        """What had an effect. An option that stays `auto`, such as a step that adapts, has no one value."""
        settings = self.resolved()
        used = {"solver": self.problem.output_layer.used_solver, "init": self.problem.used_init}
        used |= dict.fromkeys(("epochs", "patience"), not is_one_way(settings))
        used |= {key: getattr(settings, key) is not None for key in ("class_weight", "half_life")}
        used["target_scale"] = not self.problem.class_bounds
        keys = settings.flat() | {
            "hidden": self.kept.W.shape[1],
            "auto_ridge": is_open(self.prepared.asked.ridge),
        }
        return {
            key: _plain(value)
            for key, value in keys.items()
            if used.get(key.partition(".")[0], True) and not is_open(value)
        }


def is_one_way(settings: Settings) -> bool:
    """Whether no hidden unit moves once it is placed."""
    return trait(settings.algo, "single_pass") or trait(settings.algo, "grows")


def _plain(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def thinned(blocks: Source) -> Block:
    return batches.join(blocks.reduce(lambda block: [block], _thinned))


def _thinned(a: list[Block], b: list[Block]) -> list[Block]:
    """Enough blocks to calibrate on, from both ends of what may be a sorted file."""
    return [batches.take(batches.join(a + b), slice(None, None, 1 + sum(len(x.X) for x in a + b) // 8192))]
