"""`tf-activity` against pychromvar on two threads, and its memory on an atlas.

python bench/tf_activity.py [--cells 10000 --peaks 100000 --motifs 500] [--peer-python PYTHON]
python bench/tf_activity.py --memory [--cells 80000 --peaks 436000 --open 5000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import PYREG, best_time, print_table, run_measured
from scipy import sparse

THREADS, WIDTH, TYPES, PLANTED = 2, 500, 8, 5
P_VALUE = 5e-5  # the peer's default
VARYING = 1.5  # the least standard deviation of the peer's z over the cells


def jaspar(count: int | None) -> list:
    from pyjaspar import jaspardb

    return jaspardb().fetch_motifs(collection="CORE", tax_group=["vertebrates"])[:count]


def simulate(folder: Path, cells: int, peaks: int, motifs: int | None, opened: int) -> None:
    """Random sequence, and cells that differ in depth and GC bias. Each type opens five motifs."""
    import pyreg
    from pyreg.io.cells.sparse import stack_rows

    random, library = np.random.default_rng(0), jaspar(motifs)
    (folder / "motifs.txt").write_text("".join(each.format("jaspar") for each in library))
    gc, letters = random.beta(12, 12, peaks), np.frombuffer(b"ATGC", np.uint8)
    sequences = [
        letters[2 * (random.random(WIDTH) < share) + random.integers(2, size=WIDTH)]
        .tobytes()
        .decode()
        for share in gc
    ]
    (folder / "genome.fa").write_text(">chr1\n" + "\n".join(sequences) + "\n")
    chosen = random.choice(len(library), TYPES * PLANTED, replace=False)
    planted = pyreg.read_motifs(folder / "motifs.txt").take(chosen)
    sites = pyreg.motif_scores(sequences, planted, p_value=P_VALUE) > 0
    fold = 1 + sites.reshape(peaks, TYPES, PLANTED).any(axis=2).T
    base, kinds = random.lognormal(2 * (gc - 0.5), 1), []
    for bias in (-1, 0, 1):
        rates = base * fold * np.exp(bias * gc)
        kinds += [random.choice(peaks, 1 << 22, p=rate / rate.sum()) for rate in rates]

    def cell(number: int) -> sparse.csr_array:
        pool, depth = kinds[number % len(kinds)], int(opened * random.lognormal(-0.125, 0.5))
        found, counts = np.unique(random.choice(pool, depth), return_counts=True)
        return sparse.csr_array((counts.astype(np.uint8), found, [0, len(found)]), (1, peaks))

    matrix = sparse.csr_matrix(stack_rows(map(cell, range(cells)), peaks), dtype=np.float32)
    names = [f"chr1-{start}-{start + WIDTH}" for start in range(0, peaks * WIDTH, WIDTH)]
    atac = anndata.AnnData(matrix, var=pd.DataFrame(index=pd.Index(names, dtype=object)))
    if (is_open := np.ones(cells, np.float32) @ matrix > 0).sum() < peaks:
        atac = atac[:, is_open]  # the peer divides by each peak's total
    atac.write_h5ad(folder / "cells.h5ad")
    print(f"{cells:,} cells x {atac.n_vars:,} peaks x {len(library)} motifs; {matrix.nnz:,} counts")


def peer(folder: Path) -> None:
    """Runs in a process of its own, whose libraries are held to two threads."""
    import pychromvar
    from Bio import motifs

    atac = anndata.read_h5ad(folder / "cells.h5ad")
    with (folder / "motifs.txt").open() as file:
        library = list(motifs.parse(file, "jaspar"))
    few = atac[:100, :5_000].copy()
    few = few[:, np.ravel(few.X.sum(axis=0)) > 0].copy()
    few.var["gc_bias"] = np.linspace(0, 1, few.n_vars)
    pychromvar.get_bg_peaks(few, n_jobs=THREADS)  # so that compiling it is not timed
    start = time.perf_counter()
    pychromvar.add_peak_seq(atac, str(folder / "genome.fa"))
    pychromvar.add_gc_bias(atac)
    pychromvar.match_motif(atac, library, p_value=P_VALUE)
    matched = time.perf_counter()
    pychromvar.get_bg_peaks(atac, n_jobs=THREADS)
    z = pychromvar.compute_deviations(atac, n_jobs=THREADS).X
    (folder / "times.json").write_text(json.dumps([matched - start, time.perf_counter() - matched]))
    np.savez(folder / "peer.npz", z=z, matches=atac.varm["motif_match"], gc=atac.var["gc_bias"])


def side_by_side(folder: Path, python: str) -> None:
    import pyreg
    from pyreg.core.record import Record
    from pyreg.io.cells.read import read_cells
    from pyreg.motifs.deviations import deviations

    limits = {f"{name}_NUM_THREADS": str(THREADS) for name in ("OMP", "OPENBLAS", "NUMBA")}
    subprocess.run([python, __file__, "--peer", folder], check=True, env=os.environ | limits)
    matching, scoring = json.loads((folder / "times.json").read_text())
    theirs, atac = dict(np.load(folder / "peer.npz")), anndata.read_h5ad(folder / "cells.h5ad")
    matches = sparse.csr_array(theirs["matches"])

    def scores_only() -> np.ndarray:
        return deviations(read_cells(atac, Record("bench")), matches, theirs["gc"], threads=THREADS)

    def whole() -> np.ndarray:
        files = {"genome": folder / "genome.fa", "motifs": folder / "motifs.txt"}
        return pyreg.tf_activity(atac, **files, p_value=P_VALUE, threads=THREADS).X

    rows, varying = [], np.flatnonzero(theirs["z"].std(axis=0) > VARYING)
    for name, work, seconds in [
        ("backgrounds and z, from the peer's matches", scores_only, scoring),
        ("with each tool's own motif matching", whole, matching + scoring),
    ]:
        ours, z = best_time(work, 2), work()
        r = [np.corrcoef(z[:, motif], theirs["z"][:, motif])[0, 1] for motif in varying]
        rows.append([name, seconds, ours, seconds / ours, len(r), np.median(r), min(r)])
    header = ["", "pychromvar, s", "pyreg, s", "ratio", "varying motifs", "median r", "least r"]
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    for name in ("cells", "peaks", "motifs"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--open", type=int, default=5_000, help="mean counts in a cell")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        peer(given.peer)
        return
    cells, peaks, motifs = (80_000, 436_000, None) if given.memory else (10_000, 100_000, 500)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sizes = given.cells or cells, given.peaks or peaks, given.motifs or motifs
        simulate(folder, *sizes, given.open)
        if given.memory:
            files = ["--genome", folder / "genome.fa", "--motifs", folder / "motifs.txt"]
            files += [folder / "cells.h5ad", "--output", folder / "z.h5ad"]
            measured = run_measured([*PYREG, "tf-activity", *files, "--threads", THREADS])
            print_table(["seconds", "peak memory, GB"], [measured])
        else:
            side_by_side(folder, given.peer_python)


if __name__ == "__main__":
    main()
