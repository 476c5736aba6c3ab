"""From an integer network's scores to a class, or to values in the user's units."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import logit, softmax

from slfn.export.c.header import Header
from slfn.export.c.text import comment, function, identifier, loop, string
from slfn.export.integer.network import LIMIT
from slfn.export.integer.units import FixedPoint
from slfn.export.plan import label_text
from slfn.model.classification import ClassDecoder
from slfn.model.regression import RegressionDecoder

_STEPS_PER_DEVIATION = 1000  # of a target, at least
_RESCALE = """\
/* score * factor >> (15 + shift), rounded towards 0, without a 64-bit product. */
static int32_t rescale(int32_t score, int32_t factor, int shift)
{
    int32_t size = score < 0 ? -score : score;
    size = ((size >> 15) * factor + ((size & 32767) * factor >> 15)) >> shift;
    return score < 0 ? -size : size;
}"""


class ClassOutputs:
    """Scores whose largest is that of the class to predict, by the model's threshold if it has one."""

    helpers = ()
    statements = ()

    def __init__(self, decoder: ClassDecoder, resolution: float) -> None:
        self._decoder = decoder
        self._resolution = resolution

    @staticmethod
    def output_layer(decoder: ClassDecoder, U: np.ndarray) -> np.ndarray:
        U = U * decoder.inverse_temperature
        U[-1] += _handicaps(decoder)
        return U

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def answers(self, y: np.ndarray) -> np.ndarray:
        """Return the probabilities that these scores stand for."""
        logits = y * self._resolution - _handicaps(self._decoder)
        return np.hstack([softmax(target, axis=1) for target in self._decoder.split(logits)])

    def paragraph(self, header: Header) -> Iterator[str]:
        yield from header.outputs("score")
        labels = ", \\\n    ".join(string(label_text(label)) for label in chain(*self._decoder.labels))
        yield comment("An initialiser for an array of the labels, in UTF-8, at each position in y.")
        yield header.define("LABELS", f"{{ \\\n    {labels} }}")

    def functions(self, name: str, parameter: str, argument: str) -> list[tuple[str, str, str]]:
        """Return the signature, the meaning and the definition of each function beside `NAME_predict`."""
        if len(self._decoder.names) > 1:
            return []
        signature = f"int {name}_classify({parameter})"
        body = [
            f"int32_t y[{name.upper()}_OUTPUTS];",
            "int best = 0;",
            f"{name}_predict({argument}, y);",
            loop("i", f"{name.upper()}_OUTPUTS", 1),
            "    if (y[i] > y[best]) best = i;",
            "return best;",
        ]
        return [(signature, "The position in y of the class to predict.", function(signature, body))]

    @property
    def meaning(self) -> str:
        return (
            "Fills y with a score for each class. A target's largest is that of the class to predict, and a "
            f"lead of {1 / self._resolution:,.0f} multiplies the odds by e."
        )


def _handicaps(decoder: ClassDecoder) -> np.ndarray:
    """Return what to add to each class's logit, so that the largest is that of the class to predict."""
    handicaps = np.zeros(decoder.outputs)
    if decoder.threshold is not None:
        handicaps[decoder.positive] = -logit(np.clip(decoder.threshold, 1e-12, 1 - 1e-12))
    elif decoder.decision_weights is not None:
        handicaps = np.log(np.maximum(decoder.decision_weights, 1e-12))
    return handicaps


class ValueOutputs:
    """Each target's value, times a power of ten."""

    helpers = (_RESCALE,)
    meaning = "Fills y with each target's value, in the form that its constants above give."

    def __init__(self, decoder: RegressionDecoder, resolution: float) -> None:
        self._decoder = decoder
        per_score = resolution * decoder.scale
        # No finer than a score, so that the result cannot outgrow it.
        finest = np.floor(np.log10(0.999 / per_score))
        decimals = np.minimum(np.ceil(np.log10(_STEPS_PER_DEVIATION / decoder.scale)), finest)
        self._units = FixedPoint.around(decoder.center, decimals)
        fractions, exponents = np.frexp(per_score * self._units.factor)
        self._factors = np.floor(fractions * 2**15).astype(np.int64)
        self._shifts = np.minimum(-exponents, 30)
        self._offsets, self._low, self._high = (
            self._units.integers(values).astype(np.int64)
            for values in (decoder.center, decoder.low, decoder.high)
        )

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        sizes = np.abs(scores) * self._factors >> 15 >> self._shifts
        return np.clip(np.sign(scores) * sizes + self._offsets, self._low, self._high)

    def answers(self, y: np.ndarray) -> np.ndarray:
        return self._units.values(y)

    @property
    def statements(self) -> Iterator[str]:
        for target, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
            y = f"y[{target}]"
            rescaled = f"rescale({y}, {self._factors[target]}, {self._shifts[target]})"
            yield f"{y} = {rescaled} + {self._offsets[target]};"
            if low > -LIMIT:
                yield f"if ({y} < {low}) {y} = {low};"
            if high < LIMIT:
                yield f"if ({y} > {high}) {y} = {high};"

    def paragraph(self, header: Header) -> Iterator[str]:
        yield from header.outputs("")
        yield comment("y holds (value - ORIGIN) * SCALE, with an ORIGIN of 0 where there is none.")
        for target, name in enumerate(self._decoder.names):
            yield from self._units.constants(header, target, "OUT_{}_" + (identifier(name) or str(target)))

    def functions(self, name: str, parameter: str, argument: str) -> list[tuple[str, str, str]]:
        return []
