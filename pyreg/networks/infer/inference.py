"""From checked samples to their networks. This is the part that a cluster's workers run."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.errors import InputError
from pyreg.core.parallel import batches, ordered_map
from pyreg.core.record import Record
from pyreg.io.samples.priors import Priors
from pyreg.model.network import Network
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.binding import BindingModel
from pyreg.networks.infer.panel import correlations, expression_level
from pyreg.networks.infer.samples import OpenPeaks, Sample
from pyreg.networks.infer.weights import WeightModel, heaviest

# An edge lists those of its gene's heaviest elements that its TF binds.
_LISTED_ELEMENTS = 10
_CONTROL_PERCENTILE = 99
_GENES_PER_BATCH = 512


@dataclass(frozen=True)
class SampleNetwork:
    network: Network
    strength: NDArray[np.float64]  # by TF
    elements: pd.DataFrame
    checks: dict[str, int]
    left_out: dict[tuple[str, str], pd.Index]  # names, by what they are and the reason


@dataclass(frozen=True)
class Inference:
    """All that samples share. `controls` holds positions of genes and of TFs."""

    binding: BindingModel
    weights: WeightModel
    priors: Priors
    top: float
    controls: tuple[NDArray[np.int64], NDArray[np.int64]] | None
    threads: int | None

    def __call__(self, batch: list[tuple[Sample, PairValues | None]]) -> list[SampleNetwork]:
        """The networks of samples that have the same elements, each given with its links."""
        foregrounds = np.stack([_foreground(sample.peaks) for sample, _ in batch])
        elements, scratch = batch[0][0].peaks.elements, Record("network")
        binding, enrichments = self.binding.bind(elements, foregrounds, scratch, self.threads)
        correlation = correlations(self.priors, self.weights.genes.names, self.binding.tfs)
        bound = np.packbits(binding > 0, axis=1)
        shuffled = scratch.checks["motif_background"]["shuffled"]
        networks = [
            self._network(sample, links, binding, bound, enrichment, correlation)
            for (sample, links), enrichment in zip(batch, enrichments, strict=True)
        ]
        for network in networks:
            network.checks["shuffled_background_sequences"] = shuffled
        return networks

    def _network(
        self,
        sample: Sample,
        links: PairValues | None,
        binding: NDArray[np.float32],
        bound: NDArray[np.uint8],
        enrichment: NDArray[np.float64],
        correlation: NDArray[np.float32] | None,
    ) -> SampleNetwork:
        genes, tfs = self.weights.genes.names, self.binding.tfs
        level = expression_level(sample.expression, self.priors)
        gene_level, tf_level = (level.reindex(n, fill_value=0).to_numpy() for n in (genes, tfs))
        weights = self.weights.weights(sample.peaks, links)
        tf_factor = np.sqrt(tf_level * enrichment)
        scores = _pair_scores(weights, binding, correlation, tf_factor, gene_level, self.threads)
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
            could_score = reached[gene] & (gene_level[gene] > 0) & (tf_factor[tf] > 0)
            controls = scores[gene, tf][could_score]
            if not len(controls):
                cause = "no control pair has an expressed TF and an expressed gene with elements"
                raise InputError(f"in the sample {sample.name!r}, {cause}")
        kept, fdr = _choose_edges(scores, self.top, controls)
        gene, tf = np.divmod(kept, len(tfs))
        listed = heaviest(weights, _LISTED_ELEMENTS)
        used = np.bincount(weights.indices, minlength=weights.shape[1]) > 0
        closed = sample.peaks.openness == 0
        network = Network(
            tfs,
            genes,
            sample.peaks.elements,
            tf.astype(np.int32),
            gene.astype(np.int32),
            scores[gene, tf],
            listed.indptr,
            listed.indices.astype(np.int32),
            {"FDR": pa.array(fdr)},
            _compact(weights),
            bound,
        )
        return SampleNetwork(
            network,
            strength=scores.sum(axis=0, dtype=np.float64),
            elements=self.weights.table(listed, sample.peaks),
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
        )


def _pair_scores(
    weights: sparse.csr_array,
    binding: NDArray[np.float32],
    correlation: NDArray[np.float32] | None,
    tf_factor: NDArray[np.float64],
    level: NDArray[np.float64],
    threads: int | None,
) -> NDArray[np.float32]:
    """Genes x TFs, eq. 1: (sum_k B_ik RE_k I_kj) * 2^|R_ij| * sqrt(TFA_i * TG_j)."""
    scores = np.empty((len(level), len(tf_factor)), np.float32)

    def score(rows: slice) -> None:
        block = weights[rows].astype(np.float32) @ binding
        block *= np.sqrt(np.outer(level[rows], tf_factor))
        scores[rows] = block if correlation is None else block * np.exp2(np.abs(correlation[rows]))

    for _ in ordered_map(score, batches(len(level), _GENES_PER_BATCH), threads=threads):
        pass
    return scores


def _choose_edges(
    scores: NDArray[np.float32], top: float, controls: NDArray[np.float32] | None
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Flat positions of the kept scores, and the share of controls (or pairs) above each."""
    reference = np.sort(scores[scores > 0] if controls is None else controls)
    if not len(reference):
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    if controls is None:
        count = max(math.ceil(round(top * len(reference), 6)), 1)
        kept = np.flatnonzero(scores >= reference[-count])
    else:
        kept = np.flatnonzero(scores > np.percentile(reference, _CONTROL_PERCENTILE))
    kept = kept[np.argsort(-scores.ravel()[kept], kind="stable")]
    higher = len(reference) - np.searchsorted(reference, scores.ravel()[kept], side="right")
    return kept, (higher / len(reference)).astype(np.float32)


def _foreground(peaks: OpenPeaks) -> NDArray[np.bool_]:
    """The elements whose motifs are tested for enrichment."""
    if peaks.called is not None and peaks.called.any():
        return peaks.called
    return np.ones(len(peaks.elements), dtype=bool)


def _compact(weights: sparse.csr_array) -> sparse.csr_array:
    """Eight bytes a pair, since a study keeps those of all its samples."""
    positions = (each.astype(np.int32) for each in (weights.indices, weights.indptr))
    return sparse.csr_array((weights.data.astype(np.float32), *positions), weights.shape)
