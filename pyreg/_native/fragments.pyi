from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

class BarcodeCounter:
    """The fragments of each barcode. Lines that are not fragments are passed over."""

    def __len__(self) -> int: ...
    def add(self, block: bytes) -> None: ...
    def counts(self) -> NDArray[np.int32]: ...
    def with_at_least(self, least: int) -> list[str]: ...

class Matches:
    """The cell and the peak of each fragment that has both, and counts of the others.

    If there is a `fault`, it is that of the last of the `lines`, where matching stopped.
    """

    cells: NDArray[np.int32]
    peaks: NDArray[np.int32]
    lines: int
    other_barcodes: int
    other_contigs: int
    outside_peaks: int
    barcode_examples: list[str]
    contig_examples: list[str]
    fault: str

class FragmentMatcher:
    def __init__(
        self,
        barcodes: Iterable[str],
        contig_code: Callable[[str], int],
        peaks: Iterable[tuple[int, int, int]],
    ) -> None:
        """A peak is (contig code, start, end); `contig_code` gives -1 for an unknown name."""

    def match(self, block: bytes, start: int, end: int) -> Matches:
        """For the whole lines in `block[start:end]`. Several threads may call it at once."""
