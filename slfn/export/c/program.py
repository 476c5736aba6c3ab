"""A plan's steps as C statements, and the constant tables that they read."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from slfn.core.expression import fold
from slfn.export.c.text import Names, initialiser, literal
from slfn.export.steps import Dense, Distances, Map, Plan, Softmax, Step, Take

_FORMS = {
    "negative": "(-{})",
    "if": "({} ? {} : {})",
    "**": "powf({}, {})",
    "abs": "fabsf({})",
    "isnan": "(isnan({}) != 0)",
    "min": "smaller({}, {})",
    "max": "larger({}, {})",
    "sigmoid": "sigmoid({})",
}
# fminf and fmaxf are calls into the library on most machines.
_HELPERS = {
    "min": "static float smaller(float a, float b) { return a < b ? a : b; }",
    "max": "static float larger(float a, float b) { return a > b ? a : b; }",
    "sigmoid": "static float sigmoid(float z) { return 1.0f / (1.0f + expf(-z)); }",
}


@dataclass(frozen=True)
class Vector:
    """The C for element i, and the maps that are still to be applied to it: they share one loop."""

    width: int
    element: str
    array: str | None = None  # if the elements are a whole local array
    maps: tuple[Map, ...] = ()

    @classmethod
    def of(cls, array: str, width: int) -> "Vector":
        return cls(width, f"{array}[i]", array)


class Program:
    """The body of a function from the array x to the array y."""

    def __init__(self, plan: Plan) -> None:
        self.lines: list[str] = []
        self.arrays: dict[str, int] = {}
        self.tables: dict[str, np.ndarray] = {}
        self._helpers: set[str] = set()
        self._names = Names()
        vector = self._features(plan)
        for layer in plan.layers:
            vector = self._step(vector, layer)
        self._store(vector, "y[i]")
        self.outputs = vector.width

    @property
    def bytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    @property
    def stack_bytes(self) -> int:
        return 4 * sum(self.arrays.values())

    def definitions(self) -> list[str]:
        """The tables, and the functions that the statements call."""
        tables = [_definition(name, table) for name, table in self.tables.items()]
        return [*tables, *(_HELPERS[name] for name in sorted(self._helpers))]

    def _features(self, plan: Plan) -> Vector:
        width = sum(branch.width for branch in plan.branches)
        features, start = self._array("features", width), 0
        for branch in plan.branches:
            self.lines += ["", f"/* {branch.meaning} */"]
            vector = self._take("x", branch.take)
            for step in branch.steps:
                vector = self._step(vector, step)
            self._store(vector, f"{features}[{_from(start)}]")
            start += vector.width
        return Vector.of(features, width)

    def _step(self, vector: Vector, step: Step) -> Vector:
        if isinstance(step, Map):
            return replace(vector, maps=(*vector.maps, step))
        source = self._stored(vector)
        match step:
            case Take():
                return self._take(source, step)
            case Dense():
                weights = self._table(f"{step.name}_weights", step.weights)
                sums = self._sums(step.name, step.weights.shape, f"{source}[i] * {weights}[i][j]")
                return replace(sums, maps=(step.finish,))
            case Distances():
                centre = self._table("centres", step.centres) + "[i][j]"
                gap = f"({source}[i] - {centre if step.step == 1 else f'{literal(step.step)} * {centre}'})"
                return self._sums("distances", step.centres.shape, f"{gap} * {gap}")
            case Softmax():
                return self._softmax(source, step)

    def _take(self, source: str, take: Take) -> Vector:
        positions = take.positions
        if (np.diff(positions) == 1).all():
            return Vector(len(positions), f"{source}[{_from(positions[0])}]")
        return Vector(len(positions), f"{source}[{self._table('position', positions, narrow=True)}[i]]")

    def _sums(self, name: str, shape: tuple[int, ...], term: str) -> Vector:
        """The inner loop runs along a row of weights, which a compiler vectorises without reordering sums."""
        array = self._array(name, shape[1])
        self.lines += [
            "",
            f"/* {name.capitalize()}: {shape[0]} to {shape[1]} */",
            f"{_loop('j', shape[1])} {array}[j] = 0.0f;",
            _loop("i", shape[0]),
            f"    {_loop('j', shape[1])} {array}[j] += {term};",
        ]
        return Vector.of(array, shape[1])

    def _softmax(self, scores: str, step: Softmax) -> Vector:
        self._helpers.add("max")
        self.lines += ["", "/* Softmax */"]
        for start, stop in pairwise(step.bounds):
            loop = f"for (int i = {start}; i < {stop}; i++)"
            self.lines += [
                "{",
                f"    float top = {scores}[{start}], total = 0.0f;",
                f"    {loop} top = larger(top, {scores}[i]);",
                f"    {loop} total += {scores}[i] = expf({scores}[i] - top);",
                f"    {loop} {scores}[i] /= total;",
                "}",
            ]
        return Vector.of(scores, step.bounds[-1])

    def _stored(self, vector: Vector) -> str:
        array = vector.array or self._array("values", vector.width)
        if vector.maps or not vector.array:
            self._store(vector, f"{array}[i]")
        return array

    def _store(self, vector: Vector, destination: str) -> None:
        if not vector.maps:
            self.lines.append(f"{_loop('i', vector.width)} {destination} = {vector.element};")
            return
        maps = [f"    z = {self._formula(step)}; /* {step.meaning} */" for step in vector.maps]
        opening = [f"{_loop('i', vector.width)} {{", f"    float z = {vector.element};"]
        self.lines += [*opening, *maps, f"    {destination} = z;", "}"]

    def _formula(self, step: Map) -> str:
        def leaf(value: str | float) -> str:
            if isinstance(value, str):
                return value if value == "z" else self._table(value, step.tables[value], narrow=True) + "[i]"
            return f"({literal(value)})" if np.signbit(value) else literal(value)

        def call(function: str, arguments: list[str]) -> str:
            self._helpers.update({function} & set(_HELPERS))
            if function in _FORMS:
                return _FORMS[function].format(*arguments)
            if function.isalnum():
                return f"{function}f({', '.join(arguments)})"
            return f"({arguments[0]} {function} {arguments[1]})"

        formula = fold(step.expression, leaf, call)
        return formula[1:-1] if formula.startswith("(") else formula

    def _array(self, name: str, width: int) -> str:
        name = self._names(name)
        self.arrays[name] = width
        return name

    def _table(self, name: str, values: np.ndarray, narrow: bool = False) -> str:
        """With `narrow`, small whole numbers take a small type. Equal tables are stored once."""
        if (
            narrow
            and values.dtype.kind == "f"
            and (values == values.round()).all()
            and np.abs(values).max() < 2**15
        ):
            values = values.astype(np.int64)
        if narrow and values.dtype.kind == "i":
            values = values.astype(np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))))
        elif values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        for known, table in self.tables.items():
            if table.dtype == values.dtype and np.array_equal(table, values, equal_nan=True):
                return known
        name = self._names(name)
        self.tables[name] = values
        return name


def _definition(name: str, table: np.ndarray) -> str:
    kind = "float" if table.dtype.kind == "f" else f"{table.dtype}_t"
    return f"static const {kind} {name}{''.join(f'[{n}]' for n in table.shape)} = {initialiser(table)};"


def _loop(index: str, count: int) -> str:
    return f"for (int {index} = 0; {index} < {count}; {index}++)"


def _from(start: int) -> str:
    return f"{start} + i" if start else "i"
