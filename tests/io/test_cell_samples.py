"""A file per sample, with barcodes that repeat, and tables as the merging tools write them."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyreg
from pyreg.core.errors import InputError
from pyreg.core.per_sample import per_sample
from pyreg.core.record import Record
from pyreg.io.cells.matrix import RowsOnDisk
from pyreg.io.cells.obs import aligned_table
from pyreg.io.cells.pairing import with_rna
from pyreg.io.cells.read import has_rna, read_cells, read_peak_set, read_rna, stream_cells

pytestmark = pytest.mark.filterwarnings("ignore:.*not unique")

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


def assert_right(cells, count=40):
    rows = cells.obs["row"].astype(int).to_numpy()
    assert len(set(rows)) == count and cells.obs.index.is_unique
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS[rows])
    return rows


def assert_paired(cells, rna, record, one_file=False):
    both = with_rna(cells, rna, [], one_file=one_file, own_labels=False)
    rows, values = both.assays["rna"].rows, rna.assays["rna"].matrix.toarray()
    assert len(both) == 40
    np.testing.assert_array_equal(cells.matrix.toarray()[rows], values)


@pytest.mark.parametrize("form", ["fragments", "h5ad"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_barcodes_show_whose_file_it_is(spelling, form, tmp_path, record):
    files, how = sources(form, tmp_path, names=("GSM1", "GSM2"))
    table(spelling).to_csv(obs := tmp_path / "cells.csv")
    cells = read_cells(files, record, obs=obs, **how)
    rows = assert_right(cells)
    assert list(cells.labels("sample")) == ["GSM1" if row < 20 else "GSM2" for row in rows]
    assert min(assert_right(read_cells(files[0], record, obs=obs, **how), 20)) == 20


@pytest.mark.parametrize("form", ["fragments", "h5ad"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_plates_need_names_and_order_is_none(spelling, form, tmp_path, record):
    files, how = sources(form, tmp_path, PLATES, ("x", "y"))
    obs = table(spelling, PLATES)
    with pytest.raises(InputError, match=r"cannot be told apart.* the same barcodes") as error:
        read_cells(files, record, obs=obs, **how)
    with pytest.raises(InputError, match="cannot be told apart"):
        read_cells(files[0], record, obs=obs, **how)
    names = ["2", "1"] if "number" in SPELLINGS[spelling] else ["stim", "ctrl"]
    assert "column 'sample' that names their samples (y, x)" in str(error.value)
    assert any(f"{name}=PATH" in str(error.value) for name in names)
    named = [f"{name}={file}" for name, file in zip(names, files, strict=True)]
    assert_right(read_cells(named, record, obs=obs, **how))
    obs["sample"] = np.where(obs["row"] < 20, "x", "y")
    assert_right(read_cells(files, record, obs=obs, **how))


@pytest.mark.parametrize("form", ["fragments", "h5ad"])
def test_what_does_not_fit_is_refused(form, tmp_path, record):
    files, how = sources(form, tmp_path)
    obs = table("ArchR")
    with pytest.raises(InputError, match="names swapped"):
        read_cells(dict(zip(["ctrl", "stim"], files, strict=True)), record, obs=obs, **how)
    with pytest.raises(InputError, match=r"sample 'stim' .* match no sample .* leave their file"):
        read_cells(files, record, obs=obs[obs["row"] < 20], **how)
    assert_right(read_cells(files[1:], record, obs=obs[obs["row"] < 20], **how), 20)
    with pytest.raises(InputError, match="is given for two samples"):
        read_cells(files[:1] * 2, record, obs=obs, **how)
    bare = table("bare")
    with pytest.raises(InputError, match=r"stands twice; .* a column 'sample'"):
        read_cells(files, record, obs=bare[["row"]], **how)
    once = bare[~bare.index.duplicated()]
    with pytest.raises(InputError, match="column 'sample'"):
        read_cells(files, record, obs=once[["row"]], **how)
    assert_right(
        read_cells(files, record, obs=once.rename(columns={"orig.ident": "sample"}), **how), 35
    )


@pytest.mark.parametrize("form", ["fragments", "h5ad"])
def test_a_table_per_sample(form, tmp_path, record):
    files, how = sources(form, tmp_path)
    tables = [part[["row"]] for _, part in table("bare").groupby("orig.ident")]
    cells = read_cells(files, record, obs=tables, **how)
    assert_right(cells)
    assert cells.obs.index[0].startswith("stim#")


def test_barcodes_that_are_not_bases(tmp_path, record):
    barcodes = [f"cell{number}" for number in range(20)] * 2
    for form in ("fragments", "h5ad"):
        files, how = sources(form, tmp_path, barcodes)
        for spelling in ("add.cell.ids", "index_unique", "bare"):
            assert_right(read_cells(files, record, obs=table(spelling, barcodes), **how))


def test_samples_whose_barcodes_never_meet_need_nothing_more(tmp_path, record):
    lines = fragments(tmp_path / "all.tsv", "ctrl").read_text().splitlines(keepends=True)
    for name, wanted in [("a", True), ("b", False)]:
        own = [line for line in lines if (line.split("\t")[3][:-2] in POOL[:9]) == wanted]
        (tmp_path / f"{name}.tsv").write_text("".join(own))
    obs = table("bare").query("row < 20")[["row"]]
    cells = read_cells([tmp_path / "a.tsv", tmp_path / "b.tsv"], record, obs=obs, peaks=PEAKS)
    assert list(cells.labels("sample")) == [
        "ab"[row > 8] for row in assert_right(cells, 20).tolist()
    ]


@pytest.mark.parametrize("index_unique", [None, "-"])
def test_one_merged_matrix_and_a_table_from_another_tool(index_unique, record):
    parts = {sample: matrix(sample) for sample in ("stim", "ctrl")}
    merged = anndata.concat(parts, label="batch", index_unique=index_unique)
    for spelling in ("aggr", "ArchR", "bare"):
        assert_right(read_cells(merged, record, obs=table(spelling)))
    points = aligned_table(table("aggr"), read_cells(parts, record).obs.index, record)
    assert list(points["row"]) == list(merged.obs["own"])


@pytest.mark.parametrize("spelling", ["aggr", "ArchR", "bare"])
def test_rna_pairs_within_samples(spelling, tmp_path, record):
    files, how = sources("fragments", tmp_path)
    cells = read_cells(files, record, obs=table(spelling), **how)
    parts = [matrix(sample, features=list("ABCDEFGHIJKL")) for sample in ("ctrl", "stim")]
    merged = [anndata.concat(parts, label="batch", index_unique=each) for each in ("_", None)]
    for rna in (parts, *merged):
        assert_paired(cells, read_rna(rna, record), record)
    atac = anndata.concat([matrix("stim"), matrix("ctrl")], index_unique="-")
    assert_paired(read_cells(atac, record), read_rna(parts, record), record)


def test_rna_of_plates_is_not_paired_by_order(record, caplog):
    atac, rna = ([matrix(sample, PLATES) for sample in ("ctrl", "stim")] for _ in "12")
    cells = read_cells(dict(zip("ab", atac, strict=True)), record)
    unnamed = read_rna(dict(zip("xy", rna, strict=True)), record)
    assert len(with_rna(cells, unnamed, [], one_file=False, own_labels=True)) == 80
    assert "cannot be told apart" in caplog.text
    assert_paired(cells, read_rna(dict(zip("ba", rna[::-1], strict=True)), record), record)


@pytest.mark.parametrize("shift", [0, 50])
def test_cell_rangers_folders_even_with_their_own_peaks(shift, tmp_path, record):
    folders = [run_folder(tmp_path, "ctrl"), run_folder(tmp_path, "stim", shift).parent]
    cells = read_cells(folders, record)
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS)
    assert list(cells.labels("sample")) == list(SAMPLES)
    assert list(cells.peaks.end) == list(PEAKS["end"] + shift)
    assert list(read_peak_set(per_sample(folders), record).names) == list(cells.peaks.names)
    listed = read_cells(folders, record, obs=table("merge"))
    assert_right(listed)
    assert has_rna(folders)
    assert_paired(listed, read_rna(folders, record), record, one_file=True)
    assert read_cells(folders[0], record, peaks=PEAKS[:3]).matrix.sum() == COUNTS[:20, :3].sum()
    if shift:
        files = [next(folder.rglob("*.h5")) for folder in folders]
        with pytest.raises(InputError, match=r"only 0 of its 12 peaks .* whole Cell Ranger folder"):
            read_cells(files, record)


def test_only_features_that_every_sample_has_are_kept(record):
    order = [5, 3, 4, 9, 0, 1, 2, 11]
    cells = read_cells([matrix("ctrl")[:, :11], matrix("stim")[:, order]], record)
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS[:, sorted(order)[:-1]])
    assert cells.matrix.has_canonical_format and record.left_out[0]["count"] == 5
    ctrl, stim = (matrix(each, features=list("ABCDEFGHIJKL")) for each in ("ctrl", "stim"))
    stim.var = pd.DataFrame({"gene_name": stim.var_names}, [f"ENSG{n}" for n in range(12)])
    rna = read_rna([ctrl, stim[:, order]], record)
    np.testing.assert_array_equal(rna.assays["rna"].matrix.toarray(), COUNTS[:, sorted(order)])
    stim.X = stim.X.log1p()
    with pytest.raises(InputError, match="not on one scale"):
        read_rna([ctrl, stim], record, linear=True, scale="log")


def test_large_samples_stay_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 300)
    cells = stream_cells(sources("h5ad", tmp_path)[0], Record("test"), obs=table("aggr")[:30])
    assert isinstance(cells.matrix, RowsOnDisk)
    blocks = sparse.vstack([block for _, block in cells.blocks(7)])
    np.testing.assert_array_equal(blocks.toarray(), COUNTS[cells.obs["row"]])


def test_samples_are_named_by_their_files():
    for paths, names in [
        (["a/outs", "b/outs/filtered_peak_bc_matrix.h5", "c_atac_fragments.tsv.gz"], "abc"),
        (["a/data.h5ad", "b/data.h5ad", "c=x/data.h5ad"], "abc"),
    ]:
        assert list(per_sample(paths)) == list(names)
    with pytest.raises(InputError, match="two samples are called 'a'"):
        per_sample(["a=x.h5", "A=y.h5"])


def test_the_command_line_and_the_locus_view(cli, tmp_path):
    files, _ = sources("fragments", tmp_path)
    table("add.cell.ids").to_csv(obs := tmp_path / "cells.csv")
    PEAKS.to_csv(peaks := tmp_path / "peaks.csv", index=False)
    given = "--peaks", peaks, "--obs", obs, "--covariates", "sample", "-o", tmp_path / "links.tsv"
    cli("coaccess", files[0], f"ctrl={files[1]}", *given)
    made = pyreg.read_record(tmp_path / "links.tsv")
    assert made["parameters"]["samples_of_cells"] == ["stim", "ctrl"]
    assert [each["path"] for each in made["inputs"][:2]] == list(map(str, files))
    given = "--obs", obs, "--groupby", "sample", "--region", "chr1:0-9000", "-o", tmp_path / "a.svg"
    cli("plot", "locus", "--cells", files[0], "--cells", files[1], *given)
