"""The chance that silencing an element lowers a gene's expression: a logistic model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.arrays import Indices
from pyreg.model.genes import Genes
from pyreg.networks.infer.contacts import OTHER_CONTACTS, contacts_between
from pyreg.networks.infer.samples import OpenPeaks

# Made by `python bench/elements.py fit`.
COEFFICIENTS = {
    "intercept": 19.05,
    "distance": -1.65,
    "competition": -1.89,
    "openness": 0.46,
    "neighbours": 0.83,
    "promoter": -1.99,
    "within_gene": 1.18,
    "maybe_silent": -2.01,
}
# Links, a panel and peak-gene tests together change the odds by at most this factor.
MOST_EVIDENCE = 4.0

_COMPETITORS_WITHIN = 1_000_000
# Nearer peaks are not neighbours, since another peak caller would join them.
_NEIGHBOURS = np.array([-5000, -500, 500, 5000])


@dataclass(frozen=True)
class Surroundings:
    """A sample's elements and genes as the model sees them: by ranks and positions, in no units."""

    genes: Genes
    peaks: OpenPeaks
    quantile: NDArray[np.float64]  # by element
    promoter: NDArray[np.float64]  # by gene: the quantile of its most open promoter, or 0
    competition: NDArray[np.float64]  # by element
    neighbours: NDArray[np.float64]  # by element
    own: Indices  # gene * elements + element, for each gene's own promoters
    expressed: NDArray[np.float64]  # by gene, from 0 to 1, or NaN if not measured

    @classmethod
    def of(
        cls, genes: Genes, peaks: OpenPeaks, expression: pd.Series | None = None
    ) -> "Surroundings":
        """`expression` is per million, by the annotation's names."""
        peak, gene = genes.promoter_pairs(peaks.elements)
        quantile = peaks.quantiles(favoured=peak)
        promoter = np.zeros(len(genes))
        np.maximum.at(promoter, gene, quantile[peak])

        # One peak for a gene, and each peak once, so that more starts add no competitors.
        order = np.argsort(-quantile[peak], kind="stable")
        rivals = np.unique(peak[order][np.unique(gene[order], return_index=True)[1]])
        centres = peaks.elements.offsets()[0] + peaks.elements.centres
        demand = quantile[rivals] ** 2 @ contacts_between(
            centres[rivals], centres, _COMPETITORS_WITHIN
        )

        order = np.argsort(centres, kind="stable")
        total = np.append(0, np.cumsum(quantile[order]))
        bounds = np.searchsorted(centres[order], centres + _NEIGHBOURS[:, None])
        neighbours = np.log1p(np.diff(total[bounds], axis=0)[::2].sum(axis=0))

        level = pd.Series(dtype=float) if expression is None else expression
        expressed = level.reindex(genes.names).clip(upper=1).to_numpy(float)
        own = gene * len(quantile) + peak
        competition = np.log1p(demand / OTHER_CONTACTS)
        return cls(genes, peaks, quantile, promoter, competition, neighbours, own, expressed)

    def features(self, gene: Indices, element: Indices) -> dict[str, np.ndarray]:
        """What each of the `COEFFICIENTS` multiplies, for these pairs."""
        bodies, elements = self.genes.bodies, self.peaks.elements
        at, element_offset = bodies.offsets(elements)
        centre = (element_offset + elements.centres)[element]
        # A promoter among the weaker half of the peaks is as seldom active as a closed one.
        weak = np.interp(self.promoter, [0.5, 0.8], [1, 0])
        return {
            "intercept": np.ones(1),
            "distance": np.log(np.abs(centre - (at + self.genes.tss)[gene]) + 1000),
            "competition": self.competition[element],
            "openness": -np.log(1.02 - self.quantile)[element],
            "neighbours": self.neighbours[element],
            "promoter": (self.promoter**4)[gene],
            "within_gene": (centre >= (at + bodies.start)[gene])
            & (centre < (at + bodies.end)[gene]),
            "maybe_silent": (weak * np.isnan(self.expressed))[gene],
        }

    def probability(
        self,
        gene: Indices,
        element: Indices,
        evidence: NDArray[np.float64] | float = 0.0,
        coefficients: dict[str, float] = COEFFICIENTS,
    ) -> NDArray[np.float64]:
        """`evidence` counts from -1 to 1, and for less at an element that is hardly open."""
        features = self.features(gene, element)
        log_odds = sum(value * features[name] for name, value in coefficients.items())
        say = np.minimum(2 * self.quantile, 1)[element]
        odds = np.exp(log_odds + np.log(MOST_EVIDENCE) * say * np.clip(evidence, -1, 1))
        chance = odds / (1 + odds) * self.peaks.presence[element]
        chance *= np.nan_to_num(self.expressed, nan=1)[gene]
        chance[np.isin(gene * len(self.quantile) + element, self.own)] = 1
        return chance
