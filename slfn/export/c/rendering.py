"""A model as C that computes in float, with weights in float32 or int8."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from slfn.export.c.body import HELPERS, Body
from slfn.export.c.compiler import compiled_outputs, find_compiler
from slfn.export.c.files import CFiles
from slfn.export.c.header import Header
from slfn.export.c.text import block, comment, function, literal, loop, string
from slfn.export.describe import describe
from slfn.export.inputs import Inputs, Rows
from slfn.export.plan import label_text
from slfn.export.quantise import quantised
from slfn.model.classification import ClassDecoder

# GCC and Clang define the first two, and MSVC the third.
_FAST_MATH_GUARD = """\
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "-Ofast, -ffast-math and -ffinite-math-only hide NaN. Compile this file with -fno-fast-math."
#endif"""


class CRendering(CFiles):
    """The source and the header of a float export."""

    how_to_compile = "Compile it as C99 or later, and link the maths library."

    def __init__(self, inputs: Inputs, precision: str, coverage: float | None, path: Path) -> None:
        super().__init__(path, precision)
        self._inputs = inputs
        plan = describe(inputs, coverage, from_origins=True)
        self._plan = quantised(plan, inputs.probes.numbers - inputs.origins) if precision == "int8" else plan
        self._bodies = [Body(self._plan.predict, self.tables, "x", "y")]
        if plan.interval:
            self._bodies.append(Body(plan.interval.bounds, self.tables, "row", "bounds"))
        self.stack_bytes = 4 * sum(sum(body.arrays.values()) for body in self._bodies)

        name = self.name
        self._input_count = f"{name.upper()}_INPUTS"
        self._output_count = f"{name.upper()}_OUTPUTS"
        self._predict = f"void {name}_predict(const float *x, float *y)"
        self._interval = f"void {name}_predict_interval(const float *x, float *y, float *lower, float *upper)"
        self._choose = f"int {name}_choose(const float *y, int target)"
        self._labels = f"const char *const {name}_labels[{self._output_count}]"

    def received(self, numbers: np.ndarray) -> np.ndarray:
        return self._given(numbers) + self._inputs.origins

    def spacing(self, numbers: np.ndarray) -> np.ndarray:
        return np.spacing(self._given(numbers))

    def run(self, rows: Rows) -> np.ndarray:
        X, compiler = self._given(rows.numbers), find_compiler()
        if not compiler:
            return self._plan(X)
        outputs = self._bodies[0].width
        if self._plan.interval:
            statement = f"{self.name}_predict_interval(x, y, y + {outputs}, y + {2 * outputs});"
            return compiled_outputs(compiler, self.files, statement, X, 3 * outputs)
        return compiled_outputs(compiler, self.files, f"{self.name}_predict(x, y);", X, outputs)

    def source_sections(self) -> Iterator[str]:
        yield "#include <math.h>\n#include <stdint.h>"
        yield _FAST_MATH_GUARD
        yield from self.tables.definitions()
        called = {name for body in self._bodies for name in body.helpers}
        yield from (code for name, code in HELPERS.items() if name in called)
        yield self._predict_function(self._bodies[0])
        yield from map(self._interval_function, self._bodies[1:])
        if isinstance(self._plan.decoder, ClassDecoder):
            yield self._choose_function(self._plan.decoder)
            labels = "".join(
                f"    {string(label_text(label))},\n" for label in chain(*self._plan.decoder.labels)
            )
            yield f"{self._labels} = {{\n{labels}}};"

    def header_sections(self) -> list[str]:
        header, origins = Header(self.name, self._inputs), self._inputs.origins
        paragraphs = [
            header.columns("NAN", lambda position: ", from its origin below" if origins[position] else ""),
            self._origins(header),
            header.categories(),
            chain(header.outputs("probability"), self._threshold(header)),
        ]
        return header.sections(paragraphs, self._declarations())

    def _given(self, numbers: np.ndarray) -> np.ndarray:
        """Return rows as the header says to give them."""
        return (numbers - self._inputs.origins).astype(np.float32)

    def _origins(self, header: Header) -> Iterator[str]:
        inputs = self._inputs
        if inputs.origins.any():
            yield comment(
                "A float cannot resolve these inputs. Give x[i] = (float)(value - ORIGIN), subtracting in "
                "double. A date's value is its seconds since 1970, in UTC if it has a time zone."
            )
        for position in np.flatnonzero(inputs.origins).tolist():
            origin = float(inputs.origins[position])
            date = f": {np.datetime64(int(origin), 's')}" if position in inputs.dates else ""
            yield header.define(
                f"ORIGIN_{header.column_name(position)}", f"({origin!r})", f"x[{position}]{date}"
            )

    def _threshold(self, header: Header) -> Iterator[str]:
        decoder = self._plan.decoder
        if isinstance(decoder, ClassDecoder) and decoder.threshold is not None:
            remark = f"the class at y[{decoder.positive}] is chosen from here up"
            yield header.define("THRESHOLD", literal(decoder.threshold), remark)

    def _declarations(self) -> dict[str, str]:
        invalid = "infinite" if self._inputs.columns else "NaN or infinite"
        meanings = {
            self._predict: f"Predicts one row, from {self._input_count} floats to {self._output_count}. "
            f"If an input is {invalid}, every output is NAN."
        }
        if self._plan.interval:
            rows = f"{100 * self._plan.interval.coverage:g}% of rows like training's"
            meanings[self._interval] = f"Predicts y, and bounds that hold the true value for {rows}."
        if isinstance(self._plan.decoder, ClassDecoder):
            meanings[self._choose] = (
                "The position in y of the class to predict, or -1 if y is NAN. Targets count from 0."
            )
            meanings[f"extern {self._labels}"] = "The label, in UTF-8, of each position in y."
        return meanings

    def _predict_function(self, body: Body) -> str:
        is_invalid = "isinf(x[i])" if self._inputs.columns else "!isfinite(x[i])"
        refusal = block(f"if ({is_invalid})", [f"{loop('j', self._output_count)} y[j] = NAN;", "return;"])
        return _with_body(self._predict, body, block(loop("i", self._input_count), refusal))

    def _interval_function(self, body: Body) -> str:
        inputs, outputs = self._input_count, self._output_count
        opening = [
            f"float row[{inputs} + {outputs}], bounds[2 * {outputs}];",
            f"{self.name}_predict(x, y);",
            f"{loop('i', inputs)} row[i] = x[i];",
            f"{loop('i', outputs)} row[{inputs} + i] = y[i];",
        ]
        bounds = [
            "lower[i] = isnan(y[i]) ? y[i] : bounds[i];",
            f"upper[i] = isnan(y[i]) ? y[i] : bounds[{outputs} + i];",
        ]
        return _with_body(self._interval, body, opening, block(loop("i", outputs), bounds))

    def _choose_function(self, decoder: ClassDecoder) -> str:
        choice = [
            f"static const int first[] = {{{', '.join(map(str, decoder.class_bounds))}}};",
            "int best = first[target];",
            "for (int i = best + 1; i < first[target + 1]; i++)",
            "    if (y[i] > y[best]) best = i;",
        ]
        if decoder.decision_weights is not None:
            weights = ", ".join(map(literal, decoder.decision_weights))
            choice.insert(0, f"static const float weight[] = {{{weights}}};")
            choice[-1] = "    if (weight[i] * y[i] > weight[best] * y[best]) best = i;"
        if decoder.threshold is not None:
            is_second = "y[1] >=" if decoder.positive else "y[0] <"
            choice = [f"int best = {is_second} {self.name.upper()}_THRESHOLD;", "(void)target;"]
        return function(self._choose, [*choice, "return isnan(y[best]) ? -1 : best;"])


def _with_body(signature: str, body: Body, opening: list[str], ending: Sequence[str] = ()) -> str:
    arrays = [f"float {name}[{width}];" for name, width in body.arrays.items()]
    return function(signature, [*arrays, "", *opening, *body.lines, *ending])
