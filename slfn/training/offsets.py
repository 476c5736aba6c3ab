"""`offset` and `exposure`: columns that are added to the outputs as they are, and are no ordinary inputs."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slfn import registry
from slfn.core.loss import link_of
from slfn.errors import SlfnError
from slfn.model.decoders import Decoder
from slfn.model.linear_term import LinearTerm
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.columns import Columns
from slfn.settings.defaults import Resolved
from slfn.settings.settings import Settings

if TYPE_CHECKING:
    from slfn.data.columns.encoding import TableEncoder

_SETTINGS = ("offset", "exposure")


def with_offset_columns(encoder: "TableEncoder", settings: Settings) -> "TableEncoder":
    """Make an encoder read these columns as plain numbers, even where they are constant so far."""
    from slfn.data.columns.kinds import Ignored, Number  # there is an encoder, so pandas is loaded

    columns = list(encoder.columns)
    for setting, position in _positions(settings, Columns.of_table(encoder)).items():
        column = columns[position]
        column = Number(column.name, 0.0, False) if isinstance(column, Ignored) else column
        if not isinstance(column, Number):
            raise SlfnError(f"{setting}={column.name} must be a column of numbers. Name another column.")
        if column.add_indicator:
            raise SlfnError(f"{setting}={column.name} has missing values. Fill them, or drop those rows.")
        # A new row's missing exposure then is not above 0, and so is refused.
        columns[position] = replace(column, fill=0.0) if setting == "exposure" else column
    return replace(encoder, columns=columns)


def without_offset_inputs(columns: Columns, settings: Settings) -> Columns:
    """Mark these columns, so that the preprocessing keeps them from the network."""
    is_offset = np.isin(columns.origins, list(_positions(settings, columns).values()))
    if is_offset.all():
        raise SlfnError(
            "Apart from the offset or the exposure, there is no column to learn from. Add inputs."
        )
    return replace(columns, is_measured=columns.is_measured & ~is_offset, is_offset=is_offset)


def offset_term(settings: Resolved, columns: Columns, decoder: Decoder) -> LinearTerm | None:
    """Return the term that adds the offset, and the exposure's logarithm, to the outputs."""
    positions = _positions(settings, columns)
    if not positions:
        return None
    if isinstance(decoder, RegressionDecoder):
        if "exposure" in positions and not (link_of(settings.loss) == "exp" or decoder.has_logs):
            raise SlfnError(
                f"exposure multiplies the prediction, which loss={registry.name_of('loss', settings.loss)} "
                "has no log link for. Use loss=poisson, gamma or tweedie."
            )
        per_output = 1 / decoder.scale
    elif decoder.is_binary and link_of(settings.loss) == "softmax":
        per_output = np.array([0.0, 1.0])  # the log-odds of the second class
    else:
        raise SlfnError(
            f"In classification, {next(iter(positions))} is added to the log-odds of two classes. "
            "It needs one such target, and loss=cross_entropy."
        )
    encoded = columns.origins.searchsorted(list(positions.values()))
    term = LinearTerm.of(encoded, np.zeros(len(encoded)), np.tile(per_output, (len(encoded), 1)))
    return replace(term, is_exposure=np.array([setting == "exposure" for setting in positions]))


def _positions(settings: Settings, columns: Columns) -> dict[str, int]:
    """Find the user's column of each of these settings that is set."""
    named = {setting: getattr(settings, setting) for setting in _SETTINGS}
    return {setting: columns.position(setting, name) for setting, name in named.items() if name is not None}
