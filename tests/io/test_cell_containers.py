"""AnnData in its other stores, and peaks' names as R rewrites them."""

import shutil
import subprocess
import sys

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import pyreg
from pyreg.core.errors import InputError
from pyreg.io.cells.read import read_cells, read_rna
from pyreg.io.reference.regions import parse_region_names
from pyreg.model.contigs import match_contigs
from pyreg.pipeline.ledger import Ledger

pytestmark = pytest.mark.filterwarnings("ignore")

COUNTS = np.random.default_rng(0).poisson(0.7, (30, 6))
PEAKS = [f"chr1:{start}-{start + 300}" for start in range(1000, 7000, 1000)]


def annotated(values=COUNTS, names=PEAKS):
    obs = pd.DataFrame({"type": pd.Categorical(["a", "b"] * 15)}, [f"c{n}" for n in range(30)])
    matrix = sparse.csr_matrix(values.astype(np.float32))
    return anndata.AnnData(matrix, obs, pd.DataFrame(index=names), obsm={"X_lsi": COUNTS / 2})


def assert_whole(cells):
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS)
    np.testing.assert_array_equal(cells.embeddings["X_lsi"], COUNTS / 2)
    assert list(cells.labels("type")) == ["a", "b"] * 15 and list(cells.peaks.names) == PEAKS


@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
def test_zarr_and_dask(form, tmp_path, record):
    import dask.array

    adata = annotated()
    adata.X = adata.X.toarray() if form == "dense" else adata.X.asformat(form)
    adata.write_zarr(path := tmp_path / "store")
    assert_whole(read_cells(path, record))
    assert_whole(read_cells(shutil.make_archive(tmp_path / "a.zarr", "zip", path), record))
    stored = zarr.open_group(str(path), mode="r")["X"]
    on_disk = stored if form == "dense" else anndata.io.sparse_dataset(stored)
    for values in (on_disk, dask.array.from_array(adata.X, chunks=(7, 4), asarray=False)):
        assert_whole(
            read_cells(anndata.AnnData(values, adata.obs, adata.var, obsm=adata.obsm), record)
        )


def test_a_lazy_anndata(tmp_path, record):
    pytest.importorskip("xarray")
    if not hasattr(anndata.experimental, "read_lazy"):
        pytest.skip("anndata 0.12 brought read_lazy")
    annotated().write_h5ad(tmp_path / "a.h5ad")
    assert_whole(read_cells(anndata.experimental.read_lazy(tmp_path / "a.h5ad"), record))


def test_a_study_sees_a_change_deep_in_a_zarr_store(tmp_path, record):
    keys = set()
    for values in (COUNTS, COUNTS * 2):
        annotated(values).write_zarr(tmp_path / "a.zarr")
        keys.add(Ledger(tmp_path, record).key(tmp_path / "a.zarr"))
    assert len(keys) == 2


@pytest.mark.parametrize("writer", ["bytes", "h5sparse", "before 0.7"])
def test_h5ad_of_other_writers(writer, tmp_path, record):
    (adata := annotated()).write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"].attrs["encoding-type"] = np.bytes_("csr_matrix")
        if writer != "bytes":
            file["X"].attrs.clear()
            file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=COUNTS.shape)
        if writer == "before 0.7":
            file.attrs.clear()
            del file["obs"], file["var"], file["uns"]
            cells = list(zip(adata.obs_names, [0, 1] * 15, strict=True))
            file["obs"] = np.array(cells, [("index", "S3"), ("type", "i1")])
            file["var"] = np.array([(name,) for name in PEAKS], [("index", "S20")])
            file["uns/type_categories"] = np.array(["a", "b"], "S")
    assert_whole(read_cells(path, record))


