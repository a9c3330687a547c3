"""The probability that a TF binds an element, from its sequence and its openness."""

from dataclasses import dataclass, replace
from operator import mul

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyreg.core.arrays import Indices, Places
from pyreg.core.parallel import batches, ordered_map
from pyreg.io.reference.genome import Genome
from pyreg.model.intervals import Intervals
from pyreg.motifs.likelihood import SiteModel, Windows, has_site, makeup
from pyreg.motifs.tf_motifs import TfMotifs as TfMotifs

# Of `element_terms` and `pair_terms`; made by `python bench/binding_accuracy.py fit`.
_INTERCEPT = -5.03
_OF_ELEMENT = (0.15, 2.69, -3.4, 1.2)
_OF_PAIR = (0.31, 1.1, 0.33)
# Keeps the most open of very many peaks within what the fit has seen.
_LEAST_QUANTILE = 0.001

ELEMENTS_PER_BATCH = 512
# A TF's motif is chosen on at most so many peaks, each with one flank.
_CHOOSING_PEAKS = 4096
# Where fewer than this share have one, as in a tiling, they are held against a Bayes factor of 1.
_LEAST_FLANKED = 0.2


@dataclass(frozen=True, eq=False)
class SiteEvidence:
    """What the sequences say, whatever the sample. `evidence[rows]` is that of some elements.

    Attributes:
        tf_motifs: The TFs, each with the one motif that was used.
        model: Those motifs, one per TF.
        log_factors: Elements by TFs, from `SiteModel.log_factors`; above 0 speaks for a site.
        makeup: Each element's GC share and CpG ratio.
        usual_makeup: Their means over all the peaks, which differ between species.
    """

    tf_motifs: TfMotifs
    model: SiteModel
    log_factors: NDArray[np.floating]
    makeup: NDArray[np.float32]
    usual_makeup: NDArray[np.float64]

    @property
    def gc(self) -> NDArray[np.float32]:
        return self.makeup[:, 0]

    def __len__(self) -> int:
        return len(self.makeup)

    def __getitem__(self, rows: slice | np.ndarray) -> "SiteEvidence":
        return replace(self, log_factors=self.log_factors[rows], makeup=self.makeup[rows])


def site_evidence(
    genome: Genome,
    peaks: Intervals,
    summits: Indices | None,
    tf_motifs: TfMotifs,
    threads: int | None = None,
) -> SiteEvidence:
    """Scan the peaks once. `summits` are positions, or -1. Nothing is sampled at random."""
    windows = Windows.around(genome, peaks, summits)
    chosen, model = choose_motifs(genome, windows, tf_motifs, threads)
    factors = np.empty((len(peaks), len(chosen)), np.float16)
    made_of = np.empty((len(peaks), 2), np.float32)

    def scan(rows: slice) -> None:
        factors[rows], made_of[rows] = _weigh(genome, windows[rows], model)

    parts = batches(len(peaks), ELEMENTS_PER_BATCH)
    list(ordered_map(scan, parts, threads=threads, description="Scanning elements"))
    return SiteEvidence(chosen, model, factors, made_of, made_of.mean(axis=0, dtype=np.float64))


def choose_motifs(
    genome: Genome, windows: Windows, tf_motifs: TfMotifs, threads: int | None = None
) -> tuple[TfMotifs, SiteModel]:
    """Leave each TF one motif: of its own, the one that most surely parts peaks from their flanks.

    Against random sequence, the winner would be one that resembles the genome's repeats.
    """
    matrices = tf_motifs.motifs.probabilities
    fit = np.zeros(len(matrices))
    if rivals := sorted({i for own in tf_motifs.own if len(own) > 1 for i in own}):
        model = SiteModel([matrices[i] for i in rivals])
        spread = windows[windows.spans.genomic_order()[:: len(windows) // _CHOOSING_PEAKS + 1]]
        flanks, usable = spread.flanks(genome, np.resize([-1, 1], len(spread)), windows.spans)
        if has_flanks := usable.mean() >= _LEAST_FLANKED:
            spread, flanks = (each[np.flatnonzero(usable)] for each in (spread, flanks))

        def sums(rows: slice) -> NDArray[np.float64]:
            flank = _weigh(genome, flanks[rows], model)[0] if has_flanks else np.zeros(1)
            apart = has_site(_weigh(genome, spread[rows], model)[0]) - has_site(flank)
            return np.stack([apart, apart**2]).sum(axis=1, dtype=np.float64)

        parts = ordered_map(sums, batches(len(spread), ELEMENTS_PER_BATCH), threads=threads)
        excess, squares = sum(parts, np.zeros((2, len(rivals))))
        fit[rivals] = excess / np.sqrt(
            squares + 1
        )  # a z; the 1 keeps a trace of sites from winning
    chosen = replace(tf_motifs, own=[own[[fit[own].argmax()]] for own in tf_motifs.own])
    return chosen, SiteModel([matrices[i] for i in chosen.first])


def openness_quantiles(signal: ArrayLike) -> NDArray[np.float64]:
    """Each of a sample's peaks' place among them, between 0 and 1, whatever the signal's units."""
    ranks = pd.Series(np.asarray(signal)).rank().to_numpy()
    return (ranks - 0.5) / len(ranks)


def binding_probability(
    evidence: SiteEvidence, openness: ArrayLike, pairs: Places | None = None
) -> NDArray[np.float32]:
    """Elements by TFs, or only at `pairs` of them.

    `openness` is from `openness_quantiles`; for a block, take rows of it and of the evidence.
    """
    factors = evidence.log_factors if pairs is None else evidence.log_factors[pairs]
    return _probability(evidence, openness, factors.astype(np.float32), pairs)


def openness_probability(
    evidence: SiteEvidence, openness: ArrayLike, pairs: Places | None = None
) -> NDArray[np.float32]:
    """What openness and makeup alone give: `binding_probability` at a Bayes factor of 1."""
    return _probability(evidence, openness, np.zeros(1, np.float32), pairs)


def element_terms(evidence: SiteEvidence, openness: ArrayLike) -> list[np.ndarray]:
    """The terms of the log odds that all TFs share: openness twice, GC and CpG."""
    quantile = np.clip(np.asarray(openness, float), _LEAST_QUANTILE, 1 - _LEAST_QUANTILE)
    departures = evidence.makeup - evidence.usual_makeup
    return [np.log(quantile / (1 - quantile)), quantile, *departures.T]


def pair_terms(
    evidence: SiteEvidence, log_factors: NDArray[np.float32], pairs: Places | None = None
) -> list[np.ndarray]:
    """The TF's own terms: its site twice, and how well the element's GC suits its motif."""
    site = np.log1p(np.exp(log_factors.clip(-30, 60)))
    return [site, np.log1p(site), evidence.model.expected(evidence.gc, pairs)]


def _probability(
    evidence: SiteEvidence,
    openness: ArrayLike,
    log_factors: NDArray[np.float32],
    pairs: Places | None,
) -> NDArray[np.float32]:
    terms = map(mul, _OF_ELEMENT, element_terms(evidence, openness))
    shared = np.asarray(sum(terms, _INTERCEPT), np.float32)
    own = sum(map(mul, _OF_PAIR, pair_terms(evidence, log_factors, pairs)))
    return 1 / (1 + np.exp(-(own + (shared[:, None] if pairs is None else shared[pairs[0]]))))


def _weigh(
    genome: Genome, windows: Windows, model: SiteModel
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    sequences = genome.sequences(windows.spans)
    made_of = makeup(sequences)
    return model.log_factors(sequences, windows, made_of[:, 0]), made_of
