"""Element-gene weights, RE * I: openness and distance, adjusted by a panel and by links."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.arrays import stored_pairs
from pyreg.core.errors import first_names, no_match
from pyreg.core.parallel import batches
from pyreg.core.record import Record
from pyreg.io.samples.priors import FULL_EVIDENCE, Priors
from pyreg.model.contigs import contig_codes, match_contigs, require_shared_contigs
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.contacts import OTHER_CONTACTS, contacts
from pyreg.networks.infer.link_evidence import FULL_LINK_EVIDENCE
from pyreg.networks.infer.panel import as_annotated
from pyreg.networks.infer.probability import Surroundings
from pyreg.networks.infer.samples import OpenPeaks, highest_over

# Links add at most this much to a gene's weights, so they move at most a third of the whole.
_MOST_LINKED = 0.5
# PECA's weight is a correlation times exp(-distance / this).
_PECA_DECAY = 500_000
_PAIRS_PER_BATCH = 500_000


@dataclass(frozen=True)
class WeightModel:
    """Everything about the weights that samples share."""

    genes: Genes
    reach: int
    competition: bool
    median_openness: pd.DataFrame | None
    evidence: PairValues | None
    published: PairValues | None

    def weights(self, peaks: OpenPeaks, links: PairValues | None) -> sparse.csr_array:
        """Genes x elements. A gene's weights sum to 1, unless they are published ones."""
        if self.published is None:
            weights = self._distance_prior(peaks)
        else:
            weights = self.published.onto(self.genes, peaks.elements)
        if self.evidence is not None:
            weights = weights + weights.multiply(self.evidence.onto(self.genes, peaks.elements))
        weights.data *= self._accessibility(peaks)[weights.indices]
        weights.eliminate_zeros()
        weights.sort_indices()
        if links is not None:
            gene, element = stored_pairs(weights)
            gain = weights.data * self._at(links, peaks, weights) * peaks.quantiles()[element]
            gained, most = (np.bincount(gene, w)[gene] for w in (gain, _MOST_LINKED * weights.data))
            weights.data += gain * most / np.maximum(gained, most)
        if self.published is None:
            weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        return weights

    def probabilities(
        self,
        peaks: OpenPeaks,
        links: PairValues | None,
        expression: pd.Series | None = None,
        tested: PairValues | None = None,
        weights: sparse.csr_array | None = None,
    ) -> sparse.csr_array:
        """Genes x elements: the chance that the element regulates the gene.

        It stores the pairs of `weights` (by default, all that have one) in their order, zeros too.
        `expression` is per million, and says nothing of a gene that it lacks. `tested` is the
        evidence of peak-gene tests, from -1 (against) to 1.
        """
        pairs = self.weights(peaks, None) if weights is None else weights
        # A panel shows only that the two vary together, so it has half the say.
        sources = (links, FULL_LINK_EVIDENCE), (self.evidence, 2 * FULL_EVIDENCE), (tested, 1)
        evidence = sum(self._at(each, peaks, pairs) / full for each, full in sources if each)
        surroundings = Surroundings.of(self.genes, peaks, expression)
        chance = surroundings.probability(*stored_pairs(pairs), evidence)
        return sparse.csr_array((chance, pairs.indices, pairs.indptr), pairs.shape)

    def tables(
        self, weights: sparse.csr_array, probability: np.ndarray, peaks: OpenPeaks
    ) -> Iterator[pa.Table]:
        """One or more of `chrom start end gene weight distance openness probability`, by gene and
        then by position. There is a `probability` for each stored weight.
        """
        contigs, genes = (
            pa.array(list(each), pa.string()) for each in (peaks.elements.contigs, self.genes.names)
        )
        for part in batches(weights.nnz, _PAIRS_PER_BATCH) or [slice(0, 0)]:
            own = np.diff(np.clip(weights.indptr, part.start, part.stop))
            gene, element = np.repeat(np.arange(len(own)), own), weights.indices[part]
            elements = peaks.elements[element]
            yield pa.table(
                {
                    "chrom": contigs.take(elements.contig),
                    "start": elements.start,
                    "end": elements.end,
                    "gene": genes.take(gene),
                    "weight": weights.data[part],
                    "distance": np.abs(elements.centres - self.genes.tss[gene]),
                    "openness": peaks.openness[element],
                    "probability": probability[part],
                }
            )

    def _at(self, values: PairValues, peaks: OpenPeaks, pairs: sparse.csr_array) -> np.ndarray:
        """The value of each stored pair, or 0."""
        if not pairs.nnz:
            return np.zeros(0)
        return values.onto(self.genes, peaks.elements)[stored_pairs(pairs)]

    def _distance_prior(self, peaks: OpenPeaks) -> sparse.csr_array:
        prior = contacts(self.genes, peaks.elements, self.reach)
        if self.competition:
            called = peaks.elements if peaks.called is None else peaks.elements[peaks.called]
            is_open = np.zeros(len(self.genes))
            is_open[self.genes.promoter_pairs(called)[1]] = 1
            prior.data /= (OTHER_CONTACTS + is_open @ prior)[prior.indices]
        return prior

    def _accessibility(self, peaks: OpenPeaks) -> NDArray[np.float64]:
        level = np.log2(1 + peaks.openness)
        if self.median_openness is None:
            return level
        regions = Intervals.of(self.median_openness)
        median = highest_over(peaks.elements, regions, self.median_openness["median"].to_numpy())
        own, panel = contig_codes(peaks.elements.chrom, regions.contigs)
        usual = np.where(np.isin(own, panel), np.log2(1 + median), level)
        return level * np.sqrt((level + 1) / (usual + 1))


