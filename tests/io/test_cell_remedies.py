"""What a message of the cell readers advises, works."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from reference.two_samples import COUNTS, NAMES, PEAKS, fragments, matrix, run_folder
from scipy.io import mmwrite

from pyreg.core.errors import InputError
from pyreg.core.per_sample import per_sample
from pyreg.io.cells.pairing import with_rna
from pyreg.io.cells.read import read_cells, read_peak_set, read_rna

pytestmark = pytest.mark.filterwarnings("ignore:.*not unique")

GENES = list("ABCDEFGHIJKL")


@pytest.fixture
def follow(record):
    """Each step is a source, keywords and the advice. The last has none, and gives the counts."""

    def steps(*given, reader=read_cells, cells=20):
        for source, how, advice in given[:-1]:
            with pytest.raises(InputError, match=advice):
                reader(source, record, **how)
        (assay,) = reader(given[-1][0], record, **given[-1][1]).assays.values()
        np.testing.assert_array_equal(assay.matrix.toarray(), COUNTS[:cells])

    return steps


def test_fragments(follow, tmp_path):
    path, obs = fragments(tmp_path / "a.tsv", "ctrl"), matrix("ctrl").obs
    follow(
        (path, {}, "need `peaks` and `obs`"),
        (path, {"peaks": PEAKS}, "need `obs`"),
        (path, {"peaks": PEAKS, "obs": obs, "layer": "a"}, "and no `layer`"),
        (matrix("ctrl"), {"peaks": PEAKS}, "or a Cell Ranger folder"),
        (path, {"peaks": PEAKS, "obs": obs}),
    )
    follow((run_folder(tmp_path, "ctrl"), {"peaks": PEAKS}))


def test_files_that_need_unpacking_or_saving_anew(follow, tmp_path):
    (adata := matrix("ctrl")).write_h5ad(plain := tmp_path / "a.h5ad")
    (packed := tmp_path / "a.h5ad.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (seurat := tmp_path / "a.rds").touch()
    follow((packed, {}, "run gunzip"), (seurat, {}, "as h5ad"), (plain, {}))
    for sample in "ab":
        mmwrite(tmp_path / f"{sample}_matrix.mtx", adata.X.T)
    (tmp_path / "barcodes.tsv").write_text("\n".join(adata.obs_names) + "\n")
    (tmp_path / "peaks.txt").write_text("\n".join(NAMES) + "\n")
    follow((tmp_path, {}, "give one of them"), (tmp_path / "a_matrix.mtx", {}))


@pytest.mark.parametrize("name", ["imported.h5ad", "set.h5ads"])
def test_snapatac2s_files_without_a_matrix(name, follow, tmp_path):
    own = matrix("ctrl")
    anndata.AnnData(obs=own.obs, obsm={"fragment_paired": own.X}).write_h5ad(
        path := tmp_path / name
    )
    with h5py.File(path, "r+") as file:
        del file["var"]
    follow(
        (path, {}, "with `peaks` and this file as `obs`"),
        (fragments(tmp_path / "a.tsv", "ctrl"), {"peaks": PEAKS, "obs": path}),
    )


@pytest.mark.parametrize("values", [None, COUNTS[:20] - 0.5, COUNTS[:20] + 1.5])
def test_counts_in_a_layer(values, follow):
    own = matrix("ctrl")
    adata = anndata.AnnData(values, own.obs, own.var, layers={"umi": own.X})
    follow((adata, {}, r"their layer \(umi\) with `layer`"), (adata, {"layer": "umi"}))
    follow(
        (adata, {"linear": True, "signed": True}, r"their layer \(umi\) with `rna_layer`"),
        (adata, {"linear": True, "layer": "umi"}),
        reader=read_rna,
    )


def test_samples_with_other_peaks_or_genes(follow, tmp_path, record):
    moved = matrix("stim", features=[name.replace("chr1", "chr2") for name in NAMES])
    files = [fragments(tmp_path / f"{sample}.tsv", sample) for sample in ("ctrl", "stim")]
    follow(
        ([matrix("ctrl"), moved], {}, "fragments with one set of `peaks` and `obs`"),
        (files, {"peaks": PEAKS, "obs": [matrix("ctrl"), moved]}),
        cells=40,
    )
    ctrl, stim = (matrix(sample, features=GENES) for sample in ("ctrl", "stim"))
    follow(
        ([ctrl[:, :6], stim[:, 5:]], {}, "with all its genes"),
        ([ctrl, stim], {}),
        reader=read_rna,
        cells=40,
    )
    with pytest.raises(InputError, match=r"one BED file .* or their matrices"):
        read_peak_set(per_sample(files), record)
    assert list(read_peak_set(per_sample([matrix("ctrl"), matrix("stim")]), record).names) == NAMES


def test_labels_and_the_rna_of_other_cells(record):
    def paired(atac, rna):
        both = read_cells(atac, record), read_rna(rna, record)
        return with_rna(*both, ["type"], one_file=False, own_labels=True)

    atac, rna = matrix("ctrl"), matrix("ctrl", features=GENES)
    with pytest.raises(InputError, match="give their labels with `obs`"):
        read_cells(anndata.AnnData(atac.X, atac.obs[[]], atac.var), record).labels("type")
    atac.obs["type"], rna.obs["type"] = list("ab") * 10, list("ba") * 10
    listed = read_cells(anndata.AnnData(atac.X, atac.obs[[]], atac.var), record, obs=atac)
    assert list(listed.labels("type")) == list("ab") * 10

    with pytest.raises(InputError, match=r"give them other names; .* drop the RNA's column"):
        paired(atac, rna)
    assert len(paired(atac, anndata.AnnData(rna.X, rna.obs[[]], rna.var))) == 20
    rna.obs_names = "rna_" + rna.obs_names
    assert len(paired(atac, rna)) == 40

    atac.obs_names = rna.obs_names = pd.RangeIndex(20).astype(str)
    with pytest.raises(InputError, match="give the RNA its own group"):
        paired(atac, anndata.AnnData(rna.X, rna.obs[[]], rna.var))
    assert len(paired(atac, rna)) == 40
