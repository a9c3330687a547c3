"""Which TFs are at work in a sample: by their sites' enrichment in its peaks, and their RNA."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, log_ndtr

from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, ordered_map
from pyreg.io.reference.genome import Genome
from pyreg.model.intervals import Intervals
from pyreg.motifs.binding import ELEMENTS_PER_BATCH, SiteEvidence
from pyreg.motifs.likelihood import Windows, gc_shares, has_site

_MOST_PEAKS = 8192
_MOST_UNKNOWN = 0.1
_GC_CLASSES = 6
# Log folds: the spread of those of enriched motifs, and how far peaks and flanks differ anyway.
_EFFECT, _MISMATCH = 0.5, 0.06
# Enrichment misses TFs with few targets or a poor motif. So many are taken to be at work for each
# that it finds, and no more than this share of the rest.
_UNSEEN, _MOST_UNSEEN = 2.0, 0.5
# log2(1 + per million) from which a TF without a more abundant relative is fully expressed.
_EXPRESSED = 3.0


@dataclass(frozen=True)
class Flanks:
    """The sequence on both sides of the peaks, weighed as if it were the peaks."""

    sites: NDArray[np.float32]  # flanks x TFs
    gc: NDArray[np.float32]

    @classmethod
    def of(
        cls,
        genome: Genome,
        peaks: Intervals,
        summits: Indices | None,
        evidence: SiteEvidence,
        threads: int | None,
    ) -> "Flanks":
        own = Windows.around(genome, peaks, summits)[np.tile(_spread(peaks), 2)]
        windows, usable = own.flanks(genome, np.repeat([-1, 1], len(own) // 2), peaks)
        windows = windows[np.flatnonzero(usable)]
        sites = np.empty((len(windows), len(evidence.tf_motifs)), np.float32)
        gc, known = np.empty(len(windows), np.float32), np.empty(len(windows), bool)

        def scan(rows: slice) -> None:
            sequences = genome.sequences(windows.spans[rows])
            gc[rows] = gc_shares(sequences)
            known[rows] = [bases.count("N") <= _MOST_UNKNOWN * len(bases) for bases in sequences]
            sites[rows] = has_site(evidence.model.log_factors(sequences, windows[rows], gc[rows]))

        list(ordered_map(scan, batches(len(windows), ELEMENTS_PER_BATCH), threads=threads))
        return cls(sites[known], gc[known])

    def enrichment(
        self, evidence: SiteEvidence, peaks: Intervals, is_open: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """By TF, the log fold of sites in the open peaks over flanks of like GC, and its error."""
        rows = np.flatnonzero(is_open)
        own = evidence[rows[_spread(peaks[rows])]]
        bounds = np.quantile(own.gc, np.arange(1, _GC_CLASSES) / _GC_CLASSES)
        inside, outside = (np.searchsorted(bounds, gc) for gc in (own.gc, self.gc))
        wanted, offered = (np.bincount(each, minlength=_GC_CLASSES) for each in (inside, outside))
        if not (wanted * offered).any():
            return np.zeros(self.sites.shape[1]), np.full(self.sites.shape[1], np.inf)
        peak, peak_variance = _log_mean(has_site(own.log_factors), 1.0 * (offered > 0)[inside])
        flank, flank_variance = _log_mean(self.sites, wanted[outside] / offered[outside])
        return peak - flank, np.sqrt(peak_variance + flank_variance + _MISMATCH**2)


def motif_activity(
    fold: NDArray[np.float64], error: NDArray[np.float64], families: NDArray[np.object_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """By TF, the chance that its sites are in use, and the shrunken log fold of its sites.

    The share of enriched motifs is learned from the sample, so where sequence has nothing to do
    with the peaks, no motif is active.
    """
    kept = _EFFECT**2 / (_EFFECT**2 + error**2)
    z = fold / error * np.sqrt(kept)
    # The Bayes factor of a half-normal log fold against none.
    log_factor = np.log(2 * np.sqrt(1 - kept)) + z**2 / 2 + log_ndtr(z)
    # Each family is one observation; the posterior of the share is summed on a grid.
    shares = (np.arange(1000)[:, None] + 0.5) / 1000
    each = np.logaddexp(np.log1p(-shares), np.log(shares) + log_factor)
    _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
    likelihood = (each / sizes[family]).sum(axis=1)
    share = np.average(shares[:, 0], weights=np.exp(likelihood - likelihood.max()))
    enriched = expit(np.log(share / (1 - share)) + log_factor)
    unseen = min(_UNSEEN * share, _MOST_UNSEEN)
    return enriched + (1 - enriched) * unseen, enriched * kept * fold.clip(0)


def family_standing(
    per_million: np.ndarray, families: NDArray[np.object_], is_guest: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Each TF's log expression over the highest in its family, which no guest sets."""
    level = pd.Series(np.log2(1 + per_million))
    highest = level.mask(is_guest, 0).groupby(families).transform("max").clip(_EXPRESSED)
    return (level / highest).clip(upper=1).to_numpy()


def _spread(peaks: Intervals) -> Indices:
    """At most `_MOST_PEAKS` rows, evenly along the genome."""
    return peaks.genomic_order()[:: len(peaks) // _MOST_PEAKS + 1]


def _log_mean(sites: NDArray[np.float32], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By column, the log of the weighted mean and its variance. Half a site keeps both finite."""
    weights = weights / weights.sum()
    unit = (weights**2).sum()
    mean = np.einsum("r,rt->t", weights, sites) + unit / 2
    apart = sites - mean.astype(np.float32)
    variance = np.einsum("r,rt,rt->t", weights**2, apart, apart) + unit**2 / 2
    return np.log(mean), variance / mean**2
