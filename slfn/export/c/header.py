"""The header of a C export: named constants for the inputs and the outputs, and the declarations."""

from collections.abc import Callable, Iterable, Iterator

from slfn.data.columns.kinds import Category, Date, Number, Time
from slfn.export.c.text import Names, comment, identifier, quoted
from slfn.export.inputs import UNSEEN, Inputs
from slfn.export.plan import label_text
from slfn.model.classification import ClassDecoder

_KINDS: dict[type, str] = {Number: "a number", Date: "a date in seconds", Time: "a time in seconds"}


class Header:
    """Builds a header from paragraphs of lines. No two of its constants have the same name."""

    def __init__(self, name: str, inputs: Inputs) -> None:
        self.prefix = name.upper()
        self._inputs = inputs
        self._names = Names()
        self._guard = self._constant("H_INCLUDED")

    def sections(self, paragraphs: Iterable[Iterable[str]], declarations: dict[str, str]) -> list[str]:
        """Return the whole header. `declarations` has the meaning of each function and array."""
        decoder = self._inputs.model.decoder
        sizes = [self.define("INPUTS", len(self._inputs)), self.define("OUTPUTS", decoder.outputs)]
        return [
            f"#ifndef {self._guard}\n#define {self._guard}",
            *filter(None, map("\n".join, [sizes, *paragraphs])),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"{comment(meaning)}\n{code};" for code, meaning in declarations.items()),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif",
        ]

    def define(self, name: str, value: object, remark: str = "") -> str:
        return f"#define {self._constant(name)} {value}" + (f" /* {remark} */" if remark else "")

    def column_name(self, position: int) -> str:
        """Return what stands for a column in the names of its constants."""
        columns = self._inputs.named_columns
        return (identifier(columns[position].name)[:24].rstrip("_") if columns else "") or str(position)

    def columns(self, missing: str, remark: Callable[[int], str]) -> Iterator[str]:
        """Define each column's position in x. `remark` gives anything more that is to be said of one."""
        columns = self._inputs.named_columns
        if not columns:
            yield comment("x has the columns in the order of training.")
            return
        yield comment(
            f"Where each column goes in x. A missing value is {missing}; true and false are 1 and 0."
        )
        for position, column in enumerate(columns):
            kind = _KINDS.get(type(column), "a category, below")
            meaning = f"{quoted(column.name)}: {kind}{remark(position)}"
            yield self.define(f"IN_{self.column_name(position)}", position, meaning)

    def categories(self) -> Iterator[str]:
        """Define the code of each category."""
        columns = enumerate(self._inputs.columns)
        categorical = {position: column for position, column in columns if isinstance(column, Category)}
        if categorical:
            yield comment("The codes of the categories.")
            yield self.define("UNSEEN", f"({UNSEEN})", "any other category, in any column")
        for position, column in categorical.items():
            for code, category in enumerate(column.level_names):
                if category:
                    name = f"{self.column_name(position)}_IS_{identifier(category) or code}"
                    yield self.define(name, code, quoted(category))

    def outputs(self, of_a_class: str) -> Iterator[str]:
        """Define each target's or each class's position in y, which holds `of_a_class` for a classifier."""
        decoder = self._inputs.model.decoder
        if not isinstance(decoder, ClassDecoder):
            yield comment("Where each target's value, or each quantile, is in y.")
            for position, name in enumerate(decoder.output_names):
                yield self.define(f"OUT_{identifier(name) or position}", position, quoted(name))
            return
        yield comment(f"Where each class's {of_a_class} is in y.")
        for name, labels, start in zip(decoder.names, decoder.labels, decoder.class_bounds, strict=False):
            target = f"{identifier(name)[:24]}_" if len(decoder.names) > 1 else ""
            for position, label in enumerate(map(label_text, labels), start):
                remark = f"{quoted(name)} is {quoted(label)}"
                yield self.define(f"OUT_{target}{identifier(label) or position}", position, remark)

    def _constant(self, name: str) -> str:
        return self._names(f"{self.prefix}_{name.upper()}")
