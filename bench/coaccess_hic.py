"""Scores against promoter capture Hi-C in PBMCs: AUROC within bands of distance.

Usage: python bench/coaccess_hic.py [DATA]. CIRCE's rows need circe-py.
"""

import logging
import sys
from importlib.util import find_spec
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import print_table
from scipy.stats import mannwhitneyu

import pyreg
from pyreg.io.reference.regions import parse_region_names

PAIR = ["peak1", "peak2"]
BANDS = [10_000, 25_000, 50_000, 100_000, 150_000, 250_000]


def tested_pairs(names: pd.Index, contacts: pd.DataFrame) -> pd.DataFrame:
    """Pairs with a bait at one end, near enough to be sure of a common window."""
    peaks = parse_region_names(names, None).assign(peak=names)
    peaks["centre"] = (peaks["start"] + peaks["end"]) / 2
    pairs = peaks.merge(peaks, on="chrom", suffixes=("1", "2"))
    pairs = pairs.assign(band=pd.cut(pairs["centre2"] - pairs["centre1"], BANDS)).dropna()
    pairs = pairs[pairs[PAIR].isin(set(contacts["bait_peak"])).any(axis=1)].set_index(PAIR)
    joined = list(zip(contacts["bait_peak"], contacts["other_peak"], strict=True))
    return pairs.assign(contact=pairs.index.isin(joined + [pair[::-1] for pair in joined]))


def auroc(pairs: pd.DataFrame, links: pd.DataFrame) -> float:
    """A pair's score is the sum over groups, or 0. Bands are weighted by their contacts."""
    scored = pairs.assign(score=links.groupby(PAIR)["score"].sum()).fillna({"score": 0})
    total = 0.0
    for _, band in scored.groupby("band", observed=True):
        joined, others = band["score"][band["contact"]], band["score"][~band["contact"]]
        total += mannwhitneyu(joined, others).statistic / len(others)
    return total / pairs["contact"].sum()


def main(data: str = "../shared/data") -> None:
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    folder = Path(data) / "pbmc_chr10_11"
    cells = anndata.read_h5ad(folder / "atac.h5ad")
    cells.obs["all"] = "all"
    pairs = tested_pairs(cells.var_names, pd.read_csv(folder / "capture_hic.tsv", sep="\t"))
    print(f"{len(pairs):,} pairs, {pairs['contact'].sum():,} of them contacts")
    methods = {
        "`score`": lambda by: pyreg.coaccess(cells, groupby=by),
        "`--score states`": lambda by: pyreg.coaccess(cells, groupby=by, score="states"),
    }
    if find_spec("circe"):
        from coaccess_circe import circe_links

        methods["CIRCE"] = lambda by: circe_links(cells, by)
    rows = [
        [name, *(f"{auroc(pairs, method(by)):.3f}" for by in ("all", "lineage"))]
        for name, method in methods.items()
    ]
    is_open = pd.Series(np.ravel((cells.X > 0).mean(axis=0)), cells.var_names)
    dull = pairs.index.to_frame(index=False)
    dull["score"] = dull["peak1"].map(is_open) * dull["peak2"].map(is_open)
    rows.append(["the product of the peaks' accessibilities", f"{auroc(pairs, dull):.3f}", ""])
    print_table(["ranked by", "all cells together", "by lineage"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
