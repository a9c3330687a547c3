"""`link-genes`: its false share, its links in cortex, its speed against a peer, and its memory.

Usage: python bench/link_genes.py WHICH, which is one of
accuracy, large, cortex, speed [CELLS PEAKS GENES], memory FOLDER
"""

import logging
import os
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import DATA, PYREG, best_time, print_table, run_measured
from scipy import sparse

import pyreg
from pyreg.core.log import log
from pyreg.simulate.multiome import simulate_multiome

THREADS = 2


def shuffled(rna: anndata.AnnData, seed: int) -> anndata.AnnData:
    order = np.random.default_rng(seed).permutation(len(rna))
    return anndata.AnnData(rna.X[order], rna.obs, rna.var)


def accuracy() -> None:
    rows = []
    for name, design, options in [
        ("one group", {}, {}),
        ("one group, `--states 0`", {}, {"states": 0}),
        ("one contig", {"contigs": 1}, {}),
        ("four types, not named", {"groups": 4}, {}),
        ("four types", {"groups": 4}, {"groupby": "group"}),
    ]:
        calls, by_chance = [], 0
        for seed in range(10):
            made = simulate_multiome(**design, seed=seed)
            keywords = {"genes": made.genes, "covariates": "batch", "threads": 1, **options}
            table = pyreg.link_genes(made.atac, rna=made.rna, **keywords)
            calls.append(table[table["q"] <= 0.1].merge(made.truth.assign(true=1), how="left"))
            null = pyreg.link_genes(made.atac, rna=shuffled(made.rna, seed), **keywords)
            by_chance += (null["q"] <= 0.1).sum()
        found = pd.concat(calls)
        for kind, own in found.groupby(found["group"].str.replace(r"type\d", "each", regex=True)):
            rows.append([name, kind, own["true"].count(), own["true"].isna().sum(), by_chance])
    print_table(["", "rows", "true calls", "false calls", "any call, shuffled"], rows)


def large() -> None:
    """One group that is scored in parts."""
    design = {"groups": 3, "contigs": 8, "accessibility": 0.1, "expression": 0.6, "seed": 1}
    made = simulate_multiome(48_000, 12_000, 2_500, 400, **design)
    table = pyreg.link_genes(made.atac, rna=made.rna, genes=made.genes, covariates="batch")
    calls = table.query("group == 'all' and q <= 0.1")
    print_table(["planted", "calls", "true"], [[400, len(calls), len(calls.merge(made.truth))]])


def cortex() -> None:
    atac, rna = (anndata.read_h5ad(DATA / f"cortex/{name}.h5ad") for name in ("atac", "rna"))
    keywords = {"genes": DATA / "cortex/tss.bed.gz", "covariates": "batch", "threads": 1}
    rows = []
    for groupby in (None, "celltype"):
        table = pyreg.link_genes(atac, rna=rna, groupby=groupby, **keywords)
        null = pyreg.link_genes(atac, rna=shuffled(rna, 0), groupby=groupby, **keywords)
        is_type = table["group"].isin(atac.obs["celltype"])
        for kind, own in table.groupby(table["group"].mask(is_type, "each")):
            near, passes, high = own["distance"] <= 10_000, own["q"] <= 0.1, own["z"] > 2
            counts = [f"{passes[side].sum():,} of {side.sum():,}" for side in (near, ~near)]
            rows.append([groupby, kind, *counts, high[near].mean() / high[~near].mean()])
        rows.append([groupby, "any, shuffled", (null["q"] <= 0.1).sum(), "", ""])
    print_table(["groupby", "rows", "q ≤ 0.1 within 10 kb", "farther", "z > 2, near ÷ far"], rows)


def speed(cells: int = 10_000, peaks: int = 100_000, genes: int = 15_000) -> None:
    """Both start from cells x features CSR matrices in memory, as AnnData holds them."""
    os.environ["RAYON_NUM_THREADS"] = str(THREADS)
    from fast_kendall_sc import batch_kendall_tau

    made = simulate_multiome(cells, peaks, genes, contigs=22, accessibility=0.04, expression=0.15)

    def ours() -> pd.DataFrame:
        return pyreg.link_genes(made.atac, rna=made.rna, genes=made.genes, threads=THREADS)

    pairs = ours().query("group == 'all'")
    gene = made.rna.var_names.get_indexer(pairs["gene"])
    peak = made.atac.var_names.get_indexer(pairs["peak"])
    binary = made.atac.X.sign()
    peer, own = (
        best_time(lambda: batch_kendall_tau(made.rna.X, binary, gene, peak)),
        best_time(ours),
    )
    header = ["pairs", "ATAC counts", "RNA counts", "fast-kendall-sc, s", "pyreg, s", "ratio"]
    print_table(header, [[len(pairs), binary.nnz, made.rna.X.nnz, peer, own, peer / own]])


def memory(folder: Path, peaks: int = 200_000, copies: int = 20) -> None:
    """80,000 cells, as copies of 4,000."""
    folder.mkdir(parents=True, exist_ok=True)
    atac, rna, genes = folder / "atac.h5ad", folder / "rna.h5ad", folder / "genes.bed"
    if not genes.exists():
        design = {"groups": 13, "contigs": 22, "accessibility": 0.025, "expression": 0.12}
        made = simulate_multiome(4_000, peaks, 20_000, **design)
        for path, own in [(atac, made.atac), (rna, made.rna)]:
            obs = pd.concat(own.obs.rename(index=f"{{}}-{k}".format) for k in range(copies))
            anndata.AnnData(sparse.vstack([own.X] * copies), obs, own.var).write_h5ad(path)
            print(f"{path}: {own.X.nnz * copies:,} counts", file=sys.stderr)
        made.genes.to_csv(genes, sep="\t", header=False, index=False)
    command = [*PYREG, "link-genes", atac, "--rna", rna, "--genes", genes, "--covariates", "batch"]
    command += ["--threads", THREADS, "-o", folder / "pairs.parquet"]
    runs = {"one group": [], "13 groups": ["--groupby", "group"]}
    rows = [[name, *run_measured(command + more)] for name, more in runs.items()]
    print_table(["", "whole command, s", "peak memory, GB"], rows)


if __name__ == "__main__":
    log.setLevel(logging.ERROR)
    which, *rest = sys.argv[1:]
    if which == "memory":
        memory(Path(rest[0]))
    else:
        {"accuracy": accuracy, "large": large, "cortex": cortex, "speed": speed}[which](
            *map(int, rest)
        )
