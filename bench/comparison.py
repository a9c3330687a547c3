"""CCANs and differential genes against planted hubs, and gene activity against RNA."""

import argparse
import logging
from itertools import cycle

import anndata
import numpy as np
import pandas as pd
from common import DATA, print_table

import pyreg
from pyreg.simulate.cells import Hub, random_hubs, random_peaks, simulate_cells


def modules() -> None:
    """A module is right, and its hub found, if they have a Jaccard index above one half."""
    counts = {"q <= 0.1 (default)": np.zeros(3), "all (--max-q 1)": np.zeros(3)}
    for seed in range(3):
        study = simulate_cells(dict.fromkeys("abc", 2000), peaks=4000, seed=seed)
        links = pyreg.coaccess(study.cells, groupby="group")
        hubs = [set(study.cells.var_names[list(h.peaks)]) for h in study.hubs if "a" in h.groups]
        for total, max_q in zip(counts.values(), [None, 1], strict=True):
            found = pyreg.ccans(links, group="a", max_q=max_q).groupby("ccan")["peak"].apply(set)
            right = sum(any(2 * len(own & hub) > len(own | hub) for hub in hubs) for own in found)
            total += len(found), right, len(hubs)
    rows = [[name, int(n), right / n, right / hubs] for name, (n, right, hubs) in counts.items()]
    print_table(["links", "modules", "share that match a hub", "share of hubs found"], rows)


def activity() -> None:
    rows = []
    for name, genes in [("pbmc", "genes_hg38.bed.gz"), ("cortex", "tss.bed.gz")]:
        cells, rna = (anndata.read_h5ad(DATA / name / f"{kind}.h5ad") for kind in ("atac", "rna"))
        expression = rna.to_df().set_axis(rna.var.get("symbol", rna.var_names).astype(str), axis=1)
        inputs = {"links": pyreg.coaccess(cells, groupby="celltype"), "genes": DATA / name / genes}
        for label, settings in {
            "promoters alone": {"min_score": 1},
            "q <= 0.1": {"max_q": 0.1},
            "default": {},
            "all links": {"max_q": 1},
        }.items():
            scores = pyreg.gene_activity(cells, **inputs, **settings).to_df()
            correlation = scores.corrwith(expression, drop=True)
            marker = scores.get("CD79A", pd.Series())[lambda s: s > 0].index
            leak = cells.obs_names[cells.obs["celltype"] == "CD4 naive T"].isin(marker)
            rows.append([name, label, len(correlation), correlation.mean(), pd.Series(leak).mean()])
    print_table(["data", "peaks", "genes", "correlation with RNA", "CD79A in naive CD4 T"], rows)


def differential() -> None:
    """Groups of unequal size, with no hub, with hubs in all groups, or with two fifths in one."""
    sizes, rows = {"a": 4000, "b": 600, "c": 4000, "d": 600}, []
    for name, patterns in {
        "none": [],
        "all shared": [list(sizes)],
        "some specific": [*[list(sizes)] * 3, ["a"], ["d"]],
    }.items():
        totals = np.zeros(5, int)
        for seed in range(3):
            peaks = random_peaks(2400, seed=seed)
            genes = peaks[::2].assign(gene=peaks.index[::2].astype(str), strand="+")
            places = random_hubs(peaks, list(sizes), 120, seed=seed)
            hubs = [Hub(h.peaks, own, 1.5) for h, own in zip(places, cycle(patterns))]
            cells = simulate_cells(sizes, peaks, hubs, seed=seed).cells
            links = pyreg.coaccess(cells, groupby="group")
            own = [hub for hub in hubs if len(hub.groups) == 1]
            planted = {(str(p), hub.groups[0]) for hub in own for p in hub.peaks if p % 2 == 0}
            counts = [len(planted)]
            for settings in [{}, {"max_q": 1, "min_z": 0.9}]:
                found = pyreg.compare(
                    links, genes=genes, upstream=0, downstream=0, **settings
                ).activity.query("differential")
                called = set(zip(found["gene"], found["group"], strict=True))
                counts += [len(called), len(called & planted)]
            totals += counts
        rows.append([name, *totals.tolist()])
    print_table(["hubs", "planted", "called", "right", "called by JRIM's rule", "right"], rows)


if __name__ == "__main__":
    parts = {"modules": modules, "activity": activity, "differential": differential}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    logging.disable()
    parts[parser.parse_args().part]()
