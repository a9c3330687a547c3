"""Statistics that several analyses share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def benjamini_hochberg(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjusted p-values. Missing ones stay missing and do not count as tests."""
    # scipy.stats has this too, but takes longer to import than a small command to run.
    adjusted = np.array(p_values, dtype=np.float64).clip(0, 1)
    order = np.argsort(adjusted, axis=None)[: np.count_nonzero(~np.isnan(adjusted))]
    scaled = adjusted.flat[order] * (len(order) / np.arange(1, len(order) + 1))
    adjusted.flat[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def overlap_p(shared: ArrayLike, among: ArrayLike, one: ArrayLike, other: ArrayLike) -> Any:
    """The chance that random sets of these sizes share as many or more: Fisher's one-sided p."""
    from scipy.stats import hypergeom  # slow to import

    return hypergeom.sf(np.subtract(shared, 1), among, one, other)


def average_precision(truth: ArrayLike, scores: ArrayLike) -> float:
    """Area under the stepped precision-recall curve. Tied scores enter together."""
    positive, values = np.asarray(truth, dtype=bool), np.asarray(scores, dtype=np.float64)
    if not positive.any():
        return float("nan")
    _, level = np.unique(-values, return_inverse=True)
    found = np.bincount(level, weights=positive)
    precision = np.cumsum(found) / np.cumsum(np.bincount(level))
    return float((found * precision).sum() / found.sum())
