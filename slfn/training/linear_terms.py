"""Giving training rows the outputs of a linear term as their offsets, so that the network learns the rest."""

from dataclasses import dataclass, replace

import numpy as np

from slfn.core.loss import AppliedLoss, coding_of, link_of
from slfn.core.traits import trait
from slfn.model.decoders import Decoder
from slfn.model.linear_term import LinearTerm, sum_of
from slfn.model.regression import RegressionDecoder
from slfn.preprocessing.pipeline import only_clips_and_scales
from slfn.preprocessing.step_input import StepInput
from slfn.settings.defaults import Resolved
from slfn.settings.settings import TESTED
from slfn.training.direct_links import fit_direct_links
from slfn.training.monotone import monotone_signs
from slfn.training.offsets import offset_term
from slfn.training.targets import NORMAL_QUARTILE_RANGE

_LEAST_RESIDUAL = 1e-6  # of the targets' scale


@dataclass(frozen=True)
class TargetCoding:
    """Codes the targets of a block, and gives it its offsets."""

    decoder: Decoder
    loss: AppliedLoss
    offset: LinearTerm | None = None  # the user's offset and exposure
    direct_links: LinearTerm | None = None

    @property
    def linear_term(self) -> LinearTerm | None:
        return sum_of(self.offset, self.direct_links)

    def __call__(self, y: np.ndarray, X: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | None]:
        """Return T and the offsets, for rows with these targets and encoded inputs."""
        terms = [term(X) for term in (self.offset, self.direct_links) if term]
        if not terms:
            return self.decoder.encode(y, dtype), None
        offsets = np.sum(terms, axis=0)
        T = self.loss.training_targets(self.decoder.encode(y, np.dtype(np.float64)), offsets)
        return T.astype(dtype), offsets


def solves_links_jointly(settings: Resolved, rows: StepInput) -> bool:
    """Tell whether direct links are solved along with the output weights, which makes an RVFL network.

    A model's linear term reads the encoded columns, so the steps must do no more than clip and scale them.
    """
    if not (settings.direct is True and trait(settings.algo, "single_pass") and settings.members == 1):
        return False
    return only_clips_and_scales(rows, settings)


def with_linear_terms(
    coding: TargetCoding, rows: StepInput, settings: Resolved, with_links: bool
) -> tuple[TargetCoding, StepInput]:
    """Add any offset, then solve any direct links. Return the rows with their targets coded so."""
    if offset := offset_term(settings, rows.columns, coding.decoder):
        coding, rows = _recoded(replace(coding, offset=offset), rows, settings)
    if with_links:
        is_in_logs = link_of(settings.loss) == "exp" or settings.target_scale == "log"
        signs = monotone_signs(settings, rows.columns)
        if links := fit_direct_links(rows, coding.loss, settings.direct == TESTED, is_in_logs, signs):
            coding, rows = _recoded(replace(coding, direct_links=links), rows, settings)
    return coding, rows


def _recoded(coding: TargetCoding, rows: StepInput, settings: Resolved) -> tuple[TargetCoding, StepInput]:
    """Standardise what the linear terms leave of a regression target, which may be a tiny part of it."""
    decoder = coding.decoder
    is_scaled = coding_of(settings.loss) != "raw" and settings.scaling != "none" and settings.output_bias
    if isinstance(decoder, RegressionDecoder) and is_scaled:
        sample = rows.without_validation.examples.all
        term = coding.linear_term
        assert term is not None
        residuals = coding.loss.scored(sample.T, sample)[1] - term(sample.X)
        low, center, high = np.nan_to_num(np.nanpercentile(residuals, [25, 50, 75], axis=0))
        spread = np.nan_to_num(np.nanstd(residuals, axis=0))
        if coding_of(settings.loss) == "robust":
            spread = np.where(high > low, (high - low) / NORMAL_QUARTILE_RANGE, spread)
        spread = np.maximum(spread, _LEAST_RESIDUAL)
        coding = TargetCoding(
            replace(decoder, center=decoder.center + center * decoder.scale, scale=decoder.scale * spread),
            coding.loss,
            coding.offset and coding.offset.scaled(1 / spread),
            coding.direct_links and coding.direct_links.scaled(1 / spread),
        )
    return coding, replace(rows, to_block=replace(rows.to_block, code_targets=coding))
