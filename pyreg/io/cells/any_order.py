"""Streamed cells in a temporary file, for callers that take them in any order."""

from dataclasses import replace
from threading import Lock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches
from pyreg.core.spill import Spill
from pyreg.io.cells.matrix import RowsOnDisk
from pyreg.io.cells.sparse import compact, from_arrays
from pyreg.model.cells import CELLS_PER_BLOCK, Cells


class _SpilledRows:
    """Stands for the matrix. HDF5 would read the whole file for each scattered group."""

    def __init__(self, matrix: RowsOnDisk, with_values: bool) -> None:
        self._spill, self._lock = Spill(), Lock()
        self.shape, self.nnz = matrix.shape, matrix.nnz
        self.indptr, self.digests = matrix.indptr, matrix.digests
        index_type, value_type = np.min_scalar_type(self.shape[1]), compact(matrix.telling).dtype
        for span in batches(self.shape[0], CELLS_PER_BLOCK):
            block = matrix[span]
            entries = {"column": block.indices.astype(index_type)}
            entries |= {"value": block.data.astype(value_type)} if with_values else {}
            self._spill.append(pd.DataFrame(entries, copy=False))

    def __getitem__(self, rows: Indices) -> csr_array:
        starts, ends = self.indptr[rows], self.indptr[rows + 1]
        with self._lock:
            entries = self._spill.read(zip(starts.tolist(), ends.tolist(), strict=True))
        values = np.array(entries["value"]) if "value" in entries else np.ones(len(entries), "u1")
        columns, indptr = np.array(entries["column"], np.int32), np.append(0, ends - starts)
        return from_arrays(values, columns, indptr.cumsum(), (len(rows), self.shape[1]))


def in_any_order(cells: Cells, only: str | None = None) -> Cells:
    """Cells whose matrices give any rows quickly. ATAC that was streamed loses its counts."""
    spilled = {
        name: replace(assay, matrix=_SpilledRows(assay.matrix, with_values=name != "atac"))
        for name, assay in cells.assays.items()
        if isinstance(assay.matrix, RowsOnDisk) and only in (None, name)
    }
    return replace(cells, assays={**cells.assays, **spilled})
