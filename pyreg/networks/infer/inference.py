"""From checked samples to their networks, as arrays. A cluster's workers run this part."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.arrays import Indices, stored_pairs
from pyreg.core.cluster import cluster_map
from pyreg.core.digests import digest
from pyreg.core.errors import InputError
from pyreg.core.parallel import one_thread, progress
from pyreg.core.record import Record
from pyreg.io.reference.genome import Genome
from pyreg.io.samples.priors import Priors
from pyreg.io.store.checkpoints import Piece
from pyreg.model.pair_values import PairValues
from pyreg.motifs.binding import SiteEvidence, site_evidence
from pyreg.motifs.tf_motifs import TfMotifs
from pyreg.networks.infer import edges
from pyreg.networks.infer.activity import Flanks, family_standing, motif_activity
from pyreg.networks.infer.binding import HitModel
from pyreg.networks.infer.panel import correlations, expression_level
from pyreg.networks.infer.samples import OpenPeaks, Sample
from pyreg.networks.infer.weights import WeightModel, heaviest

# PECA2 lists those of a gene's heaviest elements that the TF binds, and keeps this share of pairs.
_PECA_ELEMENTS, _PECA_TOP = 10, 0.1
# The chance that a guest, which has only the motifs of unrelated TFs, binds them itself.
_GUEST_BINDS = 0.5


@dataclass(frozen=True)
class Job:
    """A sample with what is its own. `tested` is the evidence of peak-gene tests."""

    sample: Sample
    links: PairValues | None = None
    summits: Indices | None = None
    tested: PairValues | None = None


@dataclass(frozen=True)
class _Scan:
    """What the sequence says of the elements that some samples share."""

    evidence: SiteEvidence
    sites: sparse.csr_array
    flanks: Flanks


@dataclass(frozen=True)
class _Terms:
    """What a method makes of a sample. PECA2 has no probabilities."""

    weights: sparse.csr_array  # RE * I, genes x elements
    binding: NDArray[np.float32] | sparse.csr_array  # B, elements x TFs
    tf_factor: NDArray[np.float64]  # TFA
    listed: sparse.csr_array  # the elements that a gene's edges may list
    bound: NDArray[np.uint8]
    tfs: pd.DataFrame  # activity enrichment family direct standing per_million
    probability: NDArray[np.float32] | None = None  # genes x TFs


@dataclass(frozen=True)
class Inference:
    """All that samples share. `controls` holds positions of genes and of TFs.

    `hits` scans at a threshold. With `peca2` it is all that is known of binding. Otherwise a site
    must then also be a hit, and if `hits_score` the hits' strength is B.
    """

    genome: Genome
    tf_motifs: TfMotifs
    hits: HitModel | None
    peca2: bool
    hits_score: bool
    weights: WeightModel
    priors: Priors
    top: float | None
    controls: tuple[Indices, Indices] | None
    threads: int | None

    def each(self, jobs: list[Job], scheduler: Any) -> Iterator[Piece]:
        """The jobs' networks. On one machine, a single scan serves a run of equal peaks."""
        label = "Samples" if len(jobs) > 1 else None
        if scheduler is not None:
            yield from cluster_map(self, jobs, scheduler=scheduler, description=label)
            return
        with one_thread(), progress(label, len(jobs)) as bar:
            for _, own in groupby(jobs, lambda job: digest(job.sample.peaks.elements, job.summits)):
                for piece in self._on_same_peaks(list(own)):
                    bar.update()
                    yield piece

    def __call__(self, job: Job) -> Piece:
        return next(self._on_same_peaks([job]))

    def _on_same_peaks(self, jobs: list[Job]) -> Iterator[Piece]:
        elements, summits = jobs[0].sample.peaks.elements, jobs[0].summits
        enrichments: list[Any] = [None] * len(jobs)
        strength, scan, shared = None, None, {}
        if self.hits is not None:
            scratch = Record("network")
            foregrounds = np.stack([_foreground(job.sample.peaks) for job in jobs])
            strength, enrichments = self.hits.bind(elements, foregrounds, scratch, self.threads)
            shared["shuffled"] = np.array(scratch.checks["motif_background"]["shuffled"])
        if not self.peca2:
            evidence = site_evidence(self.genome, elements, summits, self.tf_motifs, self.threads)
            flanks = Flanks.of(self.genome, elements, summits, evidence, self.threads)
            scan = _Scan(evidence, edges.sites_of(evidence, self.threads), flanks)
        correlation = correlations(self.priors, self.weights.genes.names, self.tf_motifs.tfs)
        for job, enrichment in zip(jobs, enrichments, strict=True):
            yield self._sample(job, scan, strength, enrichment, correlation) | shared

    def _sample(
        self,
        job: Job,
        scan: _Scan | None,
        strength: NDArray[np.float32] | None,
        enrichment: np.ndarray,
        correlation: NDArray[np.float32] | None,
    ) -> Piece:
        sample, names = job.sample, (self.weights.genes.names, self.tf_motifs.tfs)
        level = expression_level(sample.expression, self.priors)
        gene_level, tf_level = (level.reindex(each, fill_value=0).to_numpy() for each in names)
        weights = self.weights.weights(sample.peaks, job.links)
        chance = self.weights.probabilities(
            sample.peaks, job.links, sample.expression, job.tested, weights
        )
        if scan is None:
            assert strength is not None
            terms = self._peca2(weights, strength, np.sqrt(tf_level * enrichment))
        else:
            terms = self._probable(sample, chance, scan, strength, tf_level)
        scores = edges.pair_scores(
            terms.weights, terms.binding, correlation, terms.tf_factor, gene_level, self.threads
        )
        if terms.probability is not None:
            scores *= terms.probability > 0
        kept, fdr = self._edges(sample, terms, scores, weights, gene_level)
        gene, tf = (each.astype(np.int32) for each in np.divmod(kept, scores.shape[1]))
        listed = stored_pairs(terms.listed)
        return {
            "tf": tf,
            "gene": gene,
            "score": scores[gene, tf],
            "FDR": fdr,
            "first": terms.listed.indptr,
            "listed": terms.listed.indices.astype(np.int32),
            "listed_weight": weights[listed],
            "listed_probability": chance[listed].astype(np.float32),
            "bound": terms.bound,
            # Eight bytes a pair, since a study keeps those of all its samples.
            "weights": weights.data.astype(np.float32),
            "weighed": weights.indices.astype(np.int32),
            "first_weighed": weights.indptr.astype(np.int32),
            "strength": scores.sum(axis=0, dtype=np.float64),
            **{name: terms.tfs[name].to_numpy() for name in ("activity", "enrichment", "direct")},
            "family": terms.tfs["family"].to_numpy(str),
            **_regulons(tf, gene, terms),
            "silent_genes": gene_level == 0,
            "silent_tfs": tf_level == 0,
            "scored_pairs": np.array(np.count_nonzero(scores)),
        }

    def _peca2(
        self, weights: sparse.csr_array, strength: NDArray[np.float32], tf_factor: np.ndarray
    ) -> _Terms:
        unknown = ["activity", "enrichment", "direct", "standing", "per_million"]
        tfs = pd.DataFrame(dict.fromkeys(unknown, np.nan) | {"family": self.tf_motifs.families})
        listed, bound = heaviest(weights, _PECA_ELEMENTS), np.packbits(strength > 0, axis=1)
        return _Terms(weights, strength, tf_factor, listed, bound, tfs)

    def _probable(
        self,
        sample: Sample,
        chance: sparse.csr_array,
        scan: _Scan,
        strength: NDArray[np.float32] | None,
        tf_level: np.ndarray,
    ) -> _Terms:
        peaks, families = sample.peaks, scan.evidence.tf_motifs.families
        fold, error = scan.flanks.enrichment(scan.evidence, peaks.elements, _foreground(peaks))
        in_use, enrichment = motif_activity(fold, error, families)
        per_million = sample.expression.reindex(self.tf_motifs.tfs, fill_value=0).to_numpy()
        is_guest = self.tf_motifs.tfs.isin(self.tf_motifs.guests)
        direct = np.where(is_guest, _GUEST_BINDS, 1)
        standing = family_standing(per_million, families, is_guest) * direct
        enrichment[is_guest] = 0  # the motif's owners explain it
        activity = in_use * standing

        listed = chance.multiply(chance >= edges.LEAST_ELEMENT).tocsr()
        listed.eliminate_zeros()
        binding = edges.site_binding(
            scan.evidence, scan.sites, peaks.quantiles(), peaks.openness > 0, self.threads
        )
        if strength is not None:
            hit = strength[stored_pairs(binding)]
            binding.data *= hit > 0
        probability = edges.any_element(listed, binding, self.threads)
        probability *= activity
        if strength is not None and self.hits_score:
            binding.data = hit
        bound = edges.packed(binding)
        tfs = pd.DataFrame({"activity": activity, "enrichment": enrichment / np.log(2)})
        tfs = tfs.assign(family=families, direct=direct, standing=standing, per_million=per_million)
        return _Terms(listed, binding, tf_level * activity**2, listed, bound, tfs, probability)

    def _edges(
        self,
        sample: Sample,
        terms: _Terms,
        scores: NDArray[np.float32],
        weights: sparse.csr_array,
        gene_level: np.ndarray,
    ) -> tuple[Indices, NDArray[np.float32]]:
        if not scores.any():
            raise InputError(
                f"the sample {sample.name!r} has no expressed TF with a motif in an open element "
                "near an expressed gene"
            )
        reached = np.diff(weights.indptr) > 0
        controls = None
        if self.controls is not None:
            # Only a pair that could have scored says how high a false score can be.
            gene, tf = self.controls
            could_score = reached[gene] & (gene_level[gene] > 0) & (terms.tf_factor[tf] > 0)
            controls = scores[gene, tf][could_score]
            if not len(controls):
                cause = "no control pair has an expressed TF and an expressed gene with elements"
                raise InputError(f"in the sample {sample.name!r}, {cause}")
        top = self.top or (_PECA_TOP if self.peca2 else None)
        return edges.chosen_edges(scores, terms.probability, top, controls)


def _regulons(tf: np.ndarray, gene: np.ndarray, terms: _Terms) -> Piece:
    """Their places among the edges, and their probabilities."""
    chance = np.zeros(len(tf), "f4") if terms.probability is None else terms.probability[gene, tf]
    own = terms.tfs[["standing", "per_million"]].iloc[tf].reset_index(drop=True)
    kept = edges.regulon_edges(own.assign(TF=tf, TG=gene, probability=chance)).index.to_numpy()
    return {"regulons": kept, "regulon_probability": chance[kept]}


def _foreground(peaks: OpenPeaks) -> NDArray[np.bool_]:
    """The elements whose motifs are tested for enrichment."""
    if peaks.called is not None and peaks.called.any():
        return peaks.called
    return np.ones(len(peaks.elements), dtype=bool)
