from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

class FragmentMatcher:
    """Finds the cell and the peak of each fragment, and counts those that have none."""

    line: int
    fragments: int
    other_barcodes: int
    other_contigs: int
    outside_peaks: int
    barcode_examples: list[str]
    contig_examples: list[str]

    def __init__(
        self,
        barcodes: Iterable[str],
        contig_code: Callable[[str], int],
        peaks: Iterable[tuple[int, int, int]],
    ) -> None:
        """A peak is (contig code, start, end); `contig_code` gives -1 for an unknown name."""

    def match(self, block: bytes) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The cell and the peak of each fragment in whole lines; ValueError at `self.line`."""
