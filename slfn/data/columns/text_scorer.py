"""A linear model of a text's hashed n-grams, which turns the text into a few numbers. It holds no words."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from slfn.data.columns.text import ngram_counts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BUCKETS = 2**17
_MOST_WEIGHTS = 2**20  # of one column, a byte each
_IDF_STEPS = 16  # to a unit, so that an inverse document frequency fits into a byte


def bucket_idf(counts: "csr_array", scores: int) -> np.ndarray:
    """Compute each bucket's inverse document frequency, in steps. It is 0 for a bucket that is not used.

    Those are the buckets that only one text fills, and the rarest of the others if they are too many.
    """
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.round(_IDF_STEPS * (1 + np.log((1 + counts.shape[0]) / (1 + frequencies))))
    idf[frequencies < 2] = 0
    idf[np.argsort(-frequencies, kind="stable")[_MOST_WEIGHTS // scores :]] = 0
    return idf.astype(np.uint8)


def tf_idf(counts: "csr_array", idf: np.ndarray) -> "csr_array":
    """Weigh the counts of the used buckets by sublinear TF-IDF, and give each row the length 1."""
    from sklearn.preprocessing import normalize

    used = np.flatnonzero(idf)
    features = counts[:, used]
    features.data = (1 + np.log(features.data)) * idf[used][features.indices]
    return normalize(features, copy=False) if min(features.shape) else features


@dataclass(frozen=True, eq=False)
class TextScorer:
    """Multiplies a text's TF-IDF by weights, which are rounded to a byte each."""

    idf: np.ndarray  # as `bucket_idf` gives it
    weights: np.ndarray  # used buckets × scores, in multiples of `steps`
    steps: np.ndarray  # for each score

    @classmethod
    def of(cls, idf: np.ndarray, weights: np.ndarray) -> "TextScorer":
        largest = np.abs(weights).max(axis=0, initial=0).astype(np.float64)
        steps = np.where(largest > 0, largest / 127, 1)
        return cls(idf, np.round(weights / steps).astype(np.int8), steps)

    @property
    def width(self) -> int:
        return len(self.steps)

    def __call__(self, texts: list[str]) -> np.ndarray:
        """Return texts × scores. A text with no known n-gram, such as an empty one, scores 0."""
        features = tf_idf(ngram_counts(texts, len(self.idf)), self.idf)
        return (features @ self.weights) * self.steps

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Name the arrays for a model file."""
        return {f"{prefix}_{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "TextScorer":
        """Read what `arrays` gave. Raise ValueError if the arrays do not fit each other."""
        idf, weights, steps = (arrays[f"{prefix}_{field.name}"] for field in fields(cls))
        has_types = (idf.dtype, weights.dtype, steps.dtype) == (np.uint8, np.int8, np.float64)
        has_shapes = idf.ndim == steps.ndim == 1 and weights.shape == (np.count_nonzero(idf), steps.size)
        if not (has_types and has_shapes and idf.size and np.isfinite(steps).all()):
            raise ValueError(f"the arrays of {prefix} do not fit each other")
        return cls(idf, weights, steps)
