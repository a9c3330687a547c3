import numpy as np
from numpy.typing import NDArray

def append_features(
    starts: NDArray[np.int32],
    cells: NDArray[np.int32],
    values: np.ndarray,
    first_feature: int,
    next_free: NDArray[np.int64],
    indices: NDArray[np.int32],
    data: np.ndarray,
) -> None:
    """Writes each entry of some CSC columns to the CSR arrays, at its cell's `next_free`."""
