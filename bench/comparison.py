"""CCANs and differential genes against planted hubs, gene activity against RNA, and the cost."""

import argparse
import logging
import tempfile
from itertools import cycle
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import DATA, PYREG, print_table, run_measured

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
                found = pyreg.compare(links, genes=genes, **settings).activity.query("differential")
                called = set(zip(found["gene"], found["group"], strict=True))
                counts += [len(called), len(called & planted)]
            totals += counts
        rows.append([name, *totals.tolist()])
    print_table(["hubs", "planted", "called", "right", "called by JRIM's rule", "right"], rows)


def write_links(folder: Path, count: int) -> int:
    """13 groups, each with a random third of the same pairs, and a gene at every 20th peak."""
    rng, peaks = np.random.default_rng(0), random_peaks(count, contigs=1)
    names = "chr1:" + peaks["start"].astype(str) + "-" + peaks["end"].astype(str)
    left, step = np.nonzero(rng.random((count - 60, 60)) < 0.1)
    pair, group = np.nonzero(rng.random((len(left), 13)) < 1 / 3)
    links = {
        "peak1": pd.Categorical.from_codes(left[pair], names),
        "peak2": pd.Categorical.from_codes((left + step + 1)[pair], names),
        "group": pd.Categorical.from_codes(group, [f"tissue{k}" for k in range(13)]),
        "score": rng.exponential(0.02, len(pair)),
        "q": rng.random(len(pair)),
    }
    pd.DataFrame(links).to_parquet(folder / "links.parquet")
    peaks[::20].assign(gene=names, strand="+").to_csv(folder / "genes.csv", index=False)
    return len(pair)


def cost() -> None:
    rows = []
    for peaks in (43_600, 436_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            links = write_links(folder, peaks)
            for label, command, *rest in [
                (
                    "compare",
                    "compare",
                    "--max-q=1",
                    "--genes",
                    folder / "genes.csv",
                    "-o",
                    folder / "out",
                ),
                (
                    "ccans, one group",
                    "ccans",
                    "--group=tissue0",
                    "--max-q=1",
                    "-o",
                    folder / "ccans.tsv",
                ),
            ]:
                measured = run_measured([*PYREG, command, folder / "links.parquet", *rest])
                rows.append([label, f"{peaks:,}", f"{links:,}", *measured])
    print_table(["command", "peaks", "links", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    parts = {"modules": modules, "activity": activity, "differential": differential, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    logging.disable()
    parts[parser.parse_args().part]()
