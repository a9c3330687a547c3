"""The peaks at genes' promoters, and the links that end in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices, expand_ranges
from pyreg.core.errors import InputError
from pyreg.core.log import log
from pyreg.core.record import Record, source_name
from pyreg.model.contigs import match_contigs, on_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.options.links import Activity, Compare

# With this many of both on the same contigs, some peak should lie at a promoter.
_ENOUGH_PEAKS, _ENOUGH_GENES = 100, 20


@dataclass(frozen=True)
class PromoterPeaks:
    """Each peak with each gene that has a promoter under it, sorted by peak."""

    peaks: Intervals
    genes: Genes  # those that have such a peak; `gene` counts these
    peak: Indices
    gene: Indices
    bounds: Indices  # where each peak's entries start, and where the last one's end

    @classmethod
    def of(
        cls,
        peaks: Intervals,
        source: object,
        genes: Genes,
        options: Activity | Compare,
        record: Record,
        required: bool = False,
    ) -> "PromoterPeaks":
        """`source` is where the peaks come from. Unless `required`, a small set may have none."""
        own, other = source_name(source), source_name(options.genes)
        shared = on_shared_contigs("peaks", own, peaks.chrom, other, genes.bodies.chrom, record)
        peak, gene = genes.promoter_pairs(peaks, options.upstream, options.downstream)
        if not len(peak):
            cause = (
                f"no peak of {own} lies at a promoter; give genes of the peaks' genome build, and "
                "peaks that include those at promoters"
            )
            beside = match_contigs(genes.bodies.chrom, peaks.chrom).notna().sum()
            if required or (shared.sum() >= _ENOUGH_PEAKS and beside >= _ENOUGH_GENES):
                raise InputError(cause, other)
            log.warning("%s: %s", other, cause)
        gene, found = pd.factorize(gene, sort=True)
        record.leave_out("genes", len(genes) - len(found), "no peak at the promoter")
        bounds = np.searchsorted(peak, np.arange(len(peaks) + 1))
        return cls(peaks, genes[found], peak, gene, bounds)

    def holds(self, rows: Indices) -> NDArray[np.bool_]:
        """Which of these peaks lie at a promoter."""
        return self.bounds[rows + 1] > self.bounds[rows]

    def reached(self, links: pd.DataFrame) -> pd.DataFrame:
        """A row per link and gene with a promoter at one of its ends, sorted by gene.

        It has the link's columns, with `gene promoter other` in place of `row1 row2`.
        """
        near = np.concatenate([links["row1"], links["row2"]])
        end, entry = expand_ranges(self.bounds[near], self.bounds[near + 1])
        gene, link = self.gene[entry], end % max(len(links), 1)
        once = np.unique(gene * len(links) + link, return_index=True)[1]
        found = links.drop(columns=["row1", "row2"]).iloc[link[once]].reset_index(drop=True)
        other = np.roll(near, len(links))[end[once]]
        return found.assign(gene=gene[once], promoter=near[end[once]], other=other)
