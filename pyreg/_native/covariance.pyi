from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

_Block: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, int]

class Panel:
    def __init__(
        self,
        blocks: Sequence[_Block],
        basis: np.ndarray,
        labels: tuple[np.ndarray, np.ndarray, int] | None,
        right_peaks: int,
        /,
    ) -> None: ...
    def summed_variance(self) -> float: ...

def by_peak(
    first: np.ndarray, last: np.ndarray, indices: np.ndarray, peaks: int, /
) -> tuple[np.ndarray, np.ndarray]:
    """The columns' starts and their cells, where cell n has `indices[first[n]:last[n]]` open."""

def sum_over_cells(block: _Block, by_cell: np.ndarray, /) -> np.ndarray: ...
def sum_over_peaks(block: _Block, by_peak: np.ndarray, /) -> np.ndarray: ...
def covariances(
    left: Sequence[Panel], right: Sequence[Panel], i: np.ndarray, j: np.ndarray, /
) -> np.ndarray:
    """Groups x pairs."""

def squared_gradients(
    left: Sequence[Panel],
    right: Sequence[Panel],
    i: np.ndarray,
    j: np.ndarray,
    weights: Sequence[float],
    thresholds: np.ndarray,
    /,
) -> np.ndarray:
    """For each pair, the sum over groups of max(weight |covariance| - threshold, 0)²."""

def evidence(
    left: Sequence[Panel],
    right: Sequence[Panel],
    i: np.ndarray,
    j: np.ndarray,
    log_depths: Sequence[float],
    /,
) -> np.ndarray:
    """Pairs x (each group, any group, the difference between groups)."""
