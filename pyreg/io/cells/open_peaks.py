"""Which peaks each cell has open, kept on disk for callers that take the cells in any order."""

from dataclasses import replace
from threading import Lock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices
from pyreg.core.spill import Spill
from pyreg.io.cells.matrix import RowsOnDisk
from pyreg.model.cells import Cells


class _OpenPeaks:
    """Stands for a matrix of ones. HDF5 would read the whole file for each scattered group."""

    def __init__(self, cells: Cells) -> None:
        self._spill, self._lock, depths = Spill(), Lock(), []
        for _, block in cells.blocks():
            self._spill.append(pd.DataFrame({"peak": block.indices.astype(np.int32)}))
            depths.append(np.diff(block.indptr))
        self.indptr = np.cumsum(np.concatenate([[0], *depths]))
        self.shape, self.nnz = cells.matrix.shape, self._spill.rows

    def __getitem__(self, rows: Indices) -> csr_array:
        starts, ends = self.indptr[rows], self.indptr[rows + 1]
        with self._lock:
            peaks = self._spill.read(zip(starts, ends, strict=True))["peak"].to_numpy(copy=True)
        indptr = np.cumsum([0, *(ends - starts)], dtype=np.int32)
        return csr_array((np.ones(len(peaks), np.uint8), peaks, indptr), (len(rows), self.shape[1]))


def with_open_peaks(cells: Cells) -> Cells:
    """Streamed cells, whose `matrix` then gives any rows quickly, without their counts."""
    if not isinstance(cells.matrix, RowsOnDisk):
        return cells
    return replace(cells, assays={"atac": replace(cells.assays["atac"], matrix=_OpenPeaks(cells))})