def test_blosc_needs_no_import_by_the_user(tmp_path):
    annotated().write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        values = np.resize(file["X"].pop("data")[:], 5000)  # too short, it would not be packed
        file["X"].create_dataset("data", data=values, **hdf5plugin.Blosc(cname="zstd"))
    code = (
        "import sys; from pyreg.core.record import Record; from pyreg.io.cells import read; "
        "print(read.read_cells(sys.argv[1], Record('')).matrix.sum())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code, path])) == COUNTS.sum()


def with_raw(values, names, **uns):
    adata = annotated(values, names)
    adata.raw, adata.uns = adata, uns
    adata = adata[:, :2].copy()
    adata.X = COUNTS[:, :2] - 1.5
    return adata


@pytest.mark.parametrize("form", ["memory", "h5ad"])
def test_scaled_genes_give_way_to_raw(form, tmp_path, record, caplog):
    def read(adata, **how):
        if form != "memory":
            adata.write_h5ad(adata := tmp_path / "a.h5ad")
        rna = read_rna(adata, record, signed=True, linear=True, **how)
        np.testing.assert_allclose(rna.assays["rna"].matrix.toarray(), COUNTS, rtol=1e-5)
        assert list(rna.genes["gene"]) == list("ABCDEF")

    read(with_raw(COUNTS, list("ABCDEF")))
    assert "the layer 'raw' is used" in caplog.text
    read(with_raw(COUNTS, list("ABCDEF")), layer="raw")
    read(with_raw(np.log1p(COUNTS), list("ABCDEF"), log1p={"base": np.e}))
    unrecorded = with_raw(np.log1p(COUNTS), list("ABCDEF"))
    with pytest.raises(InputError, match=r"name their layer \(raw\) with `rna_layer`"):
        read(unrecorded)
    with pytest.raises(InputError, match="`expression_scale` log"):
        read(unrecorded, layer="raw")
    read(unrecorded, layer="raw", scale="log")


def test_peaks_that_were_dropped_come_back_only_on_request(record):
    with pytest.raises(InputError, match=r"name their layer \(raw\) with `layer`"):
        read_cells(with_raw(COUNTS, PEAKS), record)
    assert_whole(read_cells(with_raw(COUNTS, PEAKS), record, layer="raw"))


def test_names_as_r_rewrites_them():
    names = ["NC-000001.11-5-9", "chr4-GL456216-random-5-9", "chr1:5-9:+", "chr1.5.9", "a-b-5-9"]
    regions = parse_region_names(names, None)
    assert list(regions["chrom"]) == ["NC_000001.11", "chr4_GL456216_random", "chr1", "chr1", "a-b"]
    assert set(regions["start"]) == {5} and set(regions["end"]) == {9}
    dashed = pd.Series(["scaffold-1"])
    assert list(match_contigs(dashed, ["scaffold_1"])) == ["scaffold_1"]
    assert match_contigs(pd.Series(["scaffold-1", "scaffold_1"]), ["scaffold_1"]).isna().sum() == 1


@pytest.mark.parametrize(("first", "is_tiled"), [(1000, True), (1037, False)])
def test_granges_count_from_one(first, is_tiled, tmp_path, record):
    bed = pd.DataFrame({"chrom": "scaffold_1", "start": [first, 5000], "end": [1500, 5500]})
    names = [f"scaffold-1-{start + 1}-{end}" for _, start, end in bed.to_numpy()]
    links = pd.DataFrame({"Peak1": names[:1], "Peak2": names[1:], "coaccess": 0.5})

    def exported(links, **how):
        pyreg.export(links, "bedpe", tmp_path / "x.bedpe", **how)
        return (tmp_path / "x.bedpe").read_text().split("\t")[:3]

    assert exported(links, peaks=bed) == ["scaffold_1", str(first), "1500"]
    assert exported(links)[1] == str(first if is_tiled else first + 1)
    from_bed = links.assign(Peak1=f"scaffold_1:{first}-1500", Peak2="scaffold_1:5000-5500")
    assert exported(from_bed, peaks=annotated(COUNTS[:, :2], names))[1] == str(first)
