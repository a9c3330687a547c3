"""The probability that TFs bind an element, with each allele of a variant in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg._native.likelihood import MAX_COLUMNS
from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, one_thread, ordered_map
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.motifs.binding import (
    ELEMENTS_PER_BATCH,
    SiteEvidence,
    binding_probability,
    choose_motifs,
)
from pyreg.motifs.likelihood import SiteModel, Windows, makeup
from pyreg.motifs.tf_motifs import TfMotifs

# What is usual for the elements is taken from at most so many, and enrichment needs the fewer.
_MOST_ELEMENTS, _FEWEST_ELEMENTS = 2048, 500
_FLANK_GAP = 200


@dataclass(frozen=True, eq=False)
class AlleleBinding:
    """A cell type's elements, and its TFs with one motif each. Threads may share one.

    Attributes:
        elements: Those that lie on the genome.
        position: For each element that was given, its row in `elements`, or -1.
        tf_motifs: All the TFs.
        distinct: The first TF of each motif; these are the columns of `probabilities`.
    """

    genome: Genome
    elements: Intervals
    position: NDArray[np.int64]
    openness: NDArray[np.float64]
    tf_motifs: TfMotifs
    distinct: TfMotifs
    model: SiteModel
    usual_makeup: NDArray[np.float64]
    threads: int | None

    @classmethod
    def of(
        cls,
        genome: Genome,
        elements: Intervals,
        openness: NDArray[np.float64],
        tf_motifs: TfMotifs,
        threads: int | None,
    ) -> "AlleleBinding":
        """`openness` is from `openness_quantiles`. Some element must lie on the genome."""
        sizes = np.nan_to_num(genome.lengths(elements.chrom)).astype(np.int64)
        inside = elements.start < sizes
        elements = replace(elements, end=np.minimum(elements.end, sizes))[inside]
        windows = Windows.around(genome, elements, None)
        chosen, _ = choose_motifs(genome, windows, tf_motifs, threads)
        distinct = chosen.take(np.unique(chosen.first, return_index=True)[1])
        model = SiteModel([chosen.motifs.probabilities[i] for i in distinct.first])
        usual = makeup(genome.sequences(_spread(windows.spans))).mean(axis=0, dtype=np.float64)
        position = np.where(inside, np.cumsum(inside) - 1, -1)
        own = openness[inside]
        return cls(genome, elements, position, own, chosen, distinct, model, usual, threads)

    @cached_property
    def motifs(self) -> Motifs:
        return self.distinct.motifs.take(self.distinct.first)

    @cached_property
    def enrichment(self) -> NDArray[np.float64]:
        """For each motif, a z-score of its sites in the elements against the sequence either side.

        What GC and CpG explain is taken out. It is missing where there are too few elements.
        """
        spans = self.elements.merged()
        step = spans.lengths + _FLANK_GAP
        fits = (spans.start >= step) & (spans.end + step <= self.genome.lengths(spans.chrom))
        if fits.sum() < _FEWEST_ELEMENTS:
            return np.full(len(self.distinct), np.nan)
        spans = _spread(spans[fits])

        def measured(side: int) -> NDArray[np.float64]:
            shift = side * (spans.lengths + _FLANK_GAP)
            windows = Windows.around(self.genome, spans.widened(-shift, shift), None)
            sequences = self.genome.sequences(windows.spans)
            made_of = makeup(sequences)
            sites = np.logaddexp(0, self.model.log_factors(sequences, windows, made_of[:, 0]))
            return np.hstack([made_of, made_of**2, sites], dtype=np.float64)

        before, within, after = ordered_map(measured, [-1, 0, 1], threads=self.threads)
        of_makeup, excess = np.hsplit(within - (before + after) / 2, [4])
        design = np.column_stack([np.ones(len(spans)), of_makeup])
        with one_thread():
            inverse = np.linalg.pinv(design)
            fitted = inverse @ excess
            error = (excess - design @ fitted).std(axis=0) * np.linalg.norm(inverse[0])
        return np.divide(fitted[0], error, out=np.zeros_like(error), where=error > 0)

    def at(self, element: Indices, tf: Indices, names: pd.Index) -> NDArray[np.float64]:
        """For pairs of a given element and one of `names`, the probability on the reference.

        It is missing off the genome, and for a TF that has no motif here.
        """
        tf, row = GeneNames(self.tf_motifs.tfs).find(names)[tf], self.position[element]
        known, found = (tf >= 0) & (row >= 0), np.full(len(row), np.nan)
        used, row = np.unique(row[known], return_inverse=True)

        def weighed(part: slice) -> NDArray[np.float32]:
            windows = Windows.around(self.genome, self.elements[used[part]], None)
            sequences = self.genome.sequences(windows.spans)
            return self._probability(sequences, windows.weights(), makeup(sequences), used[part])

        if known.any():
            work = batches(len(used), ELEMENTS_PER_BATCH)
            parts = ordered_map(weighed, work, threads=self.threads)
            motif = np.searchsorted(self.distinct.first, self.tf_motifs.first)[tf[known]]
            found[known] = np.concatenate(list(parts))[row, motif]
        return found

    def homes(self, variants: Intervals) -> NDArray[np.int64]:
        """Each variant's element: of those that it overlaps, the one with the nearest middle."""
        variant, element = variants.overlap_pairs(self.elements)
        away = np.abs(self.elements.centres[element] - variants.start[variant])
        order = np.lexsort([self.elements.lengths[element], -self.openness[element], away, variant])
        return element[order[np.searchsorted(variant, np.arange(len(variants)))]]

    def probabilities(self, variants: pd.DataFrame) -> list[NDArray[np.float32]]:
        """Variants by motifs, for `ref` at `start` and for `alt`. `home` is from `homes`."""
        home, start = variants["home"].to_numpy(), variants["start"].to_numpy(np.int64)
        end = start + variants["ref"].map(len).to_numpy(np.int64)
        windows = Windows.around(self.genome, self.elements[home], None)
        # A site over a variant at the element's edge must be seen whole.
        sizes = self.genome.lengths(windows.spans.chrom).astype(np.int64)
        low = np.minimum(windows.spans.start, start - MAX_COLUMNS).clip(0)
        high = np.maximum(windows.spans.end, end + MAX_COLUMNS).clip(max=sizes)
        windows = replace(windows, spans=replace(windows.spans, start=low, end=high))
        sequences, weights = self.genome.sequences(windows.spans), windows.weights()

        # The bases around an indel keep their weights, so the sites that it only moves cancel.
        changed, moved = [], []
        own = np.split(weights, np.cumsum(high - low)[:-1])
        rows = zip(sequences, own, start - low, end - low, variants["alt"], strict=True)
        for bases, weight, first, last, alt in rows:
            changed.append(bases[:first] + alt + bases[last:])
            within = np.minimum(first + np.arange(len(alt)), last - 1)
            moved += [weight[:first], weight[within], weight[last:]]

        made_of, alleles = (
            makeup(sequences),
            [(sequences, weights), (changed, np.concatenate(moved))],
        )
        return [self._probability(*allele, made_of, home) for allele in alleles]

    def _probability(
        self, sequences: list[str], weights: np.ndarray, made_of: np.ndarray, rows: Indices
    ) -> NDArray[np.float32]:
        factors = self.model.weighted_log_factors(sequences, weights, made_of[:, 0])
        evidence = SiteEvidence(self.distinct, self.model, factors, made_of, self.usual_makeup)
        return binding_probability(evidence, self.openness[rows])


def _spread(spans: Intervals) -> Intervals:
    places = np.linspace(0, len(spans) - 1, min(len(spans), _MOST_ELEMENTS)).round()
    return spans[spans.genomic_order()[places.astype(np.int64)]]
