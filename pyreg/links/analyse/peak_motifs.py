"""Motifs enriched in sets of peaks, against all peaks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from pyreg.core.stats import benjamini_hochberg
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.model.intervals import Intervals
from pyreg.motifs.batches import score_batches
from pyreg.motifs.enrichment import composition, expected_hits, strata
from pyreg.motifs.scan import region_sequences
from pyreg.motifs.scoring import Scoring

_GC_CLASSES, _LENGTH_CLASSES = 10, 4
_PEAKS_PER_CLASS = 50
_COLUMNS = ["group", "motif", "peaks", "with_motif", "expected", "fold", "p", "q"]


def motif_table(
    sets: Mapping[str, np.ndarray],
    peaks: Intervals,
    covered: np.ndarray,
    genome: Genome,
    motifs: Motifs,
    scoring: Scoring,
    threads: int | None,
) -> pd.DataFrame:
    """Test each set (rows of `peaks`) against the `covered` peaks of like GC content and length.

    Functional peaks are rich in promoters, so without the matching every GC-rich motif would
    be enriched in every group.
    """
    from scipy.stats import binom  # scipy.stats is slow to import

    chosen = np.zeros((len(sets), len(peaks)), dtype=bool)
    for row, members in enumerate(sets.values()):
        chosen[row, members] = True
    peaks, chosen = peaks[covered], chosen[:, covered]
    if not chosen.any():
        return pd.DataFrame(columns=_COLUMNS)

    makeup = composition(region_sequences(genome, peaks))
    gc_classes = int(np.clip(len(peaks) // _PEAKS_PER_CLASS, 1, _GC_CLASSES))
    length_classes = int(np.clip(len(peaks) // (_PEAKS_PER_CLASS * gc_classes), 1, _LENGTH_CLASSES))
    stratum = pd.factorize(strata(makeup, makeup, (gc_classes, length_classes), "left"))[0]
    in_stratum = sparse.csc_array((np.ones(len(peaks)), (stratum, np.arange(len(peaks)))))
    tallies = sparse.vstack([sparse.csc_array(chosen.astype(float)), in_stratum], format="csc")
    hits = np.zeros((tallies.shape[0], len(motifs)))
    sequences = region_sequences(genome, peaks)
    for rows, sums in score_batches(sequences, scoring, threads):
        hits += tallies[:, rows] @ (sums != 0)

    tables, sizes, all_hits = [], np.bincount(stratum), hits[len(sets) :]
    for name, size, found, members in zip(sets, chosen.sum(axis=1), hits, chosen, strict=False):
        if size == 0:
            continue
        expected = expected_hits(np.bincount(stratum, members), sizes, all_hits)
        p = binom.sf(found - 1, size, np.minimum(expected / size, 1))
        fold = found / np.where(expected, expected, np.nan)
        q = benjamini_hochberg(p)
        columns = [name, motifs.names, size, found.astype(int), expected, fold, p, q]
        table = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
        tables.append(table.sort_values(["p", "fold"], ascending=[True, False]))
    return pd.concat(tables, ignore_index=True)
