"""The header: what each input and output is, as named constants, and the functions."""

from collections.abc import Iterator

import numpy as np

from slfn.data.columns.kinds import Category, Date, Number, Time
from slfn.export.c.text import Names, comment, identifier, literal, quoted
from slfn.export.inputs import UNSEEN
from slfn.export.plan import Plan, label_text
from slfn.model.classification import ClassDecoder

_KINDS: dict[type, str] = {Number: "a number", Date: "a date in seconds", Time: "a time in seconds"}


class Api:
    """The names and signatures that the header declares and the source defines."""

    def __init__(self, name: str) -> None:
        self.name, self.prefix = name, name.upper()
        self.inputs, self.outputs = f"{self.prefix}_INPUTS", f"{self.prefix}_OUTPUTS"
        self.predict = f"void {name}_predict(const float *x, float *y)"
        self.interval = f"void {name}_predict_interval(const float *x, float *y, float *lower, float *upper)"
        self.choose = f"int {name}_choose(const float *y, int target)"
        self.labels = f"const char *const {name}_labels[{self.outputs}]"


class Header:
    def __init__(self, plan: Plan, api: Api, outputs: int) -> None:
        self._plan, self._api, self._outputs = plan, api, outputs
        self._names = Names()

    def sections(self) -> list[str]:
        guard = self._constant("H_INCLUDED")
        sizes = [self._define("INPUTS", len(self._plan.inputs)), self._define("OUTPUTS", self._outputs)]
        parts = [sizes, self._inputs(), self._origins(), self._levels(), self._targets()]
        return [
            f"#ifndef {guard}\n#define {guard}",
            *filter(None, map("\n".join, parts)),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"{comment(meaning)}\n{code};" for code, meaning in self._declarations()),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif",
        ]

    def _constant(self, name: str) -> str:
        return self._names(f"{self._api.prefix}_{name.upper()}")

    def _define(self, name: str, value: object, remark: str = "") -> str:
        return f"#define {self._constant(name)} {value}" + (f" /* {remark} */" if remark else "")

    def _column(self, position: int) -> str:
        columns = self._plan.inputs.named_columns
        return (identifier(columns[position].name)[:24].rstrip("_") if columns else "") or str(position)

    def _inputs(self) -> Iterator[str]:
        columns = self._plan.inputs.named_columns
        if not columns:
            yield comment("x has the columns in the order of training.")
            return
        yield comment("Where each column goes in x. A gap is NAN; true and false are 1 and 0.")
        for position, column in enumerate(columns):
            kind = _KINDS.get(type(column), "a level, below")
            origin = ", from its origin below" if self._plan.inputs.origins[position] else ""
            remark = f"{quoted(column.name)}: {kind}{origin}"
            yield self._define(f"IN_{self._column(position)}", position, remark)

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
                    name = f"{self._column(position)}_IS_{identifier(level) or code}"
                    yield self._define(name, code, quoted(level))

    def _targets(self) -> Iterator[str]:
        targets = self._plan.decoder
        if not isinstance(targets, ClassDecoder):
            yield comment("Where each target's value is in y.")
            for position, name in enumerate(targets.names):
                yield self._define(f"OUT_{identifier(name) or position}", position, quoted(name))
            return
        yield comment("Where each class's probability is in y.")
        for name, labels, start in zip(targets.names, targets.labels, targets.class_bounds, strict=False):
            target = f"{identifier(name)[:24]}_" if len(targets.names) > 1 else ""
            for position, label in enumerate(map(label_text, labels), start):
                remark = f"{quoted(name)} is {quoted(label)}"
                yield self._define(f"OUT_{target}{identifier(label) or position}", position, remark)
        if targets.threshold is not None:
            remark = f"the class at y[{targets.positive}] is chosen from here up"
            yield self._define("THRESHOLD", literal(targets.threshold), remark)

    def _declarations(self) -> Iterator[tuple[str, str]]:
        """Each with its meaning."""
        api, plan = self._api, self._plan
        flaw = "an input is infinite" if plan.inputs.columns else "an input is NaN or infinite"
        meaning = f"Predicts one row, from {api.inputs} floats to {api.outputs}."
        yield api.predict, f"{meaning} If {flaw}, every output is NAN."
        if plan.interval:
            rows = f"{100 * plan.interval.coverage:g}% of rows like training's"
            yield api.interval, f"Predicts y, and bounds that hold the true value for {rows}."
        if isinstance(plan.decoder, ClassDecoder):
            meaning = "The position in y of the class to predict, or -1 if y is NAN. Targets count from 0."
            yield api.choose, meaning
            yield f"extern {api.labels}", "The label, in UTF-8, of each position in y."
