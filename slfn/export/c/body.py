"""The operations of an export as C statements."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from slfn.core.expression import fold
from slfn.export.c.tables import Table, Tables, narrowed
from slfn.export.c.text import Names, literal, loop
from slfn.export.plan import Program
from slfn.operations import (
    Dense,
    Distances,
    Interpolate,
    Join,
    Lookup,
    Map,
    Operation,
    Softmax,
    Sort,
    Windows,
)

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
HELPERS = {
    "min": "static float smaller(float a, float b) { return a < b ? a : b; }",
    "max": "static float larger(float a, float b) { return a > b ? a : b; }",
    "sigmoid": "static float sigmoid(float z) { return 1.0f / (1.0f + expf(-z)); }",
}


@dataclass(frozen=True)
class Vector:
    """A vector as the C for its element i, with the maps that are yet to be applied to it in one loop."""

    width: int
    element: str
    array: str | None = None  # if the elements are a whole local array
    maps: tuple[Map, ...] = ()

    @classmethod
    def of(cls, array: str, width: int) -> "Vector":
        return cls(width, f"{array}[i]", array)


class Body:
    """The statements that take the array `source` through a pipeline to the array `result`."""

    def __init__(self, pipeline: Program, tables: Tables, source: str, result: str) -> None:
        self.lines: list[str] = []
        self.arrays: dict[str, int] = {}
        self.helpers: set[str] = set()
        self._tables = tables
        self._names = Names(source, result)
        self._stage = ""
        vector = self._steps(self._join(source, pipeline.encoding), pipeline.layers)
        self._store(vector, f"{result}[i]")
        self.width = vector.width

    def _begin(self, stage: str) -> None:
        if stage != self._stage:
            self.lines += ["", f"/* {stage.capitalize().replace('_', ' ')} */"]
        self._stage = stage

    def _steps(self, vector: Vector, steps: list[Operation]) -> Vector:
        for step in steps:
            if vector.maps and not isinstance(step, Map):
                vector = Vector.of(self._as_array(vector), vector.width)
            vector = self._step(vector, step)
        return vector

    def _step(self, vector: Vector, step: Operation) -> Vector:
        match step:
            case Map():
                return replace(vector, maps=(*vector.maps, step))
            case Join():
                return self._join(self._as_array(vector), step)
            case Dense():
                self._begin(step.name)
                weight = self._table("weights", step.weights).at("i", "j")
                sums = self._sums(step.weights.shape, f"{vector.element} * {weight}")
                return replace(sums, maps=(step.finish,))
            case Windows():
                return self._windows(self._as_array(vector), step)
            case Distances():
                self._begin("distances")
                centre = self._table("centres", step.centres).at("i", "j")
                if step.scale != 1:
                    centre = f"{literal(step.scale)} * {centre}"
                offset = f"({vector.element} - {centre})"
                return self._sums(step.centres.shape, f"{offset} * {offset}")
            case Lookup():
                values = self._table("values", np.concatenate(step.tables))
                start = self._table("start", step.starts)
                return Vector(vector.width, values.at(f"{start.at('i')} + (int){vector.element}"))
            case Interpolate():
                return self._interpolate(vector, step)
            case Sort():
                return self._sort(Vector.of(self._as_array(vector), vector.width))
            case Softmax():
                return self._softmax(self._as_array(vector), step)

    def _join(self, source: str, join: Join) -> Vector:
        width = sum(branch.width for branch in join.branches)
        array = self._array(join.name, width)
        start = 0
        for branch in join.branches:
            self._begin(branch.name)
            vector = self._steps(self._take(source, branch.positions), branch.operations)
            self._store(vector, f"{array}[{_index_from(start)}]")
            start += vector.width
        return Vector.of(array, width)

    def _take(self, source: str, positions: np.ndarray) -> Vector:
        """Select elements of an array, by the kind of index that needs the smallest table."""
        skipped = positions - np.arange(len(positions))
        if (skipped == skipped[0]).all():
            index = _index_from(skipped[0])
        elif skipped.min() >= 0 and narrowed(skipped).nbytes < narrowed(positions).nbytes:
            index = "i + " + self._table("skipped", skipped).at("i")
        else:
            index = self._table("position", positions).at("i")
        return Vector(len(positions), f"{source}[{index}]")

    def _sums(self, shape: tuple[int, ...], term: str) -> Vector:
        """Sum a term over i for each j. With j innermost, it is vectorised without reordering sums."""
        array = self._array(self._stage, shape[1])
        self.lines += [
            f"{loop('j', shape[1])} {array}[j] = 0.0f;",
            loop("i", shape[0]),
            f"    {loop('j', shape[1])} {array}[j] += {term};",
        ]
        return Vector.of(array, shape[1])

    def _windows(self, source: str, step: Windows) -> Vector:
        """Windows of one shape share a table of offsets, and equal weights need no table."""
        layer, firsts = step.layer, step.positions[:, 0]
        self._begin(layer.name)
        offsets = step.positions - firsts[:, None]
        if (offsets == offsets[0]).all():
            position = (
                f"{self._table('first', firsts).at('j')} + {self._table('offsets', offsets[0]).at('i')}"
            )
        else:
            position = self._table("positions", step.positions.T).at("i", "j")
        if layer.weights.min() < layer.weights.max():
            weight = self._table("weights", layer.weights).at("i", "j")
        else:
            weight = literal(layer.weights.max())
        return replace(
            self._sums(layer.weights.shape, f"{source}[{position}] * {weight}"), maps=(layer.finish,)
        )

    def _interpolate(self, vector: Vector, step: Interpolate) -> Vector:
        self.helpers.add("min")
        curves = step.values[0].shape[1]
        knots = self._table("knots", np.concatenate(step.knots))
        values = self._table("values", np.vstack(step.values))
        first = self._table("first_knot", np.cumsum([0, *map(len, step.knots)]))
        array = self._array(self._stage, vector.width * curves)
        last_knot = knots.at(first.at("i + 1") + " - 1")
        self.lines += [
            f"{loop('i', vector.width)} {{",
            f"    float z = smaller({vector.element}, {last_knot});",
            f"    long k = {first.at('i')};",
            f"    while (z > {knots.at('k + 1')}) k++;",
            f"    float left = {knots.at('k')}, right = {knots.at('k + 1')};",
            "    float share = z > left ? (z - left) / (right - left) : 0.0f;",
            f"    {loop('j', curves)} {{",
            f"        float start = {values.at('k', 'j')}, end = {values.at('k + 1', 'j')};",
            f"        {array}[{curves} * i + j] = start + share * (end - start);",
            "    }",
            "}",
        ]
        return Vector.of(array, vector.width * curves)

    def _sort(self, vector: Vector) -> Vector:
        self._begin("sort")
        array = vector.array
        self.lines += [
            loop("i", vector.width, 1),
            f"    for (long j = i; j > 0 && {array}[j] < {array}[j - 1]; j--) {{",
            f"        float z = {array}[j];",
            f"        {array}[j] = {array}[j - 1];",
            f"        {array}[j - 1] = z;",
            "    }",
        ]
        return vector

    def _softmax(self, scores: str, step: Softmax) -> Vector:
        self.helpers.add("max")
        self._begin("softmax")
        for start, stop in pairwise(step.bounds):
            classes = loop("i", stop, start)
            self.lines += [
                "{",
                f"    float top = {scores}[{start}], total = 0.0f;",
                f"    {classes} top = larger(top, {scores}[i]);",
                f"    {classes} total += {scores}[i] = expf({scores}[i] - top);",
                f"    {classes} {scores}[i] /= total;",
                "}",
            ]
        return Vector.of(scores, step.bounds[-1])

    def _as_array(self, vector: Vector) -> str:
        """Store the vector, with its maps applied, in a local array, and return the array's name."""
        array = vector.array or self._array(self._stage, vector.width)
        if vector.maps or not vector.array:
            self._store(vector, f"{array}[i]")
        return array

    def _store(self, vector: Vector, destination: str) -> None:
        if not vector.maps:
            self.lines.append(f"{loop('i', vector.width)} {destination} = {vector.element};")
            return
        maps = [f"    z = {self._formula(step)}; /* {step.meaning} */" for step in vector.maps]
        opening = [f"{loop('i', vector.width)} {{", f"    float z = {vector.element};"]
        self.lines += [*opening, *maps, f"    {destination} = z;", "}"]

    def _formula(self, step: Map) -> str:
        def leaf(value: str | float) -> str:
            if isinstance(value, str):
                return value if value == "z" else self._table(value, narrowed(step.tables[value])).at("i")
            return f"({literal(value)})" if np.signbit(value) else literal(value)

        def call(function: str, arguments: list[str]) -> str:
            self.helpers.update({function} & set(HELPERS))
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

    def _table(self, name: str, values: np.ndarray) -> Table:
        return self._tables.add(f"{self._stage}_{name}", values)


def _index_from(start: int) -> str:
    return f"{start} + i" if start else "i"
