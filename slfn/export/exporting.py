"""Describe a model, render it in the format that a file's name asks for, check it, and only then write it."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from slfn.errors import SlfnError
from slfn.export.c.rendering import CRendering
from slfn.export.check import Check, Difference, Runnable
from slfn.export.inputs import Inputs
from slfn.export.integer.rendering import IntegerRendering
from slfn.export.screened import ScreenedInputs
from slfn.files import atomic_write
from slfn.model.file import load_model
from slfn.model.model import Model

MAX_CHECKED_ROWS = 20_000


class _Estimator(Protocol):
    @property
    def model_(self) -> Model: ...


Exportable = _Estimator | Model | str | os.PathLike[str]


class Rendering(Runnable, Protocol):
    """A model in one format."""

    @property
    def files(self) -> dict[Path, bytes]: ...

    @property
    def size(self) -> str: ...

    @property
    def runner(self) -> str:
        """The compiler or the runtime that `run` uses."""

    def wrote(self, start: bytes) -> bool:
        """Tell whether a file that starts like this is an export in this format."""


def _c(inputs: Inputs, precision: str, coverage: float | None, path: Path) -> CRendering | IntegerRendering:
    return (IntegerRendering if precision == "integer" else CRendering)(inputs, precision, coverage, path)


def _onnx(inputs: Inputs, precision: str, coverage: float | None, path: Path) -> Rendering:
    try:
        from slfn.export.onnx.rendering import OnnxRendering
    except ImportError as error:
        raise SlfnError(
            "ONNX needs one library to write the graph and one to check it: pip install onnx onnxruntime."
        ) from error
    return OnnxRendering(inputs, precision, coverage, path)


class Format(NamedTuple):
    name: str
    precisions: tuple[str, ...]  # the default comes first
    render: Callable[[Inputs, str, float | None, Path], Rendering]


FORMATS = {
    ".c": Format("C", ("float32", "int8", "integer"), _c),
    ".onnx": Format("ONNX", ("float64", "float32"), _onnx),
}


@dataclass(frozen=True)
class Export:
    """What was written, and how it compares with the model."""

    paths: list[Path]
    precision: str
    size: str
    checked: str
    difference: Difference

    def __str__(self) -> str:
        written = " and ".join(map(str, self.paths))
        return (
            f"Wrote {written} in {self.precision}: {self.size}.\nChecked {self.checked}: {self.difference}."
        )


def export_model(
    model: Exportable,
    path: str | os.PathLike[str],
    precision: str | None = None,
    rows: pd.DataFrame | np.ndarray | None = None,
    interval: float | None = None,
) -> Export:
    """Write a model as `NAME.c` with `NAME.h`, or as `NAME.onnx`. It is checked on `rows`, or on probes.

    `model` is a fitted estimator or a model file. `interval` is the coverage of prediction intervals to add.
    """
    chosen = format_of(Path(path), precision)
    model = _model_of(model)
    precision = precision or _default_precision(model, chosen)
    inputs = _inputs(model, precision)
    rendering = chosen.render(inputs, precision, interval, Path(path))
    for file in rendering.files:
        _refuse_to_replace(file, rendering)
    if rows is not None and not np.shape(rows)[0]:
        raise SlfnError("There are no rows to check the export on. Give some, or leave them out for probes.")
    sample = inputs.probes if rows is None else inputs.rows(rows[:MAX_CHECKED_ROWS])
    difference = Check(inputs, precision, interval)(sample, rendering)
    with ExitStack() as drafts:
        for file, content in rendering.files.items():
            drafts.enter_context(atomic_write(file)).write(content)
    checked = f"on {len(sample.numbers):,} {'probes' if rows is None else 'rows'}, {rendering.runner}"
    return Export(list(rendering.files), precision, rendering.size, checked, difference)


def exported_bytes(model: Model, precision: str | None = None) -> int:
    """Count the bytes of weights and tables in the model's C export. Nothing is compiled or checked."""
    path = Path("model.c")
    precision = precision or _default_precision(model, FORMATS[".c"])
    format_of(path, precision)
    return _c(_inputs(model, precision), precision, None, path).tables.bytes


def _model_of(given: Exportable) -> Model:
    if isinstance(given, str | os.PathLike):
        return load_model(given)
    model = getattr(given, "model_", given)
    if not isinstance(model, Model):
        raise SlfnError(
            f"This {type(given).__name__} holds no model. Give a fitted estimator, or a model file."
        )
    return model


def _default_precision(model: Model, chosen: Format) -> str:
    """Return the format's first precision, unless the model was made to fit `max_bytes` in integers."""
    fits_in_integers = model.params.get("max_bytes") and model.network.bits
    return "integer" if fits_in_integers and "integer" in chosen.precisions else chosen.precisions[0]


def _inputs(model: Model, precision: str) -> Inputs:
    """A quantised export is meant to be small, so it holds no fills for an array that had no NaN."""
    if model.pipeline.screen:
        return ScreenedInputs(model)
    return Inputs(model.imputing() if precision.startswith("float") else model)


def format_of(path: Path, precision: str | None) -> Format:
    """Return the format that a file's name asks for, if it has this precision."""
    chosen = FORMATS.get(path.suffix.lower())
    if chosen is None:
        known = " or ".join(f"{suffix} for {form.name}" for suffix, form in FORMATS.items())
        raise SlfnError(f"The name {path} asks for no format that slfn exports. End it in {known}.")
    if precision not in (None, *chosen.precisions):
        known = "; ".join(f"{' or '.join(form.precisions)} for {form.name}" for form in FORMATS.values())
        raise SlfnError(f"{chosen.name} has no precision {precision}. Choose {known}.")
    return chosen


def _refuse_to_replace(path: Path, rendering: Rendering) -> None:
    if os.path.isfile(path) and os.path.getsize(path):
        with suppress(OSError), open(path, "rb") as file:
            if rendering.wrote(file.read(100)):
                return
        raise SlfnError(
            f"{path} is not an export of slfn's, and would be lost. Move it, or choose another name."
        )
