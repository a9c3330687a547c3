"""Time and peak memory of the commands that take single cells, as the cells grow to a million.

Usage: python bench/million.py FOLDER CELLS [COMMAND ...]

The inputs are made once and stay in FOLDER: 2 GB for the genome, and 10 kB a cell.
"""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from common import PYREG, print_table, run_measured

from pyreg.core.parallel import batches

PEAKS, GENES, COUNTS, TYPES, DONORS = 100_000, 20_000, 1_000, 13, 20
CONTIGS, SPACING, WIDTH, THREADS = 20, 20_000, 500, 2
PEAKS_PER_GENE, POOL = PEAKS // GENES, 1 << 20
COMMANDS = {
    "coaccess": "--groupby celltype -o {out}.parquet",
    "link-genes": "--rna {rna} --genes {genes} --groupby celltype --covariates donor "
    "-o {out}.parquet",
    "tf-activity": "--genome {genome} --motifs jaspar -o {out}.h5ad",
    "contrast": "--rna {rna} --genes {genes} --genome {genome} --motifs jaspar "
    "--groupby celltype --donor donor -o {out}",
}


def places() -> pd.DataFrame:
    contig, number = np.divmod(np.arange(PEAKS), PEAKS // CONTIGS)
    start = number * SPACING + np.random.default_rng(0).integers(SPACING - WIDTH, size=PEAKS)
    chrom = [f"chr{k + 1}" for k in contig]
    return pd.DataFrame({"chrom": chrom, "start": start, "end": start + WIDTH})


def write_reference(genome: Path, genes: Path) -> None:
    """Random sequence, and a gene at every fifth peak."""
    rng, letters = np.random.default_rng(0), np.frombuffer(b"ACGT", np.uint8)
    with genome.open("wb") as file:
        for contig in range(CONTIGS):
            lines = letters[rng.integers(4, size=(PEAKS // CONTIGS, SPACING + 1), dtype=np.uint8)]
            lines[:, -1] = ord("\n")
            file.write(f">chr{contig + 1}\n".encode() + lines.tobytes())
    bed = places()[::PEAKS_PER_GENE].assign(name=[f"G{k}" for k in range(GENES)], n=0, strand="+")
    bed.to_csv(genes, sep="\t", header=False, index=False)


@contextmanager
def growing_matrix(path: Path, obs: pd.DataFrame, names: list[str]) -> Iterator[h5py.Group]:
    """The empty X of a new h5ad, which gets its name when it is whole."""
    partial = path.with_suffix(".partial")
    var = pd.DataFrame(index=pd.Index(names, dtype=object))
    anndata.AnnData(obs=obs, var=var).write_h5ad(partial)
    with h5py.File(partial, "a") as root:
        matrix = root.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = len(obs), len(names)
        for name, dtype in [("data", np.uint8), ("indices", np.int32), ("indptr", np.int64)]:
            size = int(name == "indptr")
            matrix.create_dataset(name, (size,), dtype, maxshape=(None,), chunks=(1 << 16,))
        yield matrix
    partial.rename(path)


def append(matrix: h5py.Group, draws: np.ndarray, cells: int) -> None:
    """Each draw is a count, numbered cell x columns + column."""
    columns = int(matrix.attrs["shape"][1])
    entries, counts = np.unique(draws, return_counts=True)
    ends = len(matrix["data"]) + np.searchsorted(entries, columns * np.arange(1, cells + 1))
    new = {"data": counts.clip(0, 255), "indices": entries % columns, "indptr": ends}
    for name, values in new.items():
        matrix[name].resize(len(matrix[name]) + len(values), axis=0)
        matrix[name][-len(values) :] = values.astype(matrix[name].dtype)


def write_cells(
    atac_path: Path, rna_path: Path, cells: int, at: pd.DataFrame, genes: list[str], counts: int
) -> None:
    """Types differ in a fifth of the features, and depths vary about `counts`.

    Every twentieth peak is an enhancer: a third of its counts bring one of its neighbour's, and
    one of the nearest gene's.
    """
    rng = np.random.default_rng(0)

    def pools(features: int) -> np.ndarray:
        changes = rng.normal(size=(TYPES, features)) * (rng.random((TYPES, features)) < 0.2)
        rates = np.exp(rng.normal(0, 0.8, features) + changes)
        return np.int32([rng.choice(features, POOL, p=own / own.sum()) for own in rates]).ravel()

    def draw(pool: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depths = (counts * rng.lognormal(-0.08, 0.4, len(kinds))).astype(int)
        cell = np.arange(len(kinds), dtype=np.int32).repeat(depths)
        return cell, pool[(kinds * POOL).repeat(depths) + rng.integers(POOL, size=len(cell))]

    peak_pools, gene_pools = pools(len(at)), pools(len(genes))
    kinds = rng.integers(TYPES, size=cells)
    labels = {
        "celltype": pd.Categorical.from_codes(kinds, [f"type{k}" for k in range(TYPES)]),
        "donor": pd.Categorical.from_codes(
            np.arange(cells) * DONORS // cells, [f"donor{k}" for k in range(DONORS)]
        ),
    }
    obs = pd.DataFrame(labels, pd.Index([f"cell{k:012}-1" for k in range(cells)], dtype=object))
    peaks = [f"{chrom}:{start}-{end}" for chrom, start, end in at.to_numpy()]
    with (
        growing_matrix(atac_path, obs, peaks) as atac,
        growing_matrix(rna_path, obs, genes) as rna,
    ):
        for span in batches(cells, 2_000):
            cell, peak = draw(peak_pools, kinds[span])
            acts = np.flatnonzero(peak % 20 == 1)[::3]
            opened = cell * len(at) + peak
            append(atac, np.append(opened, opened[acts] + 1), span.stop - span.start)
            driven = cell[acts] * len(genes) + peak[acts].astype(int) * len(genes) // len(at)
            cell, gene = draw(gene_pools, kinds[span])
            append(rna, np.append(cell * len(genes) + gene, driven), span.stop - span.start)


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main(folder: Path, cells: int, commands: list[str]) -> None:
    own = folder / str(cells)
    own.mkdir(parents=True, exist_ok=True)
    genome, genes = folder / "genome.fa", folder / "genes.bed"
    atac, rna = own / "atac.h5ad", own / "rna.h5ad"
    if not genes.exists():
        write_reference(genome, genes)
    if not atac.exists():
        write_cells(atac, rna, cells, places(), [f"G{k}" for k in range(GENES)], COUNTS)
    rows = []
    for name in commands:
        files = {"rna": rna, "genome": genome, "genes": genes, "out": own / name}
        options = [word.format(**files) for word in COMMANDS[name].split()]
        before = cpu_seconds()
        measured = run_measured([*PYREG, name, atac, *options, "--threads", THREADS])
        rows.append([f"`{name}`", *measured, cpu_seconds() - before])
    print_table([f"{cells:,} cells", "seconds", "peak memory, GB", "CPU seconds"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or list(COMMANDS))
