import gzip
import io

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmread, mmwrite

from pyreg.core.errors import InputError
from pyreg.io.cells import matrix as cell_matrix
from pyreg.io.cells import matrix_market
from pyreg.io.cells.read import has_rna, read_cells, read_rna

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*not unique")

PEAKS = ["chr2:500-900", "chr1:0-100", "chr4_GL456216_random:5-9", "NC_000001.11:7-20"]
BARCODES = [f"cell{i}" for i in range(6)]
COUNTS = np.array(
    [[1, 0, 2, 0], [0, 0, 0, 0], [3, 1, 0, 0], [0, 300, 1, 0], [1, 1, 1, 0], [0, 0, 7, 0]]
)
RNA = np.arange(12).reshape(6, 2)
LABELS = ["NK/T", "B", "NK/T", "B", "B", "B"]
FEATURES = [("ENSG1", "NA", "Gene Expression"), ("ENSG2", "SEPT2", "Gene Expression")] + [
    (name, name, "Peaks") for name in PEAKS
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(cell_matrix, "BLOCK_VALUES", 3)
    monkeypatch.setattr(matrix_market, "BLOCK_BYTES", 20)


def atac(matrix=COUNTS, names=PEAKS, **var):
    obs = pd.DataFrame({"type": LABELS}, index=BARCODES)
    return anndata.AnnData(matrix, obs=obs, var=pd.DataFrame(var, index=names))


def multiome():
    rna = anndata.AnnData(RNA, obs=pd.DataFrame({"state": list("abcdef")}, index=BARCODES))
    rna.var_names = ["NA", "SEPT2"]
    rna.obsm["X_umap"] = np.arange(12.0).reshape(6, 2)
    return mudata.MuData({"rna": rna[::-1].copy(), "ATAC": atac(sparse.csr_matrix(COUNTS))})


def write_folder(folder, matrix, features, prefix=""):
    text = io.BytesIO()
    mmwrite(text, sparse.coo_array(matrix), comment="made by a test", symmetry="general")
    (folder / f"{prefix}matrix.mtx.gz").write_bytes(gzip.compress(text.getvalue()))
    (folder / f"{prefix}barcodes.tsv").write_text("\r\n".join(BARCODES))
    (folder / f"{prefix}features.tsv").write_text("".join("\t".join(f) + "\n" for f in features))
    return folder


def write_tenx(path):
    matrix = sparse.csc_array(np.hstack([RNA, COUNTS]).T)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"] = np.array(BARCODES, "S")
        for name, values in zip(("id", "name", "feature_type"), np.array(FEATURES).T, strict=True):
            file[f"matrix/features/{name}"] = values.astype("S")
    return path


def rows_of(peaks):
    return peaks.frame().set_axis(peaks.names).reset_index().to_numpy().tolist()


def assert_clean(cells):
    assert cells.matrix.format == "csr"
    assert (cells.matrix.dtype, cells.matrix.indices.dtype) == (np.uint16, np.int32)
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS)
    assert list(cells.obs.index) == BARCODES
    assert rows_of(cells.peaks) == [
        [PEAKS[0], "chr2", 500, 900],
        [PEAKS[1], "chr1", 0, 100],
        [PEAKS[2], "chr4_GL456216_random", 5, 9],
        [PEAKS[3], "NC_000001.11", 7, 20],
    ]


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array])
@pytest.mark.parametrize("layer", [None, "counts"])
def test_anndata_in_memory_on_disk_and_backed(form, layer, tmp_path, record):
    adata = atac(form(COUNTS.astype(np.float32)))
    if layer:
        adata.layers[layer], adata.X = adata.X, -np.ones(COUNTS.shape)
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for source in (adata, tmp_path / "a.h5ad", backed):
        cells = read_cells(source, record, layer=layer)
        assert_clean(cells)
        assert list(cells.labels("Type")) == LABELS


def test_a_view_of_a_backed_file_gives_its_own_cells(tmp_path, record):
    atac(sparse.csr_matrix(COUNTS)).write_h5ad(tmp_path / "a.h5ad")
    view = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")[2:5]
    np.testing.assert_array_equal(read_cells(view, record).matrix.toarray(), COUNTS[2:5])


