"""Reproducibility on data/pbmc: overlap of the strongest links between random halves of the cells.

Pairs that one fragment could join are left out: they would agree for that reason alone.
Needs circe-py and scikit-learn.
"""

import logging
from functools import partial

import anndata
import numpy as np
import pandas as pd
from coaccess_circe import KEY, circe_links
from common import DATA, print_table

import pyreg
from pyreg.core.thresholds import LONGEST_FRAGMENT

DENSITIES = (0.01, 0.025, 0.05)


def strongest(links: pd.DataFrame, peaks: pd.DataFrame, count: int) -> set[tuple[str, ...]]:
    gap = peaks["start"][links["peak2"]].to_numpy() - peaks["end"][links["peak1"]].to_numpy()
    links = links[gap >= LONGEST_FRAGMENT]
    positive = links[links["score"] > 0].sort_values("score", ascending=False, kind="stable")
    return set(positive.groupby("group").head(count)[KEY].itertuples(index=False, name=None))


def main() -> None:
    logging.getLogger("pyreg").setLevel(logging.ERROR)
    cells = anndata.read_h5ad(DATA / "pbmc/atac.h5ad")
    cells = cells[cells.obs["celltype"].isin(cells.obs["celltype"].value_counts().index[:4])]
    cells = cells[:, cells.var.sort_values(["chrom", "start"]).index]
    first = np.random.default_rng(0).random(cells.n_obs) < 0.5
    pairs = pyreg.coaccess(cells, groupby="celltype").attrs["pyreg"]["checks"]["pairs"]
    methods = {name: partial(pyreg.coaccess, preset=name) for name in ("default", "jrim", "cicero")}
    rows = []
    for name, method in (methods | {"CIRCE": circe_links}).items():
        halves = [method(cells[half].copy(), groupby="celltype") for half in (first, ~first)]
        rows.append([name])
        for density in DENSITIES:
            a, b = (strongest(links, cells.var, int(density * pairs)) for links in halves)
            short = min(len(a), len(b)) < 4 * int(density * pairs)
            rows[-1].append(f"{len(a & b) / len(a | b):.2f}" + " (too few links)" * short)
    print_table(["Jaccard index", *(f"top {density:.1%}" for density in DENSITIES)], rows)


if __name__ == "__main__":
    main()
