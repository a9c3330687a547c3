"""A made-up regulatory landscape: genes, enhancers, and the TFs that bind them in each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyreg.core.errors import require
from pyreg.simulate.cells import random_peaks

PEAKS_PER_GENE = 10
UPSTREAM_TFS, CORE_TFS, TFS_PER_GROUP, IDLE_TFS = 3, 4, 3, 8

# After K562, as `python bench/elements.py facts` gives it: the gaps between peaks, the share of
# CRISPR tests that are positive up to each distance, and how much more open promoters are.
_PEAK_SPACING = 12_000
_POSITIVE = {5_000: 0.74, 10_000: 0.6, 20_000: 0.32, 50_000: 0.21, 100_000: 0.08, 200_000: 0.02}
_OPEN_RATE, _CLOSED_RATE, _PROMOTER_RATE = 0.25, 0.015, 1.0


@dataclass(frozen=True)
class Landscape:
    """Peaks and genes are referred to by their row numbers.

    Downstream TFs are expressed in one group, and idle ones are expressed but bind nowhere.
    """

    groups: Sequence[str]
    peaks: pd.DataFrame  # chrom start end
    genes: pd.DataFrame  # gene gene_id chrom start end strand promoter
    tfs: pd.DataFrame  # TF tier group
    enhancers: pd.DataFrame  # peak gene
    sites: pd.DataFrame  # peak TF
    is_open: NDArray[np.bool_]  # groups x peaks
    accessibility: NDArray[np.float64]  # fragments per cell, groups x peaks
    expression: NDArray[np.float64]  # relative amounts of RNA, groups x genes

    def where_open(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, once for each `group` in which their `peak` is open."""
        group, row = np.nonzero(self.is_open[:, rows["peak"]])
        return rows.iloc[row].assign(group=np.array(self.groups)[group]).reset_index(drop=True)

    def drivers(self) -> pd.DataFrame:
        """`peak gene`, for every promoter and enhancer."""
        promoters = pd.DataFrame({"peak": self.genes["promoter"], "gene": self.genes.index})
        return pd.concat([promoters, self.enhancers], ignore_index=True)


def random_landscape(
    groups: Sequence[str], gene_count: int, bound_bystanders: bool, seed: int
) -> Landscape:
    rng = np.random.default_rng([seed, 10])
    tfs = _hierarchy(groups)
    require(gene_count >= 2 * len(tfs), f"{len(groups)} groups need {2 * len(tfs)} genes")
    peaks = random_peaks(gene_count * PEAKS_PER_GENE, contigs=3, spacing=_PEAK_SPACING, seed=seed)
    peaks[["start", "end"]] += 10_000  # room for the first gene
    genes = _genes(peaks, tfs, rng)
    enhancers = _enhancers(peaks, genes, rng)

    # Bystanders open and close like enhancers, so openness alone does not tell them apart.
    is_open = rng.random((len(groups), len(peaks))) < 0.55
    sites = []
    for gene in genes.itertuples():
        own = [gene.promoter, *enhancers["peak"][enhancers["gene"] == gene.Index]]
        wiring = _wiring(gene.gene, len(own), tfs, groups, rng)
        for peak, (bound, where) in zip(own, wiring, strict=True):
            sites += [(peak, tf) for tf in bound]
            is_open[:, peak] = where
    is_open[:, genes["promoter"]] = True

    accessibility = np.where(is_open, _OPEN_RATE, _CLOSED_RATE)
    accessibility[:, genes["promoter"]] = _PROMOTER_RATE
    accessibility *= rng.lognormal(0, 0.3, len(peaks)) * rng.lognormal(0, 0.2, is_open.shape)
    drive = pd.DataFrame(is_open[:, enhancers["peak"]].T).groupby(enhancers["gene"]).sum()
    expression = (0.3 + drive.reindex(genes.index, fill_value=0).to_numpy().T) ** 1.5
    expression *= rng.lognormal(0, 0.5, len(genes))
    expression *= rng.lognormal(0, 0.2, expression.shape)
    home = genes["gene"].map(tfs.set_index("TF")["group"]).fillna("").to_numpy()
    expression[(home != "") & (home != np.array(groups)[:, None])] = 0.02
    if bound_bystanders:
        bystanders = peaks.index.difference([*genes["promoter"], *enhancers["peak"]])
        shared = tfs["TF"][: UPSTREAM_TFS + CORE_TFS]
        sites += zip(bystanders, rng.choice(shared, len(bystanders)), strict=True)
    bound_sites = pd.DataFrame(sites, columns=["peak", "TF"])
    return Landscape(
        groups, peaks, genes, tfs, enhancers, bound_sites, is_open, accessibility, expression
    )


