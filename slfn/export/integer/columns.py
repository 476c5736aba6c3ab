"""From a table's columns, given as int32, to the network's inputs in 16 bits.

The preprocessing is not translated step by step. It is run on a few rows, and what it does to each input is
read off: a clipped straight line, an indicator, or a look-up. Whatever fits none of these is refused.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from slfn.core.rounding import largest_level
from slfn.data.columns.kinds import Category
from slfn.errors import SlfnError
from slfn.export.c.header import Header
from slfn.export.c.tables import Tables
from slfn.export.c.text import block, comment, loop
from slfn.export.inputs import UNSEEN, Inputs
from slfn.export.integer.network import LIMIT, Encoded
from slfn.export.integer.units import FixedPoint

MISSING = -(2**31)
_INT16 = 2**15 - 1
_FACTOR_SHIFT = 15
_STEPS_PER_DEVIATION = 1024  # of an input, at most
_MAX_DEVIATIONS = 64  # from 0, at which an input is clipped if the model does not clip it
_FAR = 1000  # deviations, well beyond those


@dataclass(frozen=True)
class _Lines:
    """Inputs that are ((x − low) · factor >> 15) − zero, with x clipped; and `fill` for a missing x."""

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    factor: np.ndarray
    zero: np.ndarray
    fill: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.where(X[:, self.columns] == MISSING, self.fill, self._line(X[:, self.columns]))

    def _line(self, values: np.ndarray) -> np.ndarray:
        return ((np.clip(values, self.low, self.high) - self.low) * self.factor >> _FACTOR_SHIFT) - self.zero

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(self._line(self.low), self.fill), np.maximum(self._line(self.high), self.fill)

    def statements(self, tables: Tables, destination: str) -> list[str]:
        low, high, factor, zero, fill = (
            tables.add(f"input_{name}", getattr(self, name)).at("i")
            for name in ("low", "high", "factor", "zero", "fill")
        )
        return [
            f"int32_t low = {low}, high = {high};",
            "int32_t clipped = value < low ? low : value > high ? high : value;",
            f"int32_t scaled = ((clipped - low) * {factor} >> {_FACTOR_SHIFT}) - {zero};",
            f"{destination} = (int16_t)(value == INT32_MIN ? {fill} : scaled);",
        ]


@dataclass(frozen=True)
class _Indicators:
    """Inputs that are `on` where x equals `match`, a category or the missing value, and `off` elsewhere."""

    columns: np.ndarray
    match: np.ndarray
    on: np.ndarray
    off: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.where(X[:, self.columns] == self.match, self.on, self.off)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(self.on, self.off), np.maximum(self.on, self.off)

    def statements(self, tables: Tables, destination: str) -> list[str]:
        # The missing value is stored as −1, to keep the table narrow.
        match = tables.add("indicator_match", np.maximum(self.match, -1)).at("i")
        on, off = tables.add("indicator_on", self.on).at("i"), tables.add("indicator_off", self.off).at("i")
        return [
            f"int32_t match = {match};",
            f"{destination} = value == (match < 0 ? INT32_MIN : match) ? {on} : {off};",
        ]


@dataclass(frozen=True)
class _Lookups:
    """Inputs with a value for a missing category, for an unseen one, and for each of `count` known ones."""

    columns: np.ndarray
    count: np.ndarray
    values: np.ndarray

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.count + 2) - self.count - 2

    def __call__(self, X: np.ndarray) -> np.ndarray:
        codes = X[:, self.columns]
        places = np.where((codes >= 0) & (codes < self.count), codes + 2, codes != MISSING)
        return self.values[self._starts + places]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum.reduceat(self.values, self._starts), np.maximum.reduceat(self.values, self._starts)

    def statements(self, tables: Tables, destination: str) -> list[str]:
        count, start = tables.add("lookup_count", self.count), tables.add("lookup_start", self._starts)
        value = tables.add("lookup_values", self.values).at(start.at("i") + " + place")
        return [
            f"int32_t place = value >= 0 && value < {count.at('i')} ? value + 2 : value != INT32_MIN;",
            f"{destination} = {value};",
        ]


class ColumnInputs:
    """The inputs of a network for a table or an array. `order` lists them as the C lays them out."""

    parameter = "const int32_t *x"
    argument = "x"
    array = "inputs"
    c_type = "int16_t"

    def __init__(self, inputs: Inputs, bits: int) -> None:
        self._inputs = inputs
        probes = inputs.probes.numbers
        expected = _network_inputs(inputs, probes)
        response = _Response(inputs)
        deviation = float(np.sqrt(np.mean(expected**2, axis=0)).max()) or 1.0
        is_unclipped = response.reach > _FAR / 2
        reach = np.where(is_unclipped, _MAX_DEVIATIONS * deviation, response.reach)
        reach = np.maximum(reach, deviation / _STEPS_PER_DEVIATION)
        finest = max(reach.max() / _INT16, reach.sum() * largest_level(bits) / LIMIT)
        resolution = max(1.01 * finest, deviation / _STEPS_PER_DEVIATION)  # 1% is room for rounding

        self.units = response.units(resolution)
        groups = [response.lines(self.units, resolution, reach), *response.discrete(resolution)]
        self._groups = [group for group, members in groups if len(members)]
        self.order = np.concatenate([members for _, members in groups])
        low, high = map(np.concatenate, zip(*(group.bounds for group in self._groups), strict=True))
        self.encoded = Encoded(low, high, np.zeros(len(low)), resolution)
        self.stack_bytes = 2 * len(low)

        errors = np.abs(
            self(self.given(probes)) * resolution - np.clip(expected, -reach, reach)[:, self.order]
        )
        if errors.max() > 0.01 * deviation + 4 * resolution:
            raise SlfnError(_not_linear(inputs, response.sources[self.order[errors.max(axis=0).argmax()]]))

    def given(self, numbers: np.ndarray) -> np.ndarray:
        """Return rows as the header says to give them."""
        return np.nan_to_num(self.units.integers(numbers), nan=MISSING).astype(np.int32)

    def received(self, numbers: np.ndarray) -> np.ndarray:
        return self.units.values(self.units.integers(numbers))

    def __call__(self, given: np.ndarray) -> np.ndarray:
        return np.hstack([group(given.astype(np.int64)) for group in self._groups])

    def statements(self, tables: Tables) -> list[str]:
        lines = [f"int16_t inputs[{len(self.order)}];"]
        first = 0
        for group in self._groups:
            count = len(group.columns)
            is_in_order = np.array_equal(group.columns, np.arange(count))
            column = "i" if is_in_order else tables.add("columns", group.columns).at("i")
            body = group.statements(tables, f"inputs[{first} + i]" if first else "inputs[i]")
            lines += block(loop("i", count), [f"int32_t value = x[{column}];", *body])
            first += count
        return lines

    def paragraphs(self, header: Header) -> list[Iterable[str]]:
        missing = f"{header.prefix}_MISSING"
        return [header.columns(missing, lambda _: ""), self._constants(header), header.categories()]

    def _constants(self, header: Header) -> Iterator[str]:
        yield comment(
            "Give a number as (value - ORIGIN) * SCALE, rounded, with an ORIGIN of 0 if there is none: with "
            "a SCALE of 100, 21.5 is 2150. A date's value is its seconds since 1970. A number far outside "
            "training's range is clipped."
        )
        yield header.define(
            "MISSING", "(-2147483647L - 1)", "for any missing value, however the data marked it"
        )
        for position in np.setdiff1d(np.arange(len(self._inputs)), self._inputs.of_kind(Category)).tolist():
            yield from self.units.constants(header, position, "{}_" + header.column_name(position))


class _Response:
    """What the preprocessing makes of a few chosen values of each column."""

    def __init__(self, inputs: Inputs) -> None:
        pipeline, transform = inputs.model.pipeline, partial(_network_inputs, inputs)
        origins = pipeline.columns[-1].origins[pipeline.scaling.used]
        # The column of x behind each of the network's inputs. An ignored column of a table has no place in x.
        self.sources = sources = np.unique(pipeline.columns[0].origins).searchsorted(origins)
        self._counts = np.zeros(len(inputs), np.int64)  # of categories
        for position, column in enumerate(inputs.columns):
            self._counts[position] = column.n_categories if isinstance(column, Category) else 0
        is_number = self._counts == 0
        self._center = np.where(is_number, inputs.center[inputs.starts], 0)
        spread = np.where(is_number, np.nan_to_num(inputs.scale[inputs.starts], posinf=0), 0)

        moves = np.array([0, -0.1, 0.1, -_FAR, _FAR])[:, None]
        self._middle, below, above, self._lowest, self._highest = transform(self._center + moves * spread)
        # At a clipping bound, only one side has the slope.
        rise = np.maximum(self._middle - below, above - self._middle)
        self._slope = rise / np.where(rise > 0, 0.1 * spread[sources], np.inf)
        self.is_line = self._slope > 0

        codes = np.arange(UNSEEN, self._counts.max())[:, None]
        rows = np.where(is_number, self._center, np.where(codes < self._counts, codes, UNSEEN))
        rows = np.vstack([np.full(len(inputs), np.nan) if inputs.columns else self._center, rows])
        self._by_code = transform(rows)  # a missing value, an unseen category, and then the known ones
        self.reach = np.abs(np.vstack([self._lowest, self._highest, self._by_code])).max(axis=0)

    def units(self, resolution: float) -> FixedPoint:
        """Choose for each column the fewest decimals that resolve its inputs."""
        slopes = np.zeros(len(self._center))
        np.maximum.at(slopes, self.sources, self._slope)
        decimals = np.ceil(np.log10(np.where(slopes > 0, slopes / resolution, 1)))
        return FixedPoint.around(self._center, decimals)

    def lines(self, units: FixedPoint, resolution: float, reach: np.ndarray) -> tuple[_Lines, np.ndarray]:
        members = np.flatnonzero(self.is_line)
        columns = self.sources[members]
        units = FixedPoint(units.origin[columns], units.decimals[columns])
        center, middle, slope = self._center[columns], self._middle[members], self._slope[members]
        ends = np.clip([self._lowest[members], self._highest[members]], -reach[members], reach[members])
        low, high = units.integers(center + (ends - middle) / slope)
        factor = np.round(slope / resolution / units.factor * 2**_FACTOR_SHIFT)
        # The factor's rounding costs least if the line is exact at the centre. Its shift rounds down.
        zero = (
            (center - units.origin) * units.factor - low
        ) * factor / 2**_FACTOR_SHIFT - middle / resolution
        tables = low, high, factor, zero - 0.5, self._by_code[0, members] / resolution
        return _Lines(columns, *(np.asarray(np.round(table), np.int64) for table in tables)), members

    def discrete(self, resolution: float) -> list[tuple[_Indicators | _Lookups, np.ndarray]]:
        values = np.round(self._by_code / resolution).astype(np.int64)
        differs = values != values[1]  # from the value for an unseen category
        indicators = np.flatnonzero(~self.is_line & (differs.sum(axis=0) <= 1))
        rows = differs[:, indicators].argmax(axis=0)
        match = np.where(rows > 0, rows - 2, MISSING)
        indicated = _Indicators(
            self.sources[indicators], match, values[rows, indicators], values[1, indicators]
        )

        lookups = np.flatnonzero(~self.is_line & (differs.sum(axis=0) > 1))
        counts = self._counts[self.sources[lookups]]
        tables = [values[: count + 2, member] for member, count in zip(lookups, counts, strict=True)]
        looked_up = _Lookups(self.sources[lookups], counts, np.concatenate([counts[:0], *tables]))
        return [(indicated, indicators), (looked_up, lookups)]


def _network_inputs(inputs: Inputs, numbers: np.ndarray) -> np.ndarray:
    pipeline = inputs.model.pipeline
    encoded = pipeline.encode(pipeline.read_table(inputs.from_numbers(numbers).table))
    return pipeline.scaling.scaled(pipeline.unscaled(encoded.astype(np.float64)), np.dtype(np.float64))


def _not_linear(inputs: Inputs, column: int) -> str:
    name = repr(inputs.columns[column].name) if inputs.columns else column
    return (
        f"The network's inputs are not straight lines of the column {name}, as a date's cycles are not, so "
        "integers cannot compute them. Leave it out with data.ignore or give it as plain numbers, such as "
        "the hour, and train with encoding=plain. Or use --precision int8."
    )
