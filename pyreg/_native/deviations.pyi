import numpy as np

class Sets:
    def __init__(
        self,
        starts: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray | None,
        sets: int,
        bin: np.ndarray,
        shares: np.ndarray,
        bins: int,
        /,
    ) -> None: ...
    def moments(self) -> np.ndarray: ...
    def measure(
        self, starts: np.ndarray, peaks: np.ndarray, values: np.ndarray, /
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
