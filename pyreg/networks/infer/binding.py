"""PECA2's binding, from hits above a threshold: B, and how enriched each TF's motifs are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.intervals import Intervals
from pyreg.motifs.background import matched_background
from pyreg.motifs.enrichment import composition, expected_hits, fisher_enrichment, strata
from pyreg.motifs.scan import motif_scores

_REGIONS_PER_BATCH = 1024
_MOST_SIGNIFICANT = 1e-100
_GC_CLASSES, _LENGTH_CLASSES = 8, 4


@dataclass(frozen=True)
class HitModel:
    """`motifs_of` holds, for each of `tfs`, its motifs' positions in `motifs`."""

    genome: Genome
    motifs: Motifs
    tfs: pd.Index
    motifs_of: list[NDArray[np.int64]]
    form: str
    p_value: float
    seed: int

    def bind(
        self, elements: Intervals, foregrounds: np.ndarray, record: Record, threads: int | None
    ) -> tuple[NDArray[np.float32], list[NDArray[np.float64]]]:
        """The strengths (elements x TFs), and the TFs' enrichment in each row of `foregrounds`.

        The rows are the samples' masks, so that one scan serves all samples.
        """
        background = matched_background(self.genome, elements, record, seed=self.seed)
        sums = self._scan(background, threads)
        usual = (sums.mean(axis=0, dtype=np.float64) + 0.1).astype(np.float32)
        background_hits, background_makeup = sums > 0, composition(background)
        del sums

        strength = np.empty((len(elements), len(self.tfs)), np.float32)
        makeup = np.empty((len(elements), 2))

        def scan(rows: slice) -> NDArray[np.float32]:
            sequences = self.genome.sequences(elements[rows])
            makeup[rows] = composition(sequences)
            sums = self._scan(sequences, threads=1)
            if self.form == "log":
                strength[rows] = np.log1p(self._best_motif(sums / usual))
            else:
                strength[rows] = self._best_motif(sums)
            return foregrounds[:, rows].astype(np.float32) @ (sums > 0).astype(np.float32)

        with_hit = np.zeros((len(foregrounds), len(self.motifs)), np.int64)
        parts = batches(len(elements), _REGIONS_PER_BATCH)
        for counts in ordered_map(scan, parts, threads=threads, description="Scanning elements"):
            with_hit += counts.astype(np.int64)

        classes, of_background = (
            strata(each, background_makeup, (_GC_CLASSES, _LENGTH_CLASSES), "right")
            for each in (makeup, background_makeup)
        )
        present, sizes = np.unique(of_background, return_counts=True)
        by_class = np.stack([background_hits[of_background == c].sum(axis=0) for c in present])
        enrichment = []
        for chosen, hits in zip(foregrounds, with_hit, strict=True):
            # A foreground that is only part of the elements has its own mix of GC and length.
            mix = (classes[chosen] == present[:, None]).sum(axis=1)
            mix = sizes if chosen.all() or not mix.any() else mix
            expected = expected_hits(mix, sizes, by_class) / mix.sum()
            by_chance = np.rint(expected * len(background)).astype(np.int64)
            fold, p = fisher_enrichment(hits, int(chosen.sum()), by_chance, len(background))
            significance = np.abs(np.log10(np.maximum(p, _MOST_SIGNIFICANT)))
            enrichment.append(self._best_motif(np.sqrt(significance * fold)[None])[0])
        return strength, enrichment

    def _scan(self, sequences: Sequence[str], threads: int | None) -> NDArray[np.float32]:
        sums = motif_scores(sequences, self.motifs, p_value=self.p_value, threads=threads)
        # A HOMER threshold may be negative.
        return np.maximum(sums, 0, out=sums)

    def _best_motif(self, values: np.ndarray) -> np.ndarray:
        """From rows x motifs to rows x TFs."""
        by_motif = np.ascontiguousarray(values.T)
        return np.stack([by_motif[own].max(axis=0) for own in self.motifs_of]).T
