"""A group's cells in parts that are scored apart, so that memory does not follow their number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg._native.pairs import tally
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches
from pyreg.links.genes.cell_rna import library_sizes
from pyreg.links.genes.paired import PairedCells, covariate_terms
from pyreg.model.cells import CELLS_PER_BLOCK

_MOST_ENTRIES = 64_000_000
# States are found from a fixed number of entries, so more cells would leave too few features.
_MOST_CELLS, _ENTRIES_ALL_USED = 20_000, 16_000_000
_LEAST_CELLS, _CELLS_PER_TERM = 2_000, 10
_ENTRIES_PER_BLOCK = 8_000_000


@dataclass(frozen=True)
class Rows:
    """Some rows of a matrix, which may be on disk."""

    matrix: Any
    rows: Indices

    def __getitem__(self, span: slice) -> sparse.csr_array:
        return self.matrix[self.rows[span]]

    def lengths(self) -> Indices:
        return self.matrix.indptr[self.rows + 1] - self.matrix.indptr[self.rows]

    def copied(self) -> "Rows":
        return Rows(self[:], np.arange(len(self.rows)))


@dataclass(frozen=True)
class Part:
    """Cells that share one regression."""

    atac: Rows
    rna: Rows
    rna_is_counts: bool
    covariates: pd.DataFrame

    def __len__(self) -> int:
        return len(self.covariates)

    def spans(self) -> list[slice]:
        """Runs of its cells that are small enough to copy."""
        entries = self.atac.lengths().mean() + self.rna.lengths().mean()
        return batches(len(self), min(int(_ENTRIES_PER_BLOCK / entries) + 1, CELLS_PER_BLOCK))

    def copied(self) -> "Part":
        """With its own cells only, to be sent elsewhere."""
        return replace(self, atac=self.atac.copied(), rna=self.rna.copied())


def parts_of(paired: PairedCells, rows: Indices) -> list[Part]:
    """Dealt by a hash of the barcodes, so that each part is like the group in any order."""
    cells, rna = paired.cells, paired.cells.assays["rna"]

    def part(own: Indices) -> Part:
        assays = Rows(cells.matrix, own), Rows(rna.matrix, paired.rna_rows[own])
        return Part(*assays, rna.scale == "counts", paired.covariates.iloc[own])

    whole = part(rows)
    entries = whole.atac.lengths().sum() + whole.rna.lengths().sum()
    for_states = min(len(rows) / _MOST_CELLS, entries / _ENTRIES_ALL_USED)
    wanted = int(np.ceil(max(for_states, entries / _MOST_ENTRIES)))
    least = max(_LEAST_CELLS, _CELLS_PER_TERM * covariate_terms(whole.covariates))
    if (count := min(wanted, len(rows) // least)) < 2:
        return [whole]
    hashes = pd.util.hash_array(cells.obs.index[rows].to_numpy(object))
    dealt = rows[np.argsort(hashes, kind="stable")]
    return [part(np.sort(dealt[number::count])) for number in range(count)]


@dataclass(frozen=True)
class Counts:
    """A part's margins."""

    open_cells: Indices  # per peak
    detected: Indices  # per column of the RNA
    expression: np.ndarray  # per column of the RNA
    library: np.ndarray  # per cell

    @classmethod
    def of(cls, part: Part, span: slice) -> "Counts":
        atac, rna = part.atac[span], part.rna[span]
        opened, _ = tally((atac.indptr, atac.indices, None), atac.shape[1])
        genes = tally((rna.indptr, rna.indices, rna.data), rna.shape[1])
        return cls(opened, *genes, library_sizes(rna))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.open_cells + other.open_cells,
            self.detected + other.detected,
            self.expression + other.expression,
            np.append(self.library, other.library),
        )
