"""The header: what each input and output is, as named constants, and the functions."""

from collections.abc import Iterator

import numpy as np

from slfn.data.columns.kinds import Category, Date, Number, Time
from slfn.export.c.text import Names, comment, literal, quoted, words
from slfn.export.inputs import UNSEEN
from slfn.export.steps import Plan
from slfn.model.targets import Classes


def label_text(label: object) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def interval_signature(name: str) -> str:
    return f"void {name}_predict_interval(const float *x, float *y, float *lower, float *upper)"


class Header:
    def __init__(self, plan: Plan, name: str, outputs: int) -> None:
        self._plan, self._name, self._outputs = plan, name, outputs
        self.prefix = name.upper()
        self._names = Names()

    def sections(self) -> list[str]:
        guard = self._constant("H_INCLUDED")
        sizes = [
            self._define("INPUTS", len(self._plan.inputs)),
            self._define("OUTPUTS", self._outputs),
        ]
        parts = [sizes, self._inputs(), self._origins(), self._levels(), self._targets()]
        return [
            f"#ifndef {guard}\n#define {guard}",
            *filter(None, map("\n".join, parts)),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *self._functions(),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif",
        ]

    def _constant(self, name: str) -> str:
        return self._names(f"{self.prefix}_{name.upper()}")

    def _define(self, name: str, value: object, remark: str = "") -> str:
        return f"#define {self._constant(name)} {value}" + (f" /* {remark} */" if remark else "")

    def _column(self, position: int) -> str:
        columns = self._plan.inputs.columns
        return (words(columns[position].name)[:24].rstrip("_") if columns else "") or str(position)

    def _inputs(self) -> Iterator[str]:
        columns = self._plan.inputs.columns
        if not columns:
            yield comment("x has the columns in the order of training.")
            return
        yield comment("Where each column goes in x. A gap is NAN; true and false are 1 and 0.")
        for position, column in enumerate(columns):
            kinds = {Number: "a number", Date: "a date in seconds", Time: "a time in seconds"}
            kind = kinds.get(type(column), "a level, below")
            origin = ", from its origin below" if self._plan.inputs.origins[position] else ""
            yield self._define(
                f"IN_{self._column(position)}", position, f"{quoted(column.name)}: {kind}{origin}"
            )

    def _origins(self) -> Iterator[str]:
        inputs = self._plan.inputs
        if inputs.origins.any():
            yield comment(
                "A float cannot resolve these inputs. Give x[i] = (float)(value - ORIGIN), subtracting in "
                "double. A date's value is its seconds since 1970, in UTC if it has a time zone."
            )
        for position in np.flatnonzero(inputs.origins).tolist():
            origin, is_date = float(inputs.origins[position]), position in inputs.dates
            remark = f"x[{position}]" + (f": {np.datetime64(int(origin), 's')}" if is_date else "")
            yield self._define(f"ORIGIN_{self._column(position)}", f"({origin!r})", remark)

    def _levels(self) -> Iterator[str]:
        categories = {i: c for i, c in enumerate(self._plan.inputs.columns) if isinstance(c, Category)}
        if categories:
            yield comment("The levels of the categories.")
            yield self._define("UNSEEN", f"({UNSEEN})", "any other level, in any column")
        for position, column in categories.items():
            for code, level in enumerate(column.level_names):
                if level:
                    yield self._define(
                        f"{self._column(position)}_IS_{words(level) or code}", code, quoted(level)
                    )

    def _targets(self) -> Iterator[str]:
        targets = self._plan.targets
        if not isinstance(targets, Classes):
            yield comment("Where each target's value is in y.")
            for position, name in enumerate(targets.names):
                yield self._define(f"OUT_{words(name) or position}", position, quoted(name))
            return
        yield comment("Where each class's probability is in y.")
        for name, labels, start in zip(targets.names, targets.labels, targets.bounds, strict=False):
            target = f"{words(name)[:24]}_" if len(targets.names) > 1 else ""
            for position, label in enumerate(map(label_text, labels), start):
                remark = f"{quoted(name)} is {quoted(label)}"
                yield self._define(f"OUT_{target}{words(label) or position}", position, remark)
        if targets.threshold is not None:
            yield self._define(
                "THRESHOLD", literal(targets.threshold), "the second class is chosen from here up"
            )

    def _functions(self) -> Iterator[str]:
        flaw = "an input is infinite" if self._plan.inputs.columns else "an input is NaN or infinite"
        meaning = f"Predicts one row, from {self.prefix}_INPUTS floats to {self.prefix}_OUTPUTS."
        yield (
            comment(f"{meaning} If {flaw}, every output is NAN.")
            + f"\nvoid {self._name}_predict(const float *x, float *y);"
        )
        if self._plan.interval:
            share = f"{100 * self._plan.interval.coverage:g}%"
            yield (
                comment(
                    f"Predicts y, and bounds that hold the true value for {share} of rows like training's."
                )
                + f"\n{interval_signature(self._name)};"
            )
        if isinstance(self._plan.targets, Classes):
            yield (
                comment("The position in y of the class to predict, or -1 if y is NAN. Targets count from 0.")
                + f"\nint {self._name}_choose(const float *y, int target);"
            )
            yield (
                comment("The label, in UTF-8, of each position in y.")
                + f"\nextern const char *const {self._name}_labels[{self.prefix}_OUTPUTS];"
            )
