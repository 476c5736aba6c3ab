"""Elementwise formulas as data, which NumPy evaluates and each export format renders.

The text has Python's syntax. It is parsed, and never run. docs/export.md gives the grammar.
"""

import ast
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from slfn.core.protocols import Activation
from slfn.errors import SlfnError

Result = TypeVar("Result")


class Call(NamedTuple):
    """A function of `FUNCTIONS`, applied to other expressions."""

    function: str
    arguments: tuple["Expression", ...]


Expression = Call | str | float


def _erf(z: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(z)


_UNARY: dict[str, Callable[..., np.ndarray]] = {
    name: getattr(np, name)
    for name in ("abs", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "isnan", "negative")
} | {"erf": _erf, "sigmoid": lambda z: 1 / (1 + np.exp(-z))}
_BINARY: dict[str, Callable[..., np.ndarray]] = {
    "min": np.minimum,
    "max": np.maximum,
    "fmod": np.fmod,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
}
FUNCTIONS = _UNARY | _BINARY | {"if": np.where}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
}


def parse(text: str, names: Mapping[str, str | float]) -> Expression:
    """Parse a formula, or raise ValueError. `names` maps each name to a number or to a variable."""

    def call(function: str, *nodes: ast.expr) -> Expression:
        arguments = tuple(map(convert, nodes))
        if function == "if" and isinstance(arguments[0], float):
            return arguments[1 if arguments[0] else 2]
        if all(isinstance(argument, float) for argument in arguments):
            return float(evaluate(Call(function, arguments), {}, np.float64))
        return Call(function, arguments)

    def convert(node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name(name) if name in names:
                return names[name]
            case ast.Name("pi"):
                return math.pi
            case ast.UnaryOp(ast.USub(), operand):
                return call("negative", operand)
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATORS:
                return call(_OPERATORS[type(sign)], a, b)
            case ast.IfExp(condition, a, b):
                return call("if", condition, a, b)
            case ast.Call(ast.Name(name), [a], []) if name in _UNARY:
                return call(name, a)
            case ast.Call(ast.Name(name), [a, b], []) if name in _BINARY:
                return call(name, a, b)
        raise ValueError(f"{ast.unparse(node)} is no part of the grammar")

    try:
        return convert(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(error.msg) from error


def fold(
    expression: Expression, leaf: Callable[[str | float], Result], call: Callable[[str, list[Result]], Result]
) -> Result:
    """Reduce an expression from its leaves up, with one function for leaves and one for calls."""
    if not isinstance(expression, Call):
        return leaf(expression)
    return call(expression.function, [fold(argument, leaf, call) for argument in expression.arguments])


def evaluate(
    expression: Expression, variables: Mapping[str, np.ndarray], dtype: type[np.floating]
) -> np.ndarray:
    """Compute an expression with NumPy."""
    with np.errstate(all="ignore"):  # both sides of a condition are computed
        return fold(
            expression,
            lambda leaf: np.asarray(variables[leaf] if isinstance(leaf, str) else leaf, dtype),
            lambda function, arguments: np.asarray(FUNCTIONS[function](*arguments), dtype),
        )


def declared_expression(activation: Activation) -> Expression:
    """Return an activation's `expression` in z, with its options filled in, if it equals `value`."""
    name = type(activation).__name__
    text = getattr(activation, "expression", None)
    if not isinstance(text, str):
        raise SlfnError(
            f"The activation {name} cannot be exported, since it declares no expression. "
            'Give its class one, such as expression = "max(z, 0)".'
        )
    fields = getattr(activation, "__dataclass_fields__", ())
    options = {option: getattr(activation, option, None) for option in fields}
    numbers = {option: float(value) for option, value in options.items() if isinstance(value, int | float)}
    try:
        expression = parse(text, {**numbers, "z": "z"})
    except ValueError as error:
        functions = ", ".join(function for function in _UNARY | _BINARY if function.isalnum())
        raise SlfnError(
            f"The expression of the activation {name} cannot be read: {error}. "
            f"Use z, numeric options, arithmetic, `a if condition else b` and {functions}."
        ) from error
    Z = np.sinh(np.linspace(0 if getattr(activation, "radial", False) else -4.1, 4, 200))[None]
    wrong = ~np.isclose(evaluate(expression, {"z": Z}, np.float64), activation.value(Z.copy()), 1e-6, 1e-6)
    if wrong.any():
        raise SlfnError(
            f"The expression of the activation {name}, {text}, differs from its value() at "
            f"z = {Z[wrong][0]:.3g}. Correct it; a subclass that changes value() needs its own."
        )
    return expression
