"""How much likelier a peak's sequence is with a site of a motif in it than without."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pyreg._native.likelihood import MAX_COLUMNS, Sites
from pyreg.core.arrays import Indices, Places
from pyreg.io.reference.genome import Genome
from pyreg.model.dna import gc_count
from pyreg.model.intervals import Intervals

_PSEUDOCOUNT = 0.01
# A site's weight falls by e for every so many bases from a summit, and ends at the reach.
_DECAY, _REACH = 45, 200
# Without a summit it falls from the middle, over this share of the peak's width.
_DECAY_SHARE = 0.3
# GC shares at which the expected ratios are tabulated. No peak is taken to be more extreme.
_GC_LEVELS = np.linspace(0.1, 0.9, 161)
_LEAST_RATIO = 1e-30
# Between a window and its flank.
_GAP = 500
# The log odds of a site in a peak, before its sequence is seen.
_SITE_ODDS = -3.0


def likelihood_ratios(probabilities: np.ndarray) -> NDArray[np.float32]:
    """Columns by bases, against equal bases. A long motif keeps its most informative stretch."""
    smooth = probabilities + _PSEUDOCOUNT
    ratios = 4 * smooth / smooth.sum(axis=1, keepdims=True)
    if len(ratios) > MAX_COLUMNS:
        information = (ratios * np.log(ratios)).sum(axis=1)
        first = np.convolve(information, np.ones(MAX_COLUMNS), "valid").argmax()
        ratios = ratios[first : first + MAX_COLUMNS]
    return ratios.astype(np.float32)


@dataclass(frozen=True)
class Windows:
    """The stretches searched for sites, one per peak. `focus` is the base of highest weight."""

    spans: Intervals
    focus: Indices
    decay: NDArray[np.float64]

    @classmethod
    def around(cls, genome: Genome, peaks: Intervals, summits: Indices | None) -> "Windows":
        """`summits` are positions on the contigs, and -1 where a peak has none."""
        summits = np.full(len(peaks), -1) if summits is None else summits
        known = summits >= 0
        focus = np.where(known, summits, peaks.centres)
        start = np.minimum(focus - _REACH, np.where(known, focus, peaks.start)).clip(0)
        end = np.maximum(focus + _REACH, np.where(known, focus, peaks.end))
        # A peak that runs past its contig stays so, and is refused when it is read.
        end = np.fmin(end, np.maximum(genome.lengths(peaks.chrom), peaks.end)).astype(np.int64)
        decay = np.where(known, _DECAY, np.maximum(_DECAY, _DECAY_SHARE * peaks.lengths))
        return cls(Intervals(peaks.contigs, peaks.contig, start, end), focus, decay)

    def __len__(self) -> int:
        return len(self.focus)

    def __getitem__(self, rows: slice | Indices) -> "Windows":
        return Windows(self.spans[rows], self.focus[rows], self.decay[rows])

    def flanks(
        self, genome: Genome, side: np.ndarray, peaks: Intervals
    ) -> tuple["Windows", NDArray[np.bool_]]:
        """Like windows before (`side` -1) or after (1), and which are on the contig and no peak."""
        shift = (self.spans.lengths + _GAP) * side
        spans = self.spans.widened(-shift, shift)
        usable = (spans.start >= 0) & (spans.end <= genome.lengths(spans.chrom))
        usable[usable] = ~spans[usable].overlaps(peaks)
        return Windows(spans, self.focus + shift, self.decay), usable

    def weights(self) -> NDArray[np.float32]:
        """For the windows' bases end to end, the chance of a site on each strand of each."""
        lengths = self.spans.lengths
        first = np.cumsum(lengths) - lengths
        away = np.arange(lengths.sum()) - np.repeat(first + self.focus - self.spans.start, lengths)
        weights = np.exp(np.abs(away) * np.repeat(-1 / self.decay, lengths))
        weights /= np.repeat(2 * np.add.reduceat(weights, first), lengths)
        return weights.astype(np.float32)


def has_site(log_factors: np.ndarray) -> NDArray[np.float32]:
    """The chance of a site, from its log Bayes factor."""
    return expit(log_factors.astype(np.float32) + np.float32(_SITE_ODDS))


def gc_shares(sequences: Sequence[str]) -> NDArray[np.float32]:
    """A sequence of N alone has a half."""
    shares = [(gc_count(bases) + 0.5) / (len(bases) - bases.count("N") + 1) for bases in sequences]
    return np.array(shares, np.float32)


def makeup(sequences: Sequence[str]) -> NDArray[np.float32]:
    """Each sequence's GC share, and its CpGs over the number that this share would give."""
    gc = gc_shares(sequences)
    known, cpg = np.array([(len(each) - each.count("N"), each.count("CG")) for each in sequences]).T
    return np.stack([gc, (cpg + 2) / (known * gc**2 / 4 + 2)], axis=1).astype(np.float32)


class SiteModel:
    """Motifs made ready to weigh sequences with. Threads may share one."""

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        ratios = [likelihood_ratios(matrix) for matrix in matrices]
        self.lengths = np.array([len(each) for each in ratios])
        self._sites = Sites([each.tolist() for each in ratios])
        bases = np.stack([1 - _GC_LEVELS, _GC_LEVELS, _GC_LEVELS, 1 - _GC_LEVELS]) / 2
        expected = [np.log((each[:, :, None] * bases).sum(axis=1)).sum(axis=0) for each in ratios]
        self._expected = np.array(expected, np.float32).reshape(-1, len(_GC_LEVELS)).T.copy()

    def expected(self, gc: np.ndarray, pairs: Places | None = None) -> NDArray[np.float32]:
        """Rows by motifs: the log of a site's mean ratio in random sequence of each GC share."""
        level = np.rint(np.interp(gc, _GC_LEVELS, np.arange(len(_GC_LEVELS)))).astype(np.int64)
        return self._expected[level if pairs is None else (level[pairs[0]], pairs[1])]

    def log_factors(
        self, sequences: Sequence[str], windows: Windows, gc: np.ndarray
    ) -> NDArray[np.float32]:
        """Sequences by motifs: the log Bayes factor of a site, against that random sequence."""
        return self.weighted_log_factors(sequences, windows.weights(), gc)

    def weighted_log_factors(
        self, sequences: Sequence[str], weights: NDArray[np.float32], gc: np.ndarray
    ) -> NDArray[np.float32]:
        """`log_factors` with a weight for each base, for alleles that change a window's length."""
        return self._against_chance(self._sites.sums(sequences, weights), gc)

    def with_best_sites(
        self, sequences: Sequence[str], windows: Windows, gc: np.ndarray
    ) -> tuple[NDArray[np.float32], Indices, NDArray[np.bool_], NDArray[np.float32]]:
        """`log_factors`, then of the sites that add most: start (or -1), minus strand, score."""
        weights, lengths = windows.weights(), windows.spans.lengths
        sums, best, place = self._sites.sums_and_best(sequences, weights)
        base, minus = place >> 1, (place & 1).astype(bool)
        before = np.where(minus, (self.lengths - 1) // 2, self.lengths // 2)
        start = np.where(place < 0, -1, windows.spans.start[:, None] + base - before)
        ratio = best / weights[(np.cumsum(lengths) - lengths)[:, None] + base.clip(0)]
        score = np.log(ratio, out=np.full_like(ratio, np.nan), where=place >= 0)
        return self._against_chance(sums, gc), start, minus, score

    def _against_chance(self, sums: NDArray[np.float32], gc: np.ndarray) -> NDArray[np.float32]:
        return np.log(np.maximum(sums, _LEAST_RATIO)) - self.expected(gc)
