"""The export of a model that screens a wide matrix. Like the model, it takes all the columns."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from slfn.data.array_encoder import ArrayEncoder
from slfn.data.matrices import dense
from slfn.export.inputs import Inputs, Rows
from slfn.export.plan import ExportPlan, Program
from slfn.model.model import Model
from slfn.operations import Branch, Dense, Join, Map, Operation


class ScreenedInputs(Inputs):
    """The columns of the wide matrix. `narrow` describes what the screening leaves of them."""

    def __init__(self, model: Model) -> None:
        screen = model.pipeline.screen
        assert screen is not None
        self.model, self.screen, self.narrow = model, screen, Inputs(model.behind_screen())
        self.center, self.scale = np.zeros(screen.n_features), np.full(screen.n_features, np.inf)
        if len(screen.scored):  # at this scale, random columns give the first score its own
            self.scale[screen.scored] = self._score_scale / (np.linalg.norm(screen.weights[:, 0]) or 1)
        starts = self.narrow.starts[: len(screen.kept)]
        self.center[screen.kept] = self.narrow.center[starts]
        self.scale[screen.kept] = self.narrow.scale[starts]
        self.columns = ArrayEncoder.filling(self.center).used
        self.named_columns, self.missing_numbers = [], self.narrow.missing_numbers
        self.starts, self.dates = np.arange(screen.n_features), self.narrow.dates

    @property
    def _score_scale(self) -> float:
        return float(np.nan_to_num(self.narrow.scale[self.narrow.starts[len(self.screen.kept)]], posinf=1))

    @cached_property
    def origins(self) -> np.ndarray:
        origins = np.zeros(len(self))
        origins[self.screen.kept] = self.narrow.origins[: len(self.screen.kept)]
        return origins

    def rows(self, table: object) -> Rows:
        return self.from_numbers(dense(table).astype(np.float64))

    def from_numbers(self, numbers: np.ndarray) -> Rows:
        return Rows(numbers, numbers)

    def widened(self, plan: ExportPlan, from_origins: bool) -> ExportPlan:
        """Turn the plan for the narrow matrix into that for the wide one."""
        interval = plan.interval
        if interval:
            predictions = len(self) + np.arange(self.model.decoder.outputs)
            interval = replace(interval, bounds=self._widened(interval.bounds, from_origins, predictions))
        predict = self._widened(plan.predict, from_origins, np.zeros(0, np.int64))
        return replace(plan, inputs=self, predict=predict, interval=interval)

    def _widened(self, program: Program, from_origins: bool, predictions: np.ndarray) -> Program:
        screen, encoding = self.screen, program.encoding
        if not len(screen.bias):
            positions = np.concatenate([screen.kept, predictions])
            branches = [
                replace(branch, positions=positions[branch.positions]) for branch in encoding.branches
            ]
            return Program(replace(encoding, branches=branches), program.layers)
        shift = self.origins[screen.scored] @ screen.weights - self.narrow.origins[len(screen.kept) :]
        scores: list[Operation] = [
            Map.of("0 for a missing value", "0 if isnan(z) else z"),
            Dense("scores", screen.weights.astype(np.float64), screen.bias + from_origins * shift),
        ]
        branches = [
            Branch("kept", screen.kept, []),
            Branch("scored", screen.scored, scores),
            Branch("predicted", predictions, []),
        ]
        screening = Join("screened", [branch for branch in branches if len(branch.positions)])
        return Program(screening, [encoding, *program.layers])
