"""The step that embeds numbers as piecewise-linear curves, and categories as one-hot or learned vectors."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from slfn.core.code import Code, Curves, Knots
from slfn.core.loss import link_of
from slfn.core.protocols import Block
from slfn.core.rows.blocks import Identified
from slfn.core.rows.weights import given_weights
from slfn.operations import Features
from slfn.preprocessing.embedding_export import export_curves
from slfn.preprocessing.knots import choose_knots, describe_knots, shares_at
from slfn.preprocessing.step import Step
from slfn.preprocessing.step_input import StepInput
from slfn.preprocessing.target_encoding import TargetDirections, folds_of, target_encodings
from slfn.settings.defaults import Resolved
from slfn.store import Store, require

_SAMPLE_ROWS = 2**14
_LEARNED_BINS, _FIXED_BINS = 64, 16
# A column with more categories is target-encoded, and only its common ones have weights of their own.
_FEW_CATEGORIES, _COMMON_SHARE = 100, 0.005


@dataclass(frozen=True)
class CrossFitted:
    """The embedding of training rows, in which a row's target encodings come from the other folds.

    `code` reads one more column for each target-encoded one: the category's index within the row's fold.
    """

    code: Code
    category_counts: dict[int, int]  # of the target-encoded columns

    def __call__(self, X: np.ndarray, rows: Identified) -> np.ndarray:
        offsets = np.outer(folds_of(rows), [count + 1 for count in self.category_counts.values()])
        return self.code(np.hstack([X, X[:, list(self.category_counts)] + offsets]))


@dataclass(frozen=True, eq=False)
class Embedding(Step):
    """Replaces columns by piecewise-linear functions of them. A category's index has a knot at each value.

    If the algorithm is to learn the functions, `code` gives each value's position among its column's `knots`.
    `with_learned` then puts the learned functions in.
    """

    name: ClassVar[str] = "embedding"
    learns_from_targets: ClassVar[bool] = True

    code: Code
    knots: tuple[Knots, ...] | None = None
    cross_fitted: CrossFitted | None = field(default=None, repr=False)

    @classmethod
    def fit(cls, rows: StepInput, settings: Resolved) -> "Embedding | None":
        counts = rows.columns.category_counts
        is_piecewise = settings.encoding == "piecewise"
        if not (is_piecewise or counts.any()):
            return None
        sample = rows.without_validation.sample(_SAMPLE_ROWS)
        blocks = rows.without_validation.blocks
        if sample.offsets is not None and link_of(settings.loss) == "exp":
            sample, blocks = _as_rates(sample), blocks.map(_as_rates)
        sample = replace(sample, X=sample.X.astype(np.float64, copy=False))
        builder = _CurveBuilder(sample, settings.learns_embedding)

        numbers = np.flatnonzero((counts == 0) & ~rows.columns.is_offset)
        for column in numbers.tolist() if is_piecewise else ():
            builder.add_number(column, np.array([rows.moments.low[column], rows.moments.high[column]]))
        for column in np.flatnonzero(counts).tolist():
            builder.add_category(column, counts[column])
        many = {column: count for column, count in enumerate(counts.tolist()) if count > _FEW_CATEGORIES}
        encodings = target_encodings(blocks, sample, many, numbers) if many else {}
        for fold_column, column in enumerate(many, len(counts)):
            builder.add_target_encoding(column, fold_column, encodings[column])

        passed = numbers[:0] if is_piecewise else numbers
        by_fold = Code(len(counts) + len(many), tuple(builder.curves_by_fold), passed)
        return cls(
            code=Code(len(counts), tuple(builder.curves), passed),
            knots=tuple(builder.knots) if settings.learns_embedding else None,
            cross_fitted=CrossFitted(by_fold, many) if many else None,
        )

    def with_learned(self, learned: Code | None) -> "Embedding":
        """Return the embedding for new rows, with any curves that the algorithm learned."""
        return Embedding(learned.after(self.code) if learned else self.code)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.code(X)

    def transform_training_rows(self, X: np.ndarray, rows: Identified) -> np.ndarray:
        return self.cross_fitted(X, rows) if self.cross_fitted else self.code(X)

    def export(self, features: Features, wanted: np.ndarray) -> Features:
        return export_curves(self.code, features, wanted)

    @property
    def sources(self) -> np.ndarray:
        return self.code.sources

    def on_columns(self, kept: np.ndarray) -> "Embedding | None":
        code, positions = self.code, kept.cumsum() - 1
        curves = [
            replace(curve, column=int(positions[curve.column])) for curve in code.curves if kept[curve.column]
        ]
        passed = positions[code.passed[kept[code.passed]]]
        return Embedding(Code(int(kept.sum()), tuple(curves), passed)) if curves else None

    def input_spread(self, center: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimate it from the knots. A column that no curve reads gets NaN, and an infinite scale."""
        code = self.code
        input_center, input_scale = np.full(code.columns, np.nan), np.full(code.columns, np.inf)
        for curves in code.curves:
            low, input_center[curves.column], high = np.quantile(curves.knots, [0.16, 0.5, 0.84])
            input_scale[curves.column] = (high - low) / 2 or np.inf
        input_center[code.passed] = center[: len(code.passed)]
        input_scale[code.passed] = scale[: len(code.passed)]
        return input_center, input_scale

    def write(self, store: Store) -> None:
        shapes, knots, values = self.code.packed
        store.put(code_passed=self.code.passed, code_shapes=shapes, code_knots=knots)
        store.put(code_values=values.astype(np.float32))

    @classmethod
    def read(cls, store: Store, columns: int) -> "Embedding":
        knots = store.floats("code_knots", None)
        values = store.floats("code_values", None)
        shapes = store.positions("code_shapes", None, 3, below=max(columns, len(values) + 1))
        sources, knot_counts, widths = shapes.T
        require(len(shapes) and (sources < columns).all() and shapes[:, 1:].all(), "its curves are not valid")
        sizes = knot_counts * widths
        is_complete = (knot_counts.sum(), sizes.sum()) == (len(knots), len(values))
        require(is_complete, "its curves do not match their knots")
        pieces = np.split(knots, knot_counts.cumsum()[:-1]), np.split(values, sizes.cumsum()[:-1])
        curves = tuple(
            Curves(int(column), positions, heights.reshape(len(positions), -1))
            for column, positions, heights in zip(sources, *pieces, strict=True)
        )
        require(all((np.diff(curve.knots) > 0).all() for curve in curves), "its knots do not rise")
        return cls(Code(columns, curves, store.positions("code_passed", None, below=columns)))


