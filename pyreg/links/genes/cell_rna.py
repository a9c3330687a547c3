"""The RNA of single cells as the tests use it."""

import numpy as np
from scipy import sparse

from pyreg.core.arrays import Indices


def library_sizes(block: sparse.csr_array) -> np.ndarray:
    """For cells that all have entries."""
    return np.maximum(np.add.reduceat(block.data.clip(0), block.indptr[:-1], dtype=float), 1e-9)


def rna_depths(is_counts: bool, library: np.ndarray, detected: Indices) -> np.ndarray:
    """Normalised values have lost their depth, but for the number of genes that were detected."""
    return library if is_counts else detected.astype(float)


def normalised(
    block: sparse.csr_array, columns: sparse.csr_array, size_factors: np.ndarray
) -> sparse.csr_array:
    """log(1 + x / size factor), of the sums that `columns` makes of the block's columns."""
    values = sparse.csr_array(
        (block.data.astype(np.float32), block.indices, block.indptr), block.shape
    )
    summed = values @ columns
    factors = size_factors.astype(np.float32).repeat(np.diff(summed.indptr))
    # Without AVX-512, NumPy vectorises log but not log1p.
    summed.data = np.log(1 + np.maximum(summed.data, 0) / factors)
    return summed
