"""Where peaks lie relative to genes, and their links counted by that."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyreg.core.arrays import tally
from pyreg.links.genes.promoters import PromoterPeaks
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals

INTERGENIC_DISTANCE = 1000


class FeatureCounts:
    """Counts links by the features of their peaks. A peak has each that it overlaps, and one at
    least; a link has those of both its peaks.
    """

    def __init__(
        self, promoters: PromoterPeaks, genes: Genes, parts: pd.DataFrame, groups: pd.Index
    ) -> None:
        self.peaks, self.groups = promoters.peaks, groups
        self.features = _peak_features(promoters, genes, parts)
        # Counting goes by combination of features, with a bit for each.
        bits = 1 << np.arange(len(self.features.columns))
        self._combination = self.features.to_numpy() @ bits
        self._has = (np.arange(2 * bits[-1]) & bits[:, None]) > 0
        self._shape = 2 * bits[-1], len(groups)
        self._ends, self._links, self._pairs = np.zeros((3, *self._shape), np.int64)

    def add(self, selected: pd.DataFrame, pairs: pd.DataFrame) -> None:
        left, right = (self._combination[selected[row]] for row in ("row1", "row2"))
        for end in (left, right):
            self._ends += tally(self._shape, end, selected["group"])
        self._links += tally(self._shape, left | right, selected["group"])
        either = self._combination[pairs["row1"]] | self._combination[pairs["row2"]]
        self._pairs += tally(self._shape, either, pairs["group_count"] - 1)

    def tables(self) -> dict[str, pd.DataFrame]:
        count, peaks = len(self.groups), self.features.sum().to_numpy()[:, None]
        ends, links, pairs = (self._has @ each for each in (self._ends, self._links, self._pairs))
        totals = pairs.sum(axis=1, keepdims=True)

        def by_feature(**columns: ArrayLike) -> pd.DataFrame:
            flat = {k: np.broadcast_to(v, links.shape).ravel() for k, v in columns.items()}
            return pd.DataFrame({"feature": self.features.columns.repeat(count), **flat})

        places = pd.DataFrame({"peak": self.peaks.names}).join(self.peaks.frame())
        return {
            "peaks": places.join(self.features),
            "features": by_feature(
                group=self.groups,
                peaks=peaks,
                links=links,
                links_per_peak=ends / np.where(peaks, peaks, np.nan),
            ),
            "conservation": by_feature(
                group_count=np.arange(count) + 1,
                links=pairs,
                share=pairs / np.where(totals, totals, np.nan),
            ),
        }


def _peak_features(promoters: PromoterPeaks, genes: Genes, parts: pd.DataFrame) -> pd.DataFrame:
    peaks = promoters.peaks
    found = {"promoter": promoters.holds(np.arange(len(peaks)))}
    if parts.empty:
        found["gene_body"] = peaks.overlaps(genes.bodies)
    else:
        for name in ("utr5", "utr3", "exon"):
            found[name] = peaks.overlaps(parts[parts["feature"] == name])
        found["intron"] = peaks.overlaps(_introns(parts[parts["feature"] == "exon"]))
    surroundings = genes.bodies.widened(INTERGENIC_DISTANCE, INTERGENIC_DISTANCE)
    table = pd.DataFrame(found).assign(intergenic=~peaks.overlaps(surroundings))
    return table.assign(flank=~table.any(axis=1))


def _introns(exons: pd.DataFrame) -> Intervals:
    """The gaps between a gene's exons, over all its transcripts."""
    locus = exons.groupby(["gene", "chrom"], sort=False).ngroup()
    blocks = Intervals.of(exons.assign(chrom=locus)).merged()
    before = np.flatnonzero(blocks.contig[:-1] == blocks.contig[1:])
    chrom = exons["chrom"].groupby(locus).first()[blocks.contigs[blocks.contig[before]]]
    return Intervals.at(chrom, blocks.end[before], blocks.start[before + 1])