def _hierarchy(groups: Sequence[str]) -> pd.DataFrame:
    rows = [("upstream", "")] * UPSTREAM_TFS + [("core", "")] * CORE_TFS
    rows += [("downstream", group) for group in groups for _ in range(TFS_PER_GROUP)]
    tfs = pd.DataFrame(rows + [("idle", "")] * IDLE_TFS, columns=["tier", "group"])
    tfs.insert(0, "TF", [f"TF{number + 1:02}" for number in tfs.index])
    return tfs


def _genes(peaks: pd.DataFrame, tfs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    count = len(peaks) // PEAKS_PER_GENE
    promoter = np.arange(count) * PEAKS_PER_GENE + rng.integers(2, PEAKS_PER_GENE - 2, size=count)
    names = np.array([f"GENE{number + 1:03}" for number in range(count)], dtype=object)
    names[rng.choice(count, len(tfs), replace=False)] = tfs["TF"]
    tss = peaks["start"].to_numpy()[promoter] + 250
    forward, length = rng.random(count) < 0.5, rng.integers(4_000, 10_000, size=count)
    start = np.where(forward, tss, tss + 1 - length)
    return pd.DataFrame(
        {
            "gene": names,
            "gene_id": [f"SIM{number + 1:05}" for number in range(count)],
            "chrom": peaks["chrom"].to_numpy()[promoter],
            "start": start,
            "end": start + length,
            "strand": np.where(forward, "+", "-"),
            "promoter": promoter,
        }
    )


def _enhancers(peaks: pd.DataFrame, genes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each pair is drawn by its distance alone. Of several genes, a peak keeps the nearest."""
    distal = peaks.drop(index=genes["promoter"]).reset_index(names="peak")
    promoters = peaks.iloc[genes["promoter"]].assign(gene=genes.index)
    pairs = distal.merge(promoters, on="chrom", suffixes=("", "_gene"))
    pairs["distance"] = (pairs["start"] - pairs["start_gene"]).abs()
    chance = np.array([*_POSITIVE.values(), 0])[np.searchsorted([*_POSITIVE], pairs["distance"])]
    drawn = pairs[rng.random(len(pairs)) < chance].sort_values(["distance", "gene", "peak"])
    return drawn.drop_duplicates("peak")[["peak", "gene"]].reset_index(drop=True)


def _wiring(
    gene: str, count: int, tfs: pd.DataFrame, groups: Sequence[str], rng: np.random.Generator
) -> list[tuple[list[str], NDArray[np.bool_]]]:
    """For each of a gene's peaks, promoter first: the TFs that bind it, and where it is open."""
    by_name, names = tfs.set_index("TF"), np.array(groups)
    shared = by_name.index[by_name["tier"].isin(["upstream", "core"])]
    tier, home = by_name.loc[gene] if gene in by_name.index else (None, "")
    if tier is not None:
        regulators = shared.drop(gene, errors="ignore") if tier in ("core", "downstream") else []
        where = (names == home) | (home == "")
        return [(list(regulators[i::count]), where) for i in range(count)]
    candidates = by_name[by_name["tier"] != "idle"]
    odds = np.where(candidates["group"] == "", len(groups) / 2, 1)
    chosen = [rng.choice(shared), *rng.choice(candidates.index, count - 1, p=odds / odds.sum())]
    return [
        ([tf], names == group if group else rng.random(len(names)) < 0.85)
        for tf, group in by_name["group"][chosen].items()
    ]
