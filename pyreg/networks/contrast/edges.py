"""Edges that differ: a TF, the elements that it binds and their gene all change the same way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pyreg.core.arrays import Indices, expand_ranges, stored_pairs
from pyreg.core.record import Record
from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.io.samples.priors import read_priors
from pyreg.model.genes import Genes
from pyreg.model.intervals import Intervals
from pyreg.motifs.binding import SiteEvidence, binding_probability
from pyreg.networks.contrast.changes import Tests
from pyreg.networks.contrast.sides import Sides
from pyreg.networks.contrast.sites import Sites
from pyreg.networks.infer.contacts import contacts
from pyreg.networks.infer.pseudobulk import MEAN_OPENNESS
from pyreg.networks.infer.samples import OpenPeaks
from pyreg.networks.infer.weights import WeightModel, weight_model
from pyreg.options.networks import Elements

COLUMNS = ["TF", "TG", "effect", "q", "probability", "expression_effect", "element"]
_LEAST_PROBABILITY = 0.05
_NOMINAL_P = 0.05


@dataclass(frozen=True, eq=False)
class EdgeModel:
    """`measured` holds each annotated gene's row of the RNA, or -1."""

    weights: WeightModel
    peaks: Intervals
    sites: Sites
    evidence: SiteEvidence
    near: csr_array
    measured: np.ndarray

    @classmethod
    def of(
        cls,
        genes: Genes,
        measured: pd.Index,
        peaks: Intervals,
        sites: Sites,
        evidence: SiteEvidence,
        record: Record,
    ) -> "EdgeModel":
        reach = Elements.DECLARED["reach"].default
        weights = weight_model(genes, read_priors(None, record), [peaks], reach, True, record)
        near = contacts(genes, peaks, reach)
        return cls(weights, peaks, sites, evidence, near, measured.get_indexer(genes.names))

    def edges(
        self, atac: Sides, elements: Tests, rna: Sides, genes: Tests, tfs: pd.DataFrame
    ) -> pd.DataFrame:
        """`tfs` is indexed by the TFs' positions. The surest edges come first."""
        found: list[pd.DataFrame] = []
        for sign, side in zip((1, -1), atac.both, strict=True):
            own = tfs[(tfs["q"] <= CONFIDENT_Q) & (sign * tfs["effect"] > 0)]
            follows = _changed(elements, atac) & (sign * elements.effect > 0) & self.sites.covered
            rises = _changed(genes, rna) & (sign * genes.effect > 0)
            is_target = np.append(rises, False)[self.measured]
            if len(own) and follows.any():
                found += self._of_side(atac.values[side], follows, is_target, own.index.to_numpy())
        table = pd.concat(found) if found else pd.DataFrame()
        if table.empty:
            return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:-1], float))
        tf, row = tfs.loc[table["tf"]], self.measured[table["gene"]]
        table = table.assign(
            TF=tf["TF"].to_numpy(),
            TG=self.weights.genes.names[table["gene"]].to_numpy(),
            effect=elements.effect[table["element"]],
            q=np.maximum.reduce([tf["q"], genes.q[row], elements.q[table["element"]]]),
            expression_effect=genes.effect[row],
            element=self.peaks[table["element"].to_numpy()].spelled(":-"),
        )
        return table.sort_values(["q", "probability"], ascending=[True, False])[COLUMNS]

    def _of_side(
        self, values: np.ndarray, follows: np.ndarray, is_target: np.ndarray, tfs: np.ndarray
    ) -> Iterator[pd.DataFrame]:
        """For each TF, its edges: `tf gene element probability`.

        `values` are the replicates of the side where these elements are the more open.
        """
        openness = (values / values.mean(axis=1, keepdims=True)).mean(axis=0) * MEAN_OPENNESS
        peaks = OpenPeaks(self.peaks, openness.astype(np.float64), openness >= MEAN_OPENNESS)
        pairs = csr_array(self.near.multiply(is_target[:, None]).multiply(follows))
        pairs.eliminate_zeros()
        regulates = self.weights.probabilities(peaks, None, weights=pairs)
        reached, covered = regulates.T.tocsr(), np.flatnonzero(self.sites.covered)
        rows = np.flatnonzero(np.diff(reached.indptr)[covered])
        # Openness raises every TF's probability alike; only a site makes the edge this TF's.
        sites = self.sites.weights[rows][:, tfs].T.tocsr()
        tf, row = stored_pairs(sites)
        at = rows[row], tfs[tf]
        bound = binding_probability(self.evidence, peaks.quantiles()[covered], at) * sites.data
        for tf, first, last in zip(tfs, sites.indptr, sites.indptr[1:], strict=False):
            element = covered[at[0][first:last]]
            site, pair = expand_ranges(reached.indptr[element], reached.indptr[element + 1])
            chance = bound[first:last][site] * reached.data[pair]
            yield pd.DataFrame(_edges(reached.indices[pair], element[site], chance) | {"tf": tf})


def _changed(features: Tests, sides: Sides) -> NDArray[np.bool_]:
    """Those worth an edge. Without replicates few can pass a test, so a twofold change will do."""
    is_large = (np.abs(features.effect) >= 1) & (sides.df == 0)
    return (features.p <= _NOMINAL_P) | (features.q <= CONFIDENT_Q) | is_large


def _edges(gene: Indices, element: Indices, chance: np.ndarray) -> dict[str, np.ndarray]:
    """From the chances that a TF acts through single elements, each gene with its likeliest."""
    probability = -np.expm1(np.bincount(gene, np.log1p(-chance.clip(max=1 - 1e-9))))
    kept = np.flatnonzero(probability[gene] >= _LEAST_PROBABILITY)
    kept = kept[np.lexsort((-chance[kept], gene[kept]))]
    genes, best = np.unique(gene[kept], return_index=True)
    return {"gene": genes, "element": element[kept[best]], "probability": probability[genes]}
