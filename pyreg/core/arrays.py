"""Index arithmetic that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Indices = NDArray[np.int64]
# In a matrix: their rows, and their columns.
Places = tuple[Indices, Indices]


def expand_ranges(first: Indices, last: Indices) -> tuple[Indices, Indices]:
    """Every (i, value) with `first[i] <= value < last[i]`, in order."""
    counts = np.maximum(last - first, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts - first)[owner]


def stored_pairs(matrix: Any) -> Places:
    """The row and the column of each value that a CSR matrix stores."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices


def tally(shape: tuple[int, int], rows: ArrayLike, columns: ArrayLike) -> Indices:
    """How often each place of a matrix is named."""
    places = np.asarray(rows, np.int64) * shape[1] + np.asarray(columns)
    return np.bincount(places, minlength=shape[0] * shape[1]).reshape(shape)
