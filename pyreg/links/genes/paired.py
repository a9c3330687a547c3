"""The cells that have both ATAC and RNA, and the peak-gene pairs to test in them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import LimitError
from pyreg.core.record import Record
from pyreg.io.samples.expression import gene_names
from pyreg.links.fit.selection import MAX_GROUPS
from pyreg.model.cells import Cells
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals

MIN_CELLS = 50
MAX_PAIRS = 50_000_000


@dataclass(frozen=True)
class PairedCells:
    """Cells are counted by their rows of the ATAC."""

    cells: Cells
    rna_rows: Indices  # each cell's row of the RNA
    groups: dict[str, Indices]  # those with enough cells, which may be none
    covariates: pd.DataFrame

    @classmethod
    def of(
        cls, cells: Cells, groupby: str | None, covariates: Mapping[str, np.ndarray], record: Record
    ) -> "PairedCells":
        rna, count = cells.assays["rna"], cells.matrix.shape[0]
        rna_rows = np.full(len(cells), -1)
        rna_rows[rna.rows] = np.arange(len(rna.rows))
        labels = cells.ordered_labels(groupby, "all")
        table = pd.DataFrame(dict(covariates), pd.RangeIndex(len(cells)))
        depths = np.pad(cells.depths(), (0, len(cells) - count)), np.diff(rna.matrix.indptr)
        kept = np.ones(len(cells), bool)
        for reason, unfit in {
            "no ATAC": np.arange(len(cells)) >= count,
            "no RNA": rna_rows < 0,
            "no counts in the ATAC or in the RNA": (depths[0] == 0) | (depths[1][rna_rows] == 0),
            f"no label in {groupby}": labels.isna(),
            **{f"no value in {name}": table[name].isna().to_numpy() for name in table},
        }.items():
            lost = cells.obs.index[kept & unfit]
            record.leave_out("cells", len(lost), reason, lost)
            kept &= ~unfit
        order = cells.barcode_order()
        rows = order[kept[order]]
        members = pd.Series(rows).groupby(np.asarray(labels)[rows]).indices
        small = {
            name: len(own)
            for name, own in members.items()
            if len(own) - covariate_terms(table.iloc[rows[own]]) < MIN_CELLS
        }
        reason = f"in groups of fewer than {MIN_CELLS} cells"
        reason += ", and two more for each label of a covariate" if covariates else ""
        remedy = "Give coarser groups, or covariates with fewer labels."
        record.leave_out("cells", sum(small.values()), reason, small, of=len(rows), remedy=remedy)
        large = [name for name in labels.categories if name in members and name not in small]
        groups = {name: rows[members[name]] for name in large}
        if len(groups) > MAX_GROUPS:
            raise LimitError(f"there are {len(groups):,} groups, and the limit is {MAX_GROUPS}")
        return cls(cells, rna_rows, groups, table)


def covariate_terms(covariates: pd.DataFrame) -> int:
    """Each is regressed out alone and times depth."""
    is_measured = pd.api.types.is_float_dtype
    return 2 * sum(1 if is_measured(own) else own.nunique() - 1 for _, own in covariates.items())


def are_paired(cells: Cells) -> bool:
    """Whether any cell has both."""
    return "rna" in cells.assays and bool((cells.assays["rna"].rows < cells.matrix.shape[0]).any())


@dataclass(frozen=True)
class Pairs:
    """Each measured gene with each peak in its reach, gene by gene along the genome."""

    genes: Genes
    peaks: Intervals  # as the cells have them
    reach: int
    columns: sparse.csr_array  # the RNA's columns x genes; those of one gene are summed
    order: Indices  # the peaks along the genome; a place is a position in this
    first: Indices  # each gene's first place
    last: Indices  # and the one after its last

    @classmethod
    def of(cls, cells: Cells, genes: Genes, reach: int, record: Record) -> "Pairs":
        labels = [cells.genes["gene"], cells.genes["gene_id"]]
        names = gene_names(labels, genes, cells.assays["rna"].source, record)
        row = genes.names.get_indexer(names)
        known = np.flatnonzero(row >= 0)
        record.leave_out("genes", len(row) - len(known), "not in the annotation", names[row < 0])
        genes = genes[np.unique(row[known])]
        tss, centre = _on_line(genes, cells.peaks)
        genes, tss = genes[np.argsort(tss, kind="stable")], np.sort(tss)
        entries = np.ones(len(known), np.float32), (known, genes.names.get_indexer(names[known]))
        columns = sparse.csr_array(sparse.csr_matrix(entries, (len(row), len(genes))))
        order = np.argsort(centre, kind="stable")
        first = np.searchsorted(centre[order], tss - reach)
        last = np.searchsorted(centre[order], tss + reach, side="right")
        if (count := (last - first).sum()) > MAX_PAIRS:
            raise LimitError(
                f"{count:,} peak-gene pairs lie within {reach:,} bases, and the limit is "
                f"{MAX_PAIRS:,}; lower `reach`"
            )
        alone = genes.names[first == last]
        record.leave_out("genes", len(alone), f"no peak within {reach:,} bases", alone)
        return cls(genes, cells.peaks, reach, columns, order, first, last)

    def __len__(self) -> int:
        return int((self.last - self.first).sum())

    @cached_property
    def gene(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.genes), dtype=np.int32), self.last - self.first)

    @cached_property
    def place(self) -> np.ndarray:
        return expand_ranges(self.first, self.last)[1].astype(np.int32)

    def distances(self, peaks: Indices) -> Indices:
        """From each pair's gene to the one of `peaks` at its place; vast across contigs."""
        tss, centre = _on_line(self.genes, self.peaks)
        return np.abs(centre[peaks][self.place] - tss[self.gene])


def _on_line(genes: Genes, peaks: Intervals) -> tuple[Indices, Indices]:
    peak_offset, gene_offset = peaks.offsets(genes.bodies)
    return gene_offset + genes.tss, peak_offset + peaks.centres
