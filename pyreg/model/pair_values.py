"""Numbers for element-gene pairs that can be carried over to other peak calls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.model.genes import GeneNames
from pyreg.model.intervals import PLACE, Intervals


@dataclass(frozen=True)
class PairValues:
    """`matrix` is regions x genes."""

    genes: pd.Index
    regions: Intervals
    matrix: sparse.csr_array

    @classmethod
    def from_table(cls, table: pd.DataFrame, column: str) -> Self:
        """From `chrom start end gene` and `column`. A repeated pair takes its highest value."""
        region = table.groupby(PLACE, sort=False, observed=True).ngroup().to_numpy()
        regions = Intervals.of(table.iloc[np.unique(region, return_index=True)[1]])
        gene, genes = pd.factorize(table["gene"].to_numpy())
        matrix = highest(table[column].to_numpy(), region, gene, (len(regions), len(genes)))
        return cls(pd.Index(genes), regions, matrix)

    def onto(self, genes: GeneNames, elements: Intervals) -> sparse.csr_array:
        """Genes x elements. An element takes the highest value of the regions it overlaps."""
        element, region = elements.overlap_pairs(self.regions)
        found = self.matrix[region].tocoo()
        gene = genes.find(self.genes, distinct=True)[found.col]
        known, shape = gene >= 0, (len(elements), len(genes))
        return highest(found.data[known], element[found.row[known]], gene[known], shape).T.tocsr()


def highest(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """A matrix in which a cell that is given several times holds its highest value."""
    cells = rows.astype(np.int64) * shape[1] + columns
    order = np.argsort(cells, kind="stable")
    first = np.flatnonzero(np.diff(cells[order], prepend=-1))
    highest = np.maximum.reduceat(values[order].astype(np.float64), first)
    return sparse.csr_array((highest, (rows[order[first]], columns[order[first]])), shape)
