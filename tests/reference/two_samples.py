"""Two small samples with known counts, in each form that they may come in."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

RNG = np.random.default_rng(0)
POOL = ["".join(RNG.choice(list("ACGT"), 16)) for _ in range(35)]
# Five barcodes are cells in both droplet samples; plates use the same ones throughout.
DROPLETS, PLATES = POOL[:20] + POOL[15:], POOL[:20] * 2
SAMPLES = np.repeat(["ctrl", "stim"], 20)
PEAKS = pd.DataFrame(
    {"chrom": "chr1", "start": np.arange(12) * 5000, "end": np.arange(12) * 5000 + 500}
)
NAMES = [f"chr1:{start}-{start + 500}" for start in PEAKS["start"]]
COUNTS = RNG.integers(0, 6, (40, 12))
SPELLINGS = {
    "add.cell.ids": "{sample}_{barcode}-1",
    "ArchR": "{sample}#{barcode}-1",
    "index_unique": "{barcode}-1-{sample}",
    "no -1": "{sample}_{barcode}",
    "merge": "{barcode}-1_{number}",
    "aggr": "{barcode}-{number}",
    "make.names": "{barcode}.{number}",
    "bare": "{barcode}-1",
}


def table(spelling, barcodes=DROPLETS, **columns):
    """`row` is the cell's row of COUNTS."""
    names = [
        SPELLINGS[spelling].format(sample=sample, barcode=barcode, number=1 + (sample == "stim"))
        for sample, barcode in zip(SAMPLES, barcodes, strict=True)
    ]
    columns |= {"orig.ident": SAMPLES} if spelling == "bare" else {}
    return pd.DataFrame({"row": range(40), **columns}, names).sample(frac=1, random_state=0)


def matrix(sample, barcodes=DROPLETS, features=NAMES):
    rows = np.flatnonzero(sample == SAMPLES)
    obs = pd.DataFrame({"own": rows}, [f"{barcodes[row]}-1" for row in rows])
    return anndata.AnnData(sparse.csr_matrix(COUNTS[rows]), obs, pd.DataFrame(index=features))


def fragments(path, sample, barcodes=DROPLETS):
    """As in a real file, barcodes that are not its cells have a fragment too."""
    own = matrix(sample, barcodes)
    lines = [
        f"chr1\t{start + 100}\t{start + 200}\t{barcode}\t1\n" * count
        for start, counts in zip(PEAKS["start"], own.X.toarray().T, strict=True)
        for barcode, count in zip(own.obs_names, counts, strict=True)
    ]
    lines += [f"chr1\t10\t90\t{each}-1\t1\n" for each in POOL if f"{each}-1" not in own.obs_names]
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)("".join(lines).encode()))
    return path


def sources(form, folder, barcodes=DROPLETS, names=("ctrl", "stim")):
    """The files, the second sample's first, and the keywords that they need."""
    given = list(zip(("ctrl", "stim"), names, strict=True))[::-1]
    if form == "fragments":
        files = [fragments(folder / f"{name}_fragments.tsv", s, barcodes) for s, name in given]
        return files, {"peaks": PEAKS}
    for sample, name in given:
        matrix(sample, barcodes).write_h5ad(folder / f"{name}.h5ad")
    return [folder / f"{name}.h5ad" for _, name in given], {}


def run_folder(folder, sample, shift=0):
    (outs := folder / sample / "outs").mkdir(parents=True)
    fragments(outs / "atac_fragments.tsv.gz", sample)
    own, both = matrix(sample), sparse.csr_matrix(np.hstack([COUNTS[sample == SAMPLES]] * 2))
    peaks = [f"chr1:{start + shift}-{start + shift + 500}" for start in PEAKS["start"]]
    with h5py.File(outs / "filtered_feature_bc_matrix.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(both, name)
        file["matrix/shape"], file["matrix/barcodes"] = (24, 20), np.array(own.obs_names, "S")
        for name in ("id", "name"):
            file[f"matrix/features/{name}"] = np.array([*"ABCDEFGHIJKL", *peaks], "S")
        file["matrix/features/feature_type"] = np.repeat([b"Gene Expression", b"Peaks"], 12)
    return outs
