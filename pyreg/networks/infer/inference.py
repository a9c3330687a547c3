"""From checked samples to their networks. This is the part that a cluster's workers run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.arrays import Indices
from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.reference.genome import Genome
from pyreg.io.samples.priors import Priors
from pyreg.model.intervals import Intervals
from pyreg.model.network import Network
from pyreg.model.pair_values import PairValues
from pyreg.motifs.binding import SiteEvidence, site_evidence
from pyreg.motifs.tf_motifs import TfMotifs
from pyreg.networks.infer import edges
from pyreg.networks.infer.activity import Flanks, family_standing, motif_activity
from pyreg.networks.infer.binding import HitModel
from pyreg.networks.infer.panel import correlations, expression_level
from pyreg.networks.infer.samples import OpenPeaks, Sample
from pyreg.networks.infer.weights import WeightModel, heaviest, stored_pairs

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
class SampleNetwork:
    network: Network
    regulators: pd.DataFrame  # TF strength activity enrichment family direct
    regulons: pd.DataFrame  # TF TG probability family
    elements: pd.DataFrame
    checks: dict[str, int]
    left_out: dict[tuple[str, str], pd.Index]  # names, by what they are and the reason
    unused: dict[str, Intervals]  # peaks, by the reason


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

    def __call__(self, batch: list[Job]) -> list[SampleNetwork]:
        """The networks of samples that have the same elements."""
        return list(self._networks(batch))

    def _networks(self, batch: list[Job]) -> Iterator[SampleNetwork]:
        elements, summits = batch[0].sample.peaks.elements, batch[0].summits
        enrichments: list[np.ndarray] = []
        strength, checks = None, {}
        if self.hits is not None:
            scratch = Record("network")
            foregrounds = np.stack([_foreground(job.sample.peaks) for job in batch])
            strength, enrichments = self.hits.bind(elements, foregrounds, scratch, self.threads)
            checks["shuffled_background_sequences"] = scratch.checks["motif_background"]["shuffled"]
        if not self.peca2:
            evidence = site_evidence(self.genome, elements, summits, self.tf_motifs, self.threads)
            flanks = Flanks.of(self.genome, elements, summits, evidence, self.threads)
        genes, tfs = self.weights.genes.names, self.tf_motifs.tfs
        correlation = correlations(self.priors, genes, tfs)
        for number, job in enumerate(batch):
            sample = job.sample
            level = expression_level(sample.expression, self.priors)
            gene_level, tf_level = (level.reindex(n, fill_value=0).to_numpy() for n in (genes, tfs))
            weights = self.weights.weights(sample.peaks, job.links)
            chance = self.weights.probabilities(
                sample.peaks, job.links, sample.expression, job.tested, weights
            )
            if strength is not None and self.peca2:
                terms = self._peca2(weights, strength, np.sqrt(tf_level * enrichments[number]))
            else:
                terms = self._probable(sample, chance, evidence, flanks, strength, tf_level)
            scores = edges.pair_scores(
                terms.weights, terms.binding, correlation, terms.tf_factor, gene_level, self.threads
            )
            if terms.probability is not None:
                scores *= terms.probability > 0
            result = self._network(sample, terms, scores, weights, chance, gene_level, tf_level)
            result.checks.update(checks)
            yield result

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
        evidence: SiteEvidence,
        flanks: Flanks,
        strength: NDArray[np.float32] | None,
        tf_level: np.ndarray,
    ) -> _Terms:
        peaks, families = sample.peaks, evidence.tf_motifs.families
        fold, error = flanks.enrichment(evidence, peaks.elements, _foreground(peaks))
        in_use, enrichment = motif_activity(fold, error, families)
        per_million = sample.expression.reindex(self.tf_motifs.tfs, fill_value=0).to_numpy()
        is_guest = self.tf_motifs.tfs.isin(self.tf_motifs.guests)
        direct = np.where(is_guest, _GUEST_BINDS, 1)
        standing = family_standing(per_million, families, is_guest) * direct
        enrichment[is_guest] = 0  # the motif's owners explain it
        activity = in_use * standing

        listed = chance.multiply(chance >= edges.LEAST_ELEMENT).tocsr()
        listed.eliminate_zeros()
        binding = edges.site_binding(evidence, peaks.quantiles(), peaks.openness > 0, self.threads)
        if strength is not None:
            hit = strength[stored_pairs(binding)]
            binding.data *= hit > 0
        probability = edges.any_element(listed, binding, self.threads)
        probability *= activity
        if strength is not None and self.hits_score:
            binding.data = hit
        bound = np.packbits(binding.astype(bool).toarray(), axis=1)
        tfs = pd.DataFrame({"activity": activity, "enrichment": enrichment / np.log(2)})
        tfs = tfs.assign(family=families, direct=direct, standing=standing, per_million=per_million)
        return _Terms(listed, binding, tf_level * activity**2, listed, bound, tfs, probability)

    def _network(
        self,
        sample: Sample,
        terms: _Terms,
        scores: NDArray[np.float32],
        weights: sparse.csr_array,
        chance: sparse.csr_array,
        gene_level: np.ndarray,
        tf_level: np.ndarray,
    ) -> SampleNetwork:
        genes, tfs = self.weights.genes.names, self.tf_motifs.tfs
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
        kept, fdr = edges.chosen_edges(scores, terms.probability, top, controls)
        gene, tf = np.divmod(kept, len(tfs))
        network = Network(
            tfs,
            genes,
            sample.peaks.elements,
            tf.astype(np.int32),
            gene.astype(np.int32),
            scores[gene, tf],
            terms.listed.indptr,
            terms.listed.indices.astype(np.int32),
            {"FDR": pa.array(fdr)},
            _compact(weights),
            terms.bound,
        )
        regulators = terms.tfs.assign(TF=tfs, strength=scores.sum(axis=0, dtype=np.float64))
        used = np.bincount(weights.indices, minlength=weights.shape[1]) > 0
        closed = sample.peaks.openness == 0
        return SampleNetwork(
            network,
            regulators[["TF", "strength", "activity", "enrichment", "family", "direct"]],
            _regulons(network, terms),
            self._elements(sample.peaks, terms.listed, weights, chance),
            checks={
                "elements": int(used.sum()),
                "closed_elements": int(closed.sum()),
                "distant_elements": int((~used & ~closed).sum()),
                "scored_pairs": int(np.count_nonzero(scores)),
                "edges": len(kept),
            },
            left_out={
                ("genes", "no open element"): genes[~reached],
                ("genes", "not expressed or not measured"): genes[reached & (gene_level == 0)],
                ("TFs", "not expressed"): tfs[tf_level == 0],
            },
            unused={
                "no signal or reads": sample.peaks.elements[closed],
                "no gene to weigh them for": sample.peaks.elements[~used & ~closed],
            },
        )

    def _elements(
        self,
        peaks: OpenPeaks,
        listed: sparse.csr_array,
        weights: sparse.csr_array,
        chance: sparse.csr_array,
    ) -> pd.DataFrame:
        pairs = stored_pairs(listed)
        table = self.weights.table(listed, peaks)
        return table.assign(weight=weights[pairs], probability=chance[pairs].astype(np.float32))


def _regulons(network: Network, terms: _Terms) -> pd.DataFrame:
    tf, gene = network.tf, network.gene
    chance = np.zeros(len(tf), "f4") if terms.probability is None else terms.probability[gene, tf]
    own = terms.tfs[["standing", "per_million"]].iloc[tf].reset_index(drop=True)
    kept = edges.regulon_edges(own.assign(TF=tf, TG=gene, probability=chance))
    tf, gene = kept["TF"].to_numpy(), kept["TG"].to_numpy()
    named = {"TF": network.tfs[tf], "TG": network.genes[gene], "probability": chance[kept.index]}
    return pd.DataFrame(named | {"family": terms.tfs["family"].to_numpy()[tf]})


def _foreground(peaks: OpenPeaks) -> NDArray[np.bool_]:
    """The elements whose motifs are tested for enrichment."""
    if peaks.called is not None and peaks.called.any():
        return peaks.called
    return np.ones(len(peaks.elements), dtype=bool)


def _compact(weights: sparse.csr_array) -> sparse.csr_array:
    """Eight bytes a pair, since a study keeps those of all its samples."""
    positions = (each.astype(np.int32) for each in (weights.indices, weights.indptr))
    return sparse.csr_array((weights.data.astype(np.float32), *positions), weights.shape)