class _CurveBuilder:
    """Collects each column's curves, both for new rows and cross-fitted for the training rows."""

    def __init__(self, sample: Block, is_learned: bool) -> None:
        self.sample, self.is_learned = sample, is_learned
        self.weights = given_weights(sample)
        self.targets = TargetDirections.of(sample)(sample.T)
        self.curves: list[Curves] = []
        self.curves_by_fold: list[Curves] = []
        self.knots: list[Knots] = []

    def add_number(self, column: int, ends: np.ndarray) -> None:
        """Add the position among the knots, if curves are to be learned; else a ramp across each bin."""
        knots = self._knots_for(self.sample.X[:, column], ends)
        count = len(knots)
        values = np.arange(count)[:, None] if self.is_learned else np.tri(count, max(count - 1, 1), -1)
        self._add(Curves(column, knots, values.astype(np.float32)))

    def add_category(self, column: int, count: int) -> None:
        """Add the common categories. Index 0 is an unknown one, and the others run from the most frequent."""
        shares = shares_at(self.sample.X[:, column], self.weights, count + 1)
        common = count
        if count > _FEW_CATEGORIES:
            common = min((shares[1:] >= _COMMON_SHARE).sum(), _FEW_CATEGORIES)
        if not common:
            return
        places = np.where(np.arange(count + 1) <= common, np.arange(count + 1), 0)
        if self.is_learned:
            self.knots.append(Knots(np.bincount(places, shares), None))
        places = places[: common + 2]  # curves are flat beyond their last knot
        self._add(_lookup(column, places if self.is_learned else np.eye(common + 1)[places, 1:]))

    def add_target_encoding(self, column: int, fold_column: int, encodings: np.ndarray) -> None:
        """Add a number for each direction of the targets. `encodings` is as `target_encodings` gives it."""
        for table in np.moveaxis(encodings, -1, 0):
            if self.is_learned:
                values = table[1 + folds_of(self.sample), self.sample.X[:, column].astype(np.intp)]
                knots = self._knots_for(values, np.array([table.min(), table.max()]))
                table = np.interp(table, knots, np.arange(len(knots)))
            self._add(_lookup(column, table[0]), by_fold=_lookup(fold_column, table[1:].ravel()))

    def _add(self, curves: Curves, by_fold: Curves | None = None) -> None:
        self.curves.append(curves)
        self.curves_by_fold.append(by_fold or curves)

    def _knots_for(self, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
        bins = _LEARNED_BINS if self.is_learned else _FIXED_BINS
        knots = choose_knots(values, self.targets, self.weights, ends, bins)
        positions = np.interp(values, knots, np.arange(len(knots)))
        self.knots.append(describe_knots(knots, shares_at(positions, self.weights, len(knots))))
        return knots


def _as_rates(block: Block) -> Block:
    """Turn counts into rates that weigh by their exposure. A count by itself mostly shows the exposure."""
    assert block.offsets is not None
    exposure = np.exp(block.offsets)
    return replace(block, T=block.T / exposure, weights=given_weights(block) * exposure.mean(axis=1))


def _lookup(column: int, values: np.ndarray) -> Curves:
    """Make the curves that give `values[i]` for the index i."""
    rows = values.reshape(len(values), -1).astype(np.float32)
    return Curves(column, np.arange(len(rows), dtype=np.float64), rows)
