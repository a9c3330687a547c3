"""Element-gene weights, RE * I: openness and distance, adjusted by a panel and by links."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyreg.core.errors import first_names, no_match, require
from pyreg.core.record import Record
from pyreg.core.thresholds import MAX_COORDINATE
from pyreg.io.samples.priors import Priors
from pyreg.model.contigs import contig_codes, match_contigs, require_shared_contigs
from pyreg.model.intervals import Intervals
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.contacts import centres, contacts, promoters

# What else an element touches, worth one promoter at 30 kb. It keeps the fall with distance
# around a gene that has no competitor.
_OTHER_CONTACTS = 1 / 30_000
# PECA's weight is a correlation times exp(-distance / this).
_PECA_DECAY = 500_000


@dataclass(frozen=True)
class WeightModel:
    """Everything about the weights that samples share."""

    genes: pd.DataFrame
    reach: int
    competition: bool
    median_openness: pd.DataFrame | None
    evidence: PairValues | None
    published: PairValues | None

    def weights(self, elements: pd.DataFrame, links: PairValues | None) -> sparse.csr_array:
        """Genes x elements. A gene's weights sum to 1, unless they are published ones."""
        names = self.genes["gene"]
        if self.published is None:
            weights = self._distance_prior(elements)
        else:
            weights = self.published.onto(names, elements)
        for evidence in (self.evidence, links):
            if evidence is not None:
                weights = weights + weights.multiply(evidence.onto(names, elements))
        weights.data *= self._accessibility(elements)[weights.indices]
        weights.eliminate_zeros()
        weights.sort_indices()
        if self.published is None:
            weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        return weights

    def table(self, weights: sparse.csr_array, elements: pd.DataFrame) -> pd.DataFrame:
        """`chrom start end gene weight distance openness`, by gene and then by position."""
        gene = np.repeat(np.arange(len(self.genes)), np.diff(weights.indptr))
        element = weights.indices
        return pd.DataFrame(
            {name: elements[name].to_numpy()[element] for name in ("chrom", "start", "end")}
            | {
                "gene": self.genes["gene"].to_numpy()[gene],
                "weight": weights.data,
                "distance": np.abs(centres(elements)[element] - self.genes["tss"].to_numpy()[gene]),
                "openness": elements["openness"].to_numpy()[element],
            }
        )

    def _distance_prior(self, elements: pd.DataFrame) -> sparse.csr_array:
        prior = contacts(self.genes, elements, self.reach)
        if self.competition:
            called = elements[elements["called"]] if "called" in elements else elements
            is_open = Intervals.of(promoters(self.genes)).overlaps(called)
            prior.data /= (_OTHER_CONTACTS + is_open.astype(np.float64) @ prior)[prior.indices]
        return prior

    def _accessibility(self, elements: pd.DataFrame) -> NDArray[np.float64]:
        level = np.log2(1 + elements["openness"].to_numpy())
        if self.median_openness is None:
            return level
        element, region = Intervals.of(elements).overlap_pairs(self.median_openness)
        median = np.zeros(len(elements))
        np.maximum.at(median, element, self.median_openness["median"].to_numpy()[region])
        own, panel = contig_codes(elements["chrom"], self.median_openness["chrom"])
        usual = np.where(np.isin(own, panel), np.log2(1 + median), level)
        return level * np.sqrt((level + 1) / (usual + 1))


def weight_model(
    genes: pd.DataFrame,
    priors: Priors,
    contigs: pd.Series,
    reach: int,
    competition: bool,
    record: Record,
) -> WeightModel:
    """Checks that the genes and each part of the priors meet the peaks' `contigs`."""
    check_reach(reach)
    used = pd.Series(contigs.unique())
    require_shared_contigs("the peak file", used, "the gene annotation", genes["chrom"])
    gene_contigs = match_contigs(genes["chrom"], used).dropna()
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
        unknown = named[~named.isin(genes["gene"])]
        if len(unknown) == len(named) > 0:
            raise no_match("gene", "the priors", unknown, "the gene annotation", genes["gene"])
        record.leave_out(
            "genes of the priors",
            len(unknown),
            "not in the annotation",
            unknown,
            of=len(named),
            remedy=f"The annotation has {', '.join(first_names(genes['gene']))}. Give priors of "
            "its species that name their genes alike.",
        )
        return PairValues.from_table(table if column in table else _decayed(table, genes), column)

    published = pairs(priors.weights, "weight")
    # Published weights already hold their panel's evidence.
    evidence = pairs(priors.element_gene, "evidence") if published is None else None
    return WeightModel(genes, reach, competition, priors.median_openness, evidence, published)


def _decayed(correlations: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """PECA's `weight` of the pairs whose gene is annotated; 0 where that is on another contig."""
    table = correlations[correlations["gene"].isin(genes["gene"])]
    gene = genes.iloc[pd.Index(genes["gene"]).get_indexer(table["gene"])]
    decay = np.exp(-np.abs(centres(table) - gene["tss"].to_numpy()) / _PECA_DECAY)
    together = np.equal(*contig_codes(table["chrom"], gene["chrom"]))
    return table.assign(weight=table["correlation"] * decay * together)


def check_reach(reach: int) -> None:
    require(
        1 <= reach <= MAX_COORDINATE, f"reach must be 1 to {MAX_COORDINATE:,} bases, not {reach}"
    )


def heaviest(weights: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each gene's `count` heaviest elements, still in the order of their positions."""
    kept = np.ones(weights.nnz, dtype=bool)
    for first, last in zip(weights.indptr[:-1], weights.indptr[1:], strict=True):
        kept[first + np.argsort(-weights.data[first:last], kind="stable")[count:]] = False
    bounds = np.concatenate([[0], np.cumsum(np.minimum(np.diff(weights.indptr), count))])
    return sparse.csr_array((weights.data[kept], weights.indices[kept], bounds), weights.shape)
