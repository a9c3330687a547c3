"""The probability that a TF binds an element, from its sequence and its openness."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pyreg.core.arrays import Indices
from pyreg.core.parallel import batches, ordered_map
from pyreg.io.reference.genome import Genome
from pyreg.model.intervals import Intervals
from pyreg.motifs.likelihood import SiteModel, Windows, gc_shares
from pyreg.motifs.tf_motifs import TfMotifs as TfMotifs

# Made by `python bench/binding_accuracy.py fit`.
_INTERCEPT, _OPENNESS, _SITE, _COMPOSITION = -3.61, 0.48, 0.76, 0.37
# Keeps the most open of very many peaks within what the fit has seen.
_LEAST_QUANTILE = 0.001

ELEMENTS_PER_BATCH = 512
# A TF's motif is chosen on at most so many peaks, by the best of these shares of peaks with a site.
_CHOOSING_PEAKS = 8192
_SHARES_WITH_SITE = (0.003, 0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True, eq=False)
class SiteEvidence:
    """What the sequences say, whatever the sample. `evidence[rows]` is that of some elements.

    Attributes:
        tf_motifs: The TFs, each with the one motif that was used.
        model: Those motifs, one per TF.
        log_factors: Elements by TFs, from `SiteModel.log_factors`; above 0 speaks for a site.
        gc: Each element's GC share.
    """

    tf_motifs: TfMotifs
    model: SiteModel
    log_factors: NDArray[np.floating]
    gc: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.gc)

    def __getitem__(self, rows: slice | np.ndarray) -> "SiteEvidence":
        return replace(self, log_factors=self.log_factors[rows], gc=self.gc[rows])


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
    gc = np.empty(len(peaks), np.float32)

    def scan(rows: slice) -> None:
        factors[rows], gc[rows] = _weigh(genome, windows[rows], model)

    parts = batches(len(peaks), ELEMENTS_PER_BATCH)
    list(ordered_map(scan, parts, threads=threads, description="Scanning elements"))
    return SiteEvidence(chosen, model, factors, gc)


def choose_motifs(
    genome: Genome, windows: Windows, tf_motifs: TfMotifs, threads: int | None = None
) -> tuple[TfMotifs, SiteModel]:
    """Leave each TF one motif: of its own, the one that best explains the peaks' sequences."""
    matrices = tf_motifs.motifs.probabilities
    fit = np.zeros(len(matrices))
    if rivals := sorted({i for own in tf_motifs.own if len(own) > 1 for i in own}):
        model = SiteModel([matrices[i] for i in rivals])
        spread = windows[windows.spans.genomic_order()[:: len(windows) // _CHOOSING_PEAKS + 1]]

        def log_likelihoods(rows: slice) -> NDArray[np.float64]:
            factors = np.exp(_weigh(genome, spread[rows], model)[0], dtype=np.float64)
            return np.array([np.log1p(s * (factors - 1)).sum(axis=0) for s in _SHARES_WITH_SITE])

        parts = ordered_map(
            log_likelihoods, batches(len(spread), ELEMENTS_PER_BATCH), threads=threads
        )
        fit[rivals] = sum(parts, np.zeros((1, len(rivals)))).max(axis=0)
    chosen = replace(tf_motifs, own=[own[[fit[own].argmax()]] for own in tf_motifs.own])
    return chosen, SiteModel([matrices[i] for i in chosen.first])


def openness_quantiles(signal: ArrayLike) -> NDArray[np.float64]:
    """Each of a sample's peaks' place among them, between 0 and 1, whatever the signal's units."""
    ranks = pd.Series(np.asarray(signal)).rank().to_numpy()
    return (ranks - 0.5) / len(ranks)


def binding_probability(evidence: SiteEvidence, openness: ArrayLike) -> NDArray[np.float32]:
    """Elements by TFs. `openness` is from `openness_quantiles`; for a block, take rows of both."""
    return _probability(evidence, openness, evidence.log_factors.astype(np.float32))


def openness_probability(evidence: SiteEvidence, openness: ArrayLike) -> NDArray[np.float32]:
    """What openness and GC alone give: `binding_probability` at a Bayes factor of 1."""
    return _probability(evidence, openness, np.zeros((1, 1), np.float32))


def terms(
    evidence: SiteEvidence, openness: ArrayLike, log_factors: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]:
    """What the log odds are linear in: openness, the site, and the composition."""
    quantile = np.clip(np.asarray(openness, np.float32), _LEAST_QUANTILE, 1 - _LEAST_QUANTILE)
    site = np.log1p(np.exp(log_factors.clip(-30, 60)))
    return np.log(quantile / (1 - quantile))[:, None], site, evidence.model.expected(evidence.gc)


def _probability(
    evidence: SiteEvidence, openness: ArrayLike, log_factors: NDArray[np.float32]
) -> NDArray[np.float32]:
    opened, site, composition = terms(evidence, openness, log_factors)
    log_odds = _INTERCEPT + _OPENNESS * opened + _SITE * site + _COMPOSITION * composition
    return 1 / (1 + np.exp(-log_odds))


def _weigh(
    genome: Genome, windows: Windows, model: SiteModel
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    sequences = genome.sequences(windows.spans)
    gc = gc_shares(sequences)
    return model.log_factors(sequences, windows, gc), gc
