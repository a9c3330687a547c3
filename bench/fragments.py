"""Fragments to a matrix, against SnapATAC2's import and count, with the counts compared.

The PBMC fragments and peaks are repeated on further contigs, so the matrix grows with the file.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pysam
from common import DATA, print_table, run_measured
from scipy import sparse

from pyreg.model.intervals import PLACE, Intervals

# Each reads the files in the working folder, and saves its matrix and the seconds after imports.
START = """
import os, sys, time, numpy, scipy.sparse
os.chdir(sys.argv[1])
threads = int(os.environ["RAYON_NUM_THREADS"])
"""
END = """
seconds = time.perf_counter() - start
numpy.savez("run.npz", seconds=seconds, cells=list(names), peaks=list(peaks))
scipy.sparse.save_npz("counts.npz", counts, compressed=False)
"""
READERS = {
    "pyreg": """
from pyreg.core.record import Record
from pyreg.io.cells.read import read_cells
start = time.perf_counter()
cells = read_cells(
    "fragments.tsv.gz", Record("bench"), peaks="peaks.bed", obs="cells.txt", threads=threads
)
counts, names, peaks = cells.matrix, cells.obs.index, cells.peaks.names
""",
    "SnapATAC2": """
import snapatac2
start = time.perf_counter()
sizes = {line.split()[0]: 250_000_000 for line in open("peaks.bed")}
imported = snapatac2.pp.import_fragments(
    "fragments.tsv.gz", sizes, min_num_fragments=0, sorted_by_barcode=False, whitelist="cells.txt"
)
cells = snapatac2.pp.make_peak_matrix(imported, peak_file="peaks.bed", counting_strategy="fragment")
counts, names, peaks = cells.X, cells.obs_names, cells.var_names
""",
}


def write_inputs(folder: Path, copies: int) -> tuple[int, pd.Index, pd.Series]:
    """The number of fragments, the cells, and by peak whether a fragment reaches into another."""
    adata = anndata.read_h5ad(DATA / "pbmc/atac.h5ad")
    (folder / "cells.txt").write_text("\n".join(adata.obs_names) + "\n")
    with pysam.BGZFile(str(DATA / "pbmc/fragments.tsv.gz"), "rb") as file:
        text = file.read()
    with pysam.BGZFile(str(folder / "fragments.tsv.gz"), "wb") as file:
        for copy in range(copies):
            file.write(text.replace(b"chr", b"c%d_" % copy))
    own = adata.var[PLACE].astype({"chrom": str})
    parts = [own.assign(chrom=own["chrom"].str.replace("chr", f"c{n}_")) for n in range(copies)]
    peaks = Intervals.of(pd.concat(parts))
    peaks.frame().to_csv(folder / "peaks.bed", sep="\t", header=False, index=False)

    rows = pd.read_table(DATA / "pbmc/fragments.tsv.gz", names=PLACE, usecols=range(3))
    fragment, peak = Intervals.of(rows).overlap_pairs(own)
    is_shared = np.isin(np.arange(len(own)), peak[np.bincount(fragment)[fragment] > 1])
    return copies * len(rows), adata.obs_names, pd.Series(np.tile(is_shared, copies), peaks.names)


def run(python: str, reader: str, folder: Path, cells: pd.Index, peaks: pd.Index) -> tuple:
    """Seconds without and with imports, peak GB, and the counts in the given order."""
    measured = run_measured([python, "-c", START + READERS[reader] + END, folder])
    saved, counts = np.load(folder / "run.npz"), sparse.load_npz(folder / "counts.npz")
    counts = counts.tocoo()  # SnapATAC2 has no row for a cell without fragments
    at = (
        cells.get_indexer(saved["cells"])[counts.row],
        peaks.get_indexer(saved["peaks"])[counts.col],
    )
    counts = sparse.csr_array((counts.data.astype(np.int32), at), (len(cells), len(peaks)))
    return float(saved["seconds"]), *measured, counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapatac2", help="the Python of an environment that has SnapATAC2")
    parser.add_argument("--copies", type=int, default=30)
    parser.add_argument("--threads", default="2")
    arguments = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = arguments.threads
    with tempfile.TemporaryDirectory() as name:
        lines, cells, is_shared = write_inputs(Path(name), arguments.copies)
        *own, ours = run(sys.executable, "pyreg", Path(name), cells, is_shared.index)
        *peer, theirs = run(arguments.snapatac2, "SnapATAC2", Path(name), cells, is_shared.index)
    # SnapATAC2 counts a fragment in every peak that it reaches, and pyreg in one.
    surplus = theirs - ours
    assert surplus.min() == 0 and surplus[:, ~is_shared.to_numpy()].count_nonzero() == 0
    print(f"{lines:,} fragments, {len(cells):,} cells, {len(is_shared):,} peaks. The counts are")
    print(f"equal in all {(~is_shared).sum():,} peaks that share no fragment with another.\n")
    rows = [["pyreg", *own], ["SnapATAC2", *peer], ["ratio", *np.divide(peer, own).tolist()]]
    print_table(["reader", "seconds", "with imports", "peak GB"], rows)


if __name__ == "__main__":
    main()
