"""Paired ATAC and RNA with known peak-gene links, among cell types, states and batches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from pyreg.core.parallel import batches as spans
from pyreg.model.intervals import Intervals
from pyreg.simulate.cells import ENTRIES_PER_DRAW, random_peaks

_STATES, _PEAKS_PER_DOMAIN = 3, 8


@dataclass(frozen=True)
class Multiome:
    """Both have `group` and `batch` in obs. `genes` is a BED table, and `truth` is `peak gene`."""

    atac: AnnData
    rna: AnnData
    genes: pd.DataFrame
    truth: pd.DataFrame


def simulate_multiome(
    cells: int = 3_000,
    peaks: int = 3_000,
    genes: int = 400,
    links: int = 100,
    *,
    groups: int = 1,
    contigs: int = 4,
    accessibility: float = 0.06,
    expression: float = 0.7,
    seed: int = 0,
) -> Multiome:
    """Each link is a hidden factor of one gene and of a peak among the ten on either side of it.

    Types and three states each act on a fifth of the features. Three batches act alike on runs of
    neighbouring peaks and their genes, and the two depths correlate: both look like links.
    `accessibility` and `expression` are the mean counts per cell and feature.
    """
    rng = np.random.default_rng([seed, 5])
    table = random_peaks(peaks, contigs=contigs, spacing=20_000, seed=seed)
    home = np.sort(rng.choice(peaks, genes, replace=False))
    gene = rng.choice(genes, links, replace=False)
    peak, chrom = (home[gene] + rng.integers(-10, 11, links)) % peaks, table["chrom"].to_numpy()
    peak = np.where(chrom[peak] == chrom[home[gene]], peak, home[gene])
    group, batch = rng.integers(groups, size=cells), rng.integers(3, size=cells)
    factors = np.hstack(
        [rng.normal(size=(cells, _STATES)), np.eye(groups)[group], np.eye(3)[batch]]
    )
    hidden, depth = rng.normal(size=(cells, links)), rng.normal(0, 0.4, cells)
    domains = rng.normal(0, 0.4, (3, peaks // _PEAKS_PER_DOMAIN + 1))
    obs = pd.DataFrame(index=[f"cell{number}" for number in range(cells)])
    obs = obs.assign(group=[f"type{k}" for k in group], batch=[f"batch{k}" for k in batch])

    def draw(at: np.ndarray, linked: np.ndarray, mean: float, names: np.ndarray) -> AnnData:
        effects = rng.normal(0, [[0.6]] * _STATES + [[1.0]] * groups, (_STATES + groups, len(at)))
        effects *= rng.random(effects.shape) < 0.2
        effects = np.vstack([effects, domains[:, at // _PEAKS_PER_DOMAIN]])
        effects[-3:] += rng.normal(np.log(mean) - 0.75, 0.8, len(at))
        own_depth, blocks = depth + rng.normal(0, 0.3, cells), []
        for span in spans(cells, ENTRIES_PER_DRAW // len(at) + 1):
            rate = factors[span] @ effects + own_depth[span, None]
            np.add.at(rate.T, linked, 0.7 * hidden[span].T)
            blocks.append(sparse.csr_matrix(rng.poisson(np.exp(rate)).astype(np.float32)))
        return AnnData(sparse.vstack(blocks, format="csr"), obs.copy(), pd.DataFrame(index=names))

    peak_names = Intervals.of(table).names
    gene_names = np.array([f"G{number}" for number in range(genes)], object)
    bed = table.iloc[home].assign(name=gene_names, score=0, strand="+").reset_index(drop=True)
    return Multiome(
        draw(np.arange(peaks), peak, accessibility, peak_names),
        draw(home, gene, expression, gene_names),
        bed,
        pd.DataFrame({"peak": peak_names[peak], "gene": gene_names[gene]}),
    )