@pytest.mark.parametrize("seed", range(20))
def test_untidy_sparse_matrices_are_tidied_and_left_unchanged(seed, record):
    rng = np.random.default_rng(seed)
    form, (rows, columns) = [(sparse.csr_matrix, (6, 4)), (sparse.csc_matrix, (4, 6))][seed % 2]
    indptr = np.cumsum([0, *rng.integers(0, 7, rows)])
    dtype = ["u1", "i8", "f4", "f8", "?"][seed % 5]
    data = (rng.choice([0, 1, 2.5, 200], indptr[-1])).astype(dtype)
    indices = rng.integers(0, columns, indptr[-1])
    expected = form((data.astype(float), indices.copy(), indptr), shape=(6, 4)).toarray()
    adata = atac(form((data.copy(), indices.copy(), indptr), shape=(6, 4)))
    listed = pd.DataFrame(index=rng.permutation(BARCODES)[:4])
    matrix = read_cells(adata, record, obs=listed).matrix
    np.testing.assert_array_equal(matrix.toarray(), expected[np.isin(BARCODES, listed.index)])
    assert matrix.has_canonical_format
    assert matrix.data.all()
    np.testing.assert_array_equal(adata.X.data, data)
    np.testing.assert_array_equal(adata.X.indices, indices)


@pytest.mark.parametrize("form", ["mudata", "h5mu", "h5", "folder", "geo", "transposed"])
def test_multiome(form, tmp_path, record):
    both = np.hstack([RNA, COUNTS])
    if form == "h5mu":
        multiome().write(source := tmp_path / "m.h5mu")
    else:
        source = {
            "mudata": multiome,
            "h5": lambda: write_tenx(tmp_path / "m.h5"),
            "folder": lambda: write_folder(tmp_path, both.T, FEATURES),
            "geo": lambda: write_folder(tmp_path, both.T, FEATURES, "GSM1_") / "GSM1_matrix.mtx.gz",
            "transposed": lambda: write_folder(tmp_path, both[:, 1:], FEATURES[1:]),
        }[form]()
    assert_clean(read_cells(source, record))
    assert has_rna(source)
    rna = read_rna(source, record)
    table = pd.DataFrame(rna.assays["rna"].matrix.toarray(), rna.obs.index, rna.genes["gene"])
    assert list(table.loc[BARCODES, "SEPT2"]) == list(RNA[:, 1])


def test_labels_and_embeddings_of_the_other_modality(record):
    cells = read_cells(multiome(), record)
    assert list(cells.labels("rna:state")) == list("abcdef")
    np.testing.assert_array_equal(cells.embeddings["rna:X_umap"], np.arange(12.0).reshape(6, 2))
    assert not has_rna(atac())


def test_coordinates_in_columns(record):
    names = [f"peak_{i}" for i in range(4)]
    adata = atac(names=names, Chromosome=[1, 1, 2, 2], Start=[5, 0, 5, 9], End=[9, 4, 9, 12])
    cells = read_cells(adata, record)
    assert rows_of(cells.peaks)[1] == ["peak_1", "1", 0, 4]
    assert not cells.named_by_position
    assert read_cells(atac(), record).named_by_position


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (PEAKS[0], "more than once: chr2:500-900"),
        ("2_500_900", "more than once: 2_500_900"),
        ("chr1:9-3", "chr1:9-3 starts after its end"),
        ("GATA1", "'GATA1' is not a region name"),
    ],
)
def test_bad_peaks_are_named(name, message, record):
    with pytest.raises(InputError, match=message):
        read_cells(atac(names=[*PEAKS[:3], name]), record)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("value", [np.nan, -1, np.inf])
def test_bad_values_are_placed(form, value, record):
    values = COUNTS.astype(float)
    values[4, 2] = value
    with pytest.raises(InputError, match=f"cell cell4 has the value {value:g} for {PEAKS[2]}"):
        read_cells(atac(form(values)), record, obs=pd.DataFrame(index=BARCODES[1:]))


@pytest.mark.parametrize(
    ("array", "value"), [("indices", 4), ("indices", -1), ("indices", np.nan), ("indptr", 99)]
)
def test_damaged_indices_are_refused(array, value, record):
    adata = atac(sparse.csr_matrix(COUNTS))
    damaged = getattr(adata.X, array).astype(type(value))
    damaged[2] = value
    setattr(adata.X, array, damaged)
    with pytest.raises(InputError, match="damaged"):
        read_cells(adata, record)


