"""All that a plugin may import from slfn, and all that the built-ins do. `docs/plugins.md` explains each."""

from slfn.core.checks import AUTO, check_choice, check_count, check_number
from slfn.core.code import Code, Curves, Knots
from slfn.core.facts import Facts, Keys, LogUniform
from slfn.core.linalg.descent import InverseHessian, backtrack, natural_step
from slfn.core.linalg.dual import DualRidge
from slfn.core.linalg.sums import Gram, rounding_noise, unshifted, warn_singular
from slfn.core.linalg.sums import solve as solve_gram
from slfn.core.passes import Design
from slfn.core.problem import Problem
from slfn.core.protocols import Block, Point, RowWeights
from slfn.core.rows.weights import given_weights
from slfn.errors import SlfnError
from slfn.minibatch.distortion import distorted
from slfn.minibatch.embedding_stepper import CodedStepper
from slfn.minibatch.stepper import AdamStepper

__all__ = [
    "AUTO",
    "AdamStepper",
    "Block",
    "Code",
    "CodedStepper",
    "Curves",
    "Design",
    "DualRidge",
    "Facts",
    "Gram",
    "InverseHessian",
    "Keys",
    "Knots",
    "LogUniform",
    "Point",
    "Problem",
    "RowWeights",
    "SlfnError",
    "backtrack",
    "check_choice",
    "check_count",
    "check_number",
    "distorted",
    "given_weights",
    "natural_step",
    "rounding_noise",
    "solve_gram",
    "unshifted",
    "warn_singular",
]
