"""Time and peak memory of loading an atlas, against anndata, and of counting fragments."""

import argparse
import sys
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from common import DATA, print_table, run_measured

PEAKS, DENSITY = 436_000, 0.015
READ = (
    "import sys; from pyreg.core.record import Record; from pyreg.io.cells.read import read_cells; "
    "read_cells(sys.argv[1], Record('bench'), **dict(zip(('peaks', 'obs'), sys.argv[2:])))"
)
PEER = "import sys, anndata; anndata.read_h5ad(sys.argv[1])"


def write_atlas(path: Path, cells: int, layout: str) -> int:
    """Random float32 counts, as Scanpy stores them; one block of rows is repeated."""
    names = [f"chr{i % 20 + 1}:{i * 300}-{i * 300 + 200}" for i in range(PEAKS)]
    obs = pd.DataFrame(index=[f"cell{i}" for i in range(cells)])
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=names)).write_h5ad(path)
    rows, columns = (cells, PEAKS) if layout == "csr" else (PEAKS, cells)
    rng, width = np.random.default_rng(0), round(DENSITY * columns)
    block = np.sort([rng.choice(columns, width, replace=False) for _ in range(1000)]).ravel()
    values = rng.integers(1, 5, len(block)).astype(np.float32)
    with h5py.File(path, "a") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": f"{layout}_matrix", "encoding-version": "0.1.0"})
        group.attrs["shape"] = (cells, PEAKS)
        group["indptr"] = np.arange(rows + 1, dtype=np.int32) * width
        for name, part in [("indices", block.astype(np.int32)), ("data", values)]:
            dataset = group.create_dataset(name, rows * width, part.dtype)
            for start in range(0, rows * width, len(part)):
                dataset[start : start + len(part)] = part[: rows * width - start]
    return rows * width


def atlas_rows(folder: Path, cells: int, layout: str) -> list[list[object]]:
    path = folder / "atlas.h5ad"
    label = f"h5ad, {layout.upper()}, {write_atlas(path, cells, layout) / 1e6:.0f} million entries"
    readers = {"pyreg": READ, "anndata": PEER}
    return [
        [label, name, *run_measured([sys.executable, "-c", code, path])]
        for name, code in readers.items()
    ]


def fragment_rows(folder: Path) -> list[list[object]]:
    """The PBMC fragments repeated: the file grows, and the matrix does not."""
    adata = anndata.read_h5ad(DATA / "pbmc/atac.h5ad")
    adata.var.to_csv(peaks := folder / "peaks.csv")
    adata.obs.to_csv(obs := folder / "obs.csv")
    original, rows = DATA / "pbmc/fragments.tsv.gz", []
    lines = len(pd.read_csv(original, sep="\t", header=None, usecols=[1]))
    for copies in (3, 30):
        (path := folder / "fragments.tsv.gz").write_bytes(original.read_bytes() * copies)
        measured = run_measured([sys.executable, "-c", READ, path, peaks, obs])
        rows.append([f"{copies * lines / 1e6:.1f} million fragments", "pyreg", *measured])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["csr", "csc", "fragments"])
    parser.add_argument("--cells", type=int, default=80_000)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        for kind in arguments.inputs:
            if kind == "fragments":
                rows += fragment_rows(Path(name))
            else:
                rows += atlas_rows(Path(name), arguments.cells, kind)
    print_table(["input", "reader", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
