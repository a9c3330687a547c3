from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Ints = NDArray[np.int32]
_Longs = NDArray[np.int64]

CONTIG_SHIFT: int
KEPT: int
RESCUED: int
WEAK: int
NO_ELEMENTS: int
FLAT: int
UNCONVERGED: int

def combine(
    blocks: Sequence[tuple[int, _Floats, _Longs, _Ints, _Longs, _Ints]],
    shares: Sequence[float],
    first: _Longs,
    entries: _Longs,
    *,
    score_scale: float,
    alpha: float,
    beta: float,
    theta: float,
    continuity: float,
    cutoff: float,
    clip: bool,
    keep_strongest: bool,
) -> tuple[_Floats, NDArray[np.uint8], _Longs, _Ints, _Longs, _Longs, _Ints]: ...
