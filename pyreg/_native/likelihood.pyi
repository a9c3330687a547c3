from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_COLUMNS: int

class Sites:
    def __init__(self, ratios: Sequence[Sequence[Sequence[float]]]) -> None: ...
    def sums(self, sequences: Sequence[str], weights: np.ndarray) -> NDArray[np.float32]: ...
    def sums_and_best(
        self, sequences: Sequence[str], weights: np.ndarray
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int32]]: ...