def test_truncated_files_are_refused(tmp_path, record):
    atac().write_h5ad(path := tmp_path / "a.h5ad")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.h5ad.*truncated"):
        read_cells(path, record)
    packed = write_folder(tmp_path, COUNTS.T, FEATURES[2:]) / "matrix.mtx.gz"
    lines = gzip.decompress(packed.read_bytes()).splitlines(keepends=True)
    for text, message in [
        (lines[:-1], "9 entries, where the header has 10"),
        ([*lines[:6], b"9 1 1\n", *lines[7:]], "line 7: "),
        ([*lines[:2], b"4 7 10\n", *lines[3:]], "4 x 7, but there are 4 features and 6 barcodes"),
    ]:
        packed.write_bytes(gzip.compress(b"".join(text)))
        with pytest.raises(InputError, match=message):
            read_cells(tmp_path, record)
    packed.write_bytes(gzip.compress(b"".join([*lines[:6], b"\n ", *lines[6:], b"\n\n"])))
    assert_clean(read_cells(tmp_path, record))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("barcode\tkind\ncell3\tB\ncell0\t01\ncell2\tNA\ncell9\tB\n", "kind"),
        ('"kind" "n"\n"cell3" "B" 1\n"cell0" "01" 2\n"cell2" NA 3\n"cell9" "B" 4\n', "kind"),
        (",barcode,kind\ncell3,x,B\ncell0,y,01\ncell2,z,\ncell9,w,B\n", "kind"),
        ("\ufeffKind;Cell\r\nB;cell3\r\n01;cell0\r\n;cell2\r\n\r\nB;cell9", "kind"),
        ("cell3\tB\ncell0\t01\ncell2\tNA\ncell9\tB\n", "column2"),
    ],
)
def test_cell_tables(text, column, tmp_path, record):
    (tmp_path / "obs.txt").write_text(text)
    cells = read_cells(atac(), record, obs=tmp_path / "obs.txt")
    assert cells.labels(column).fillna("none").to_dict() == {
        "cell0": "01",
        "cell2": "none",
        "cell3": "B",
    }
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS[[0, 2, 3]])
    assert [entry["count"] for entry in record.left_out] == [3, 1]


def test_cell_tables_that_cannot_be_joined(tmp_path, record):
    for text, message in [
        ("barcode,kind\ncell0-1,B\n", "no barcode is shared: the matrix has cell0.* cell0-1"),
        ("barcode,kind\ncell0,B\ncell0,T\n", "line 3: the barcode 'cell0' stands twice"),
    ]:
        (tmp_path / "obs.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_cells(atac(), record, obs=tmp_path / "obs.csv")
    with pytest.raises(InputError, match="no column 'kind'; they have type"):
        read_cells(atac(), record).labels("kind")


def test_cluster_numbers_stay_whole_beside_a_missing_one(record):
    obs = pd.DataFrame({"cluster": [1, 2, None]}, index=BARCODES[:3])
    labels = read_cells(atac(), record, obs=obs).labels("cluster")
    assert list(labels.fillna("none")) == ["1", "2", "none"]


def test_triplets(tmp_path, record):
    path = tmp_path / "counts.tsv"
    path.write_text("chr1_1_5\tb\t200\nchr1_7_9\ta\t1\nchr1_1_5\tb\t100\n")
    cells = read_cells(path, record)
    assert (list(cells.obs.index), cells.matrix.toarray().tolist()) == (
        ["b", "a"],
        [[300, 0], [0, 1]],
    )
    path.write_text("chr1_1_5\tb\t2\nchr1_7_9\ta\t-1\n")
    with pytest.raises(InputError, match=r"line 2: count .* is negative"):
        read_cells(path, record)


def test_a_mutated_matrix_market_file_is_read_or_refused(tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "matrix.mtx", 0
    for _ in range(300):
        body = bytearray(b"2 3 3\n1 1 5\n2 3 1e+02\n1 2 7\n")
        for at in rng.integers(0, len(body), rng.integers(1, 3)):
            body[at] = rng.choice(list(b"\t\n\0%-0129e.\xff "))
        path.write_bytes(b"%%MatrixMarket matrix coordinate integer general\n" + body)
        try:
            matrix = matrix_market.read_matrix_market(path, cells=3, features=2)
        except InputError:
            refused += 1
            continue
        expected = np.zeros((3, 2))
        for feature, cell, value in np.loadtxt(io.BytesIO(body), comments="%", ndmin=2)[1:]:
            expected[int(cell) - 1, int(feature) - 1] += value
        np.testing.assert_array_equal(matrix.toarray(), expected)
    assert 0 < refused < 300


def test_real_files(data, record, monkeypatch):
    monkeypatch.undo()
    folder = data / "progenitors"
    cells = read_cells(folder, record, obs=folder / "cells.tsv")
    assert (cells.matrix != mmread(folder / "matrix.mtx.gz").T).nnz == 0
    assert cells.labels("celltype").nunique() == 7
    tenx = read_cells(data / "formats/peak_matrix_10x.h5", record)
    assert (tenx.matrix.shape, tenx.matrix.nnz) == ((100, 4283), 29773)
    triplets = pd.read_csv(data / "cicero/counts.tsv.gz", sep="\t", header=None)
    cicero = read_cells(data / "cicero/counts.tsv.gz", record, obs=data / "cicero/cells.tsv")
    assert cicero.matrix.sum() == triplets[2].sum()
    assert "BLK" in set(read_rna(data / "pbmc/rna.h5ad", record, signed=True).genes["gene"])
