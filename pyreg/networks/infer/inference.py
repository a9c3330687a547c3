"""From checked samples to their networks. This is the part that a cluster's workers run."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.samples.priors import Priors
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.binding import BindingModel
from pyreg.networks.infer.edges import (
    MODULE_SIZE,
    Edges,
    choose_edges,
    trans_regulation,
    with_modules,
)
from pyreg.networks.infer.panel import correlations, expression_level
from pyreg.networks.infer.samples import Sample
from pyreg.networks.infer.weights import WeightModel, heaviest


@dataclass(frozen=True)
class SampleNetwork:
    edges: Edges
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
        foregrounds = np.stack([_foreground(sample.elements) for sample, _ in batch])
        scratch = Record("network")
        binding = self.binding.bind(batch[0][0].elements, foregrounds, scratch, self.threads)
        correlation = correlations(
            self.priors, pd.Index(self.weights.genes["gene"]), self.binding.tfs
        )
        shuffled = scratch.checks["motif_background"]["shuffled"]
        networks = [
            self._network(sample, links, binding.strength, enrichment, correlation)
            for (sample, links), enrichment in zip(batch, binding.enrichment, strict=True)
        ]
        for network in networks:
            network.checks["shuffled_background_sequences"] = shuffled
        return networks

    def _network(
        self,
        sample: Sample,
        links: PairValues | None,
        binding: NDArray[np.float32],
        enrichment: NDArray[np.float64],
        correlation: NDArray[np.float32] | None,
    ) -> SampleNetwork:
        genes, tfs = pd.Index(self.weights.genes["gene"]), self.binding.tfs
        level = expression_level(sample.expression, self.priors)
        gene_level, tf_level = (level.reindex(n, fill_value=0).to_numpy() for n in (genes, tfs))
        weights = self.weights.weights(sample.elements, links)
        activity = np.sqrt(tf_level * enrichment)
        scores = trans_regulation(weights, binding, correlation, activity, gene_level, self.threads)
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
            controls = scores[gene, tf][reached[gene] & (gene_level[gene] > 0) & (activity[tf] > 0)]
            if not len(controls):
                cause = "no control pair has an expressed TF and an expressed gene with elements"
                raise InputError(f"in the sample {sample.name!r}, {cause}")
        kept, fdr = choose_edges(scores, self.top, controls)
        modules = heaviest(weights, MODULE_SIZE)
        named = pd.DataFrame(scores, genes, tfs, copy=False)
        used = np.bincount(weights.indices, minlength=len(sample.elements)) > 0
        closed = sample.elements["openness"].to_numpy() == 0
        return SampleNetwork(
            edges=with_modules(named, kept, fdr, modules, binding, sample.elements),
            strength=scores.sum(axis=0, dtype=np.float64),
            elements=self.weights.table(modules, sample.elements),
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


def _foreground(elements: pd.DataFrame) -> NDArray[np.bool_]:
    """The elements whose motifs are tested for enrichment."""
    if "called" in elements and elements["called"].any():
        return elements["called"].to_numpy()
    return np.ones(len(elements), dtype=bool)
