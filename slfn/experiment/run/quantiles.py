"""Scoring a model of quantiles by the pinball loss, and by the share of targets that each quantile covers."""

import numpy as np

from slfn.core.rows.blocks import Chunk, Source
from slfn.core.rows.weights import given_weights
from slfn.data.target_arrays import as_values
from slfn.model.model import Model
from slfn.model.regression import RegressionDecoder


def quantile_figures(model: Model, rows: Source, prefix: str) -> dict[str, float]:
    """Return each level's `pinball` and `coverage`, and the mean `pinball`. Other models have none."""
    decoder = model.decoder
    if not (isinstance(decoder, RegressionDecoder) and decoder.levels):
        return {}
    levels = np.array(decoder.levels)

    def sums(chunk: Chunk) -> np.ndarray | None:
        if not len(chunk.y):
            return None
        errors = as_values(chunk.y) - model.answer(chunk.X, threads=1).predictions
        errors = errors.reshape(len(errors), -1, len(levels))  # rows × targets × levels
        pinball = np.nan_to_num(np.maximum(levels * errors, (levels - 1) * errors))
        return np.einsum("i,sitl->sl", given_weights(chunk), [pinball, errors <= 0, ~np.isnan(errors)])

    pinball, covered, weight = rows.reduce(sums)
    figures = {f"{prefix}_pinball": float(np.mean(pinball / weight))}
    for name, values in ("pinball", pinball / weight), ("coverage", covered / weight):
        figures |= {
            f"{prefix}_{name}/{level:g}": float(value) for level, value in zip(levels, values, strict=True)
        }
    return figures


def describe_quantiles(figures: dict[str, float]) -> str:
    """Say in one line what `quantile_figures` found on the test rows."""
    shares = [
        f"{value:.1%} at level {name.partition('/')[2]}"
        for name, value in figures.items()
        if name.startswith("test_coverage/")
    ]
    return (
        f"Quantiles: test pinball loss {figures['test_pinball']:.4g}; "
        f"targets at or below the prediction: {', '.join(shares)}"
    )