def weight_model(
    genes: Genes,
    priors: Priors,
    elements: Iterable[Intervals],
    reach: int,
    competition: bool,
    record: Record,
) -> WeightModel:
    """Checks that each part of the priors meets the genes, and the contigs of the `elements`."""
    used = pd.Series(pd.unique(np.concatenate([each.chrom.unique() for each in elements])))
    gene_contigs = match_contigs(genes.bodies.chrom, used).dropna()
    for part, table in [
        ("median openness", priors.median_openness),
        ("element-gene evidence", priors.element_gene),
        ("weights", priors.weights),
    ]:
        if table is not None and len(table):
            own = table["chrom"].unique()
            require_shared_contigs("the peak file", used, "the priors", own)
            lacking = used[match_contigs(used, own).isna()]
            record.leave_out(
                "contigs",
                len(lacking),
                f"from the priors' {part}, which lack them",
                lacking,
                # Scaffolds are many and hold few genes, so their loss is no sign of a mistake.
                of=len(used) if gene_contigs.isin(lacking).mean() > 0.5 else None,
                remedy=f"The priors have {', '.join(first_names(own))}. Give priors of the whole "
                "genome that name its contigs as the peaks do.",
            )

    def pairs(table: pd.DataFrame | None, column: str) -> PairValues | None:
        if table is None:
            return None
        table = table[match_contigs(table["chrom"], used).notna().to_numpy()]
        named = pd.Index(table["gene"].unique())
        unknown = named[~as_annotated(named, genes).isin(genes.names)]
        if len(unknown) == len(named) > 0:
            raise no_match("gene", "the priors", unknown, "the gene annotation", genes.names)
        record.leave_out(
            "genes of the priors",
            len(unknown),
            "not in the annotation",
            unknown,
            of=len(named),
            remedy=f"The annotation has {', '.join(first_names(genes.names))}. Give priors of "
            "its species that name their genes alike.",
        )
        return PairValues.from_table(table if column in table else _decayed(table, genes), column)

    published = pairs(priors.weights, "weight")
    # Published weights already hold their panel's evidence.
    evidence = pairs(priors.element_gene, "evidence") if published is None else None
    return WeightModel(genes, reach, competition, priors.median_openness, evidence, published)


def _decayed(correlations: pd.DataFrame, genes: Genes) -> pd.DataFrame:
    """PECA's `weight` of the pairs whose gene is annotated; 0 where that is on another contig."""
    named, names = pd.factorize(correlations["gene"])
    gene = genes.find(names, distinct=True)[named]
    table, gene = correlations[gene >= 0], gene[gene >= 0]
    elements = Intervals.of(table)
    decay = np.exp(-np.abs(elements.centres - genes.tss[gene]) / _PECA_DECAY)
    together = np.equal(*elements.offsets(genes.bodies[gene]))
    return table.assign(weight=table["correlation"] * decay * together)


def heaviest(weights: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each gene's `count` heaviest elements, still in the order of their positions."""
    kept = np.ones(weights.nnz, dtype=bool)
    for first, last in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
        kept[first + np.argsort(-weights.data[first:last], kind="stable")[count:]] = False
    bounds = np.concatenate([[0], np.cumsum(np.minimum(np.diff(weights.indptr), count))])
    return sparse.csr_array((weights.data[kept], weights.indices[kept], bounds), weights.shape)
