"""Runs of cells sorted by peak, at two bytes a count, in memory or in a temporary file."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg._native.covariance import by_peak
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.spill import Spill
from pyreg.io.cells import matrix as stored
from pyreg.io.cells.sparse import stack_rows
from pyreg.model.cells import CELLS_PER_BLOCK, Cells

# The first bounds the memory of sorting. The second keeps a block's rows of the basis in cache.
_MOST_ENTRIES = 16_000_000
_MOST_CELLS = 16_384

# As the kernels take a block: each peak's first entry and the one after its last, the cells that
# the entries name, and the number of cells.
BlockArrays: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, int]


@dataclass(frozen=True)
class Block:
    """Which of up to 65,536 cells have each peak open. Taking some peaks copies no entries."""

    size: int  # cells
    starts: np.ndarray  # of the stored columns' entries
    entries: np.ndarray | tuple[Spill, slice]  # cells, column by column
    columns: Indices  # the stored column of each peak
    counts: np.ndarray | None = None  # of the entries, where more than being open matters

    @classmethod
    def of(cls, matrix: sparse.csr_array, rows: Indices | None = None) -> Self:
        rows = np.arange(matrix.shape[0]) if rows is None else rows
        first, last, width = matrix.indptr[rows], matrix.indptr[rows + 1], matrix.shape[1]
        return cls(len(rows), *by_peak(first, last, matrix.indices, width), np.arange(width))

    def take(self, peaks: Indices) -> "Block":
        return Block(self.size, self.starts, self.entries, self.columns[peaks], self.counts)

    def open_cells(self) -> np.ndarray:
        return self.starts[self.columns + 1] - self.starts[self.columns]

    def arrays(self) -> BlockArrays:
        entries = self.entries
        if isinstance(entries, tuple):
            entries = entries[0].mapped()["cell"][entries[1]]
        return self.starts[self.columns], self.starts[self.columns + 1], entries, self.size

    def matrix(self) -> sparse.csc_array:
        starts, cells, counts = self._compact()
        counts = np.ones(len(cells), np.uint8) if counts is None else counts
        return sparse.csc_array((counts, cells, starts), (self.size, len(self.columns)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker is sent only these peaks."""
        starts, cells, counts = self._compact()
        return Block, (self.size, starts, cells, np.arange(len(self.columns)), counts)

    def _compact(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        first, last, cells, _ = self.arrays()
        spans = list(map(slice, first.tolist(), last.tolist()))

        def own(values: np.ndarray) -> np.ndarray:
            return np.concatenate([values[:0], *map(values.__getitem__, spans)])

        starts = np.pad(last - first, (1, 0)).cumsum(dtype=np.int32)
        return starts, own(cells), None if self.counts is None else own(self.counts)


def sorted_blocks(
    cells: Cells, groups: list[Indices], peaks: Indices, with_counts: bool, threads: int | None
) -> list[list[Block]]:
    """For each group of rows, the blocks that hold those rows and the columns `peaks`."""
    matrix, depths, runs = cells.matrix, cells.depths(), []
    for rows in groups:
        number = np.cumsum(depths[rows], dtype=np.int64) // _MOST_ENTRIES
        number += np.arange(len(rows)) // _MOST_CELLS
        runs.append(np.split(rows, np.flatnonzero(np.diff(number)) + 1))

    def sort(rows: Indices) -> Block:
        if sparse.issparse(matrix) and matrix.indices.dtype == np.int32:
            block = Block.of(matrix, rows)
        else:
            parts = (matrix[rows[span]] for span in batches(len(rows), CELLS_PER_BLOCK))
            block = Block.of(stack_rows(parts, matrix.shape[1], depths[rows].sum()))
        counts = matrix[rows].tocsc().data if with_counts else None
        return replace(block, columns=peaks, counts=counts)

    spill, blocks = Spill(), []
    every_run = [rows for group in runs for rows in group]
    for block in ordered_map(sort, every_run, threads=threads, description="Sorting cells"):
        if matrix.nnz > stored.MOST_VALUES_HELD:
            before = spill.rows
            spill.append(pd.DataFrame({"cell": block.entries}, copy=False))
            block = replace(block, entries=(spill, slice(before, spill.rows)))
        blocks.append(block)
    return [[blocks.pop(0) for _ in group] for group in runs]
