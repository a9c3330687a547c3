"""Edges that differ: a TF, the elements that it binds and their gene all change the same way."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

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
from pyreg.networks.infer.weights import WeightModel, stored_pairs, weight_model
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
        found = []
        for sign, side in zip((1, -1), atac.both, strict=True):
            own = tfs[(tfs["q"] <= CONFIDENT_Q) & (sign * tfs["effect"] > 0)]
            follows = _changed(elements, atac) & (sign * elements.effect > 0) & self.sites.covered
            rises = _changed(genes, rna) & (sign * genes.effect > 0)
            is_target = np.append(rises, False)[self.measured]
            if len(own) and follows.any():
                paths = self._paths(atac.values[side], follows, is_target, own.index.to_numpy())
                found += [_edges(each, elements) for each in paths]
        table = pd.concat(found) if found else pd.DataFrame()
        if table.empty:
            return pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:-1], float))
        tf, row = tfs.loc[table["tf"]], self.measured[table["gene"]]
        table = table.assign(
            TF=tf["TF"].to_numpy(),
            TG=self.weights.genes.names[table["gene"]].to_numpy(),
            q=np.maximum.reduce([tf["q"], genes.q[row], elements.q[table["element"]]]),
            expression_effect=genes.effect[row],
            element=self.peaks[table["element"].to_numpy()].spelled(":-"),
        )
        return table.sort_values(["q", "probability"], ascending=[True, False])[COLUMNS]

    def _paths(
        self, values: np.ndarray, follows: np.ndarray, is_target: np.ndarray, tfs: np.ndarray
    ) -> Iterator[pd.DataFrame]:
        """For each TF, the `chance` that it binds an `element` which regulates a `gene`.

        `values` are the replicates of the side where these elements are the more open.
        """
        openness = (values / values.mean(axis=1, keepdims=True)).mean(axis=0) * MEAN_OPENNESS
        peaks = OpenPeaks(self.peaks, openness.astype(np.float64), openness >= MEAN_OPENNESS)
        pairs = csr_array(self.near.multiply(is_target[:, None]).multiply(follows))
        pairs.eliminate_zeros()
        regulates = self.weights.probabilities(peaks, None, weights=pairs)
        gene, element = stored_pairs(regulates)
        used, which = np.unique(element, return_inverse=True)
        rows = (np.cumsum(self.sites.covered) - 1)[used]
        binds = binding_probability(self.evidence[rows], peaks.quantiles()[used])[:, tfs]
        # Openness raises every TF's probability alike; only a site makes the edge this TF's.
        binds *= self.sites.weights[rows][:, tfs].toarray()
        for tf, bound in zip(tfs, binds.T, strict=True):
            chance = bound[which] * regulates.data
            has = chance > 0
            paths = {"gene": gene[has], "element": element[has], "chance": chance[has]}
            yield pd.DataFrame(paths).assign(tf=tf)


def _changed(features: Tests, sides: Sides) -> NDArray[np.bool_]:
    """Those worth an edge. Without replicates few can pass a test, so a twofold change will do."""
    is_large = (np.abs(features.effect) >= 1) & (sides.df == 0)
    return (features.p <= _NOMINAL_P) | (features.q <= CONFIDENT_Q) | is_large


def _edges(paths: pd.DataFrame, elements: Tests) -> pd.DataFrame:
    """One TF's edge to each gene, with its likeliest element."""
    paths = paths.assign(miss=np.log1p(-paths["chance"].clip(upper=1 - 1e-9)))
    paths["probability"] = -np.expm1(paths.groupby("gene")["miss"].transform("sum"))
    paths = paths[paths["probability"] >= _LEAST_PROBABILITY]
    best = paths.loc[paths.groupby("gene")["chance"].idxmax()]
    return best.assign(effect=elements.effect[best["element"]])
