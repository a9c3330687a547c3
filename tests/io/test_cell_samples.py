"""A file per sample, with barcodes that repeat, and tables as the merging tools write them."""

import anndata
import numpy as np
import pandas as pd
import pytest
from reference.two_samples import (
    COUNTS,
    NAMES,
    PEAKS,
    PLATES,
    POOL,
    SAMPLES,
    SPELLINGS,
    fragments,
    matrix,
    run_folder,
    sources,
    table,
)
from scipy import sparse

import pyreg
from pyreg.core.errors import InputError
from pyreg.core.per_sample import per_sample
from pyreg.core.record import Record
from pyreg.io.cells.matrix import RowsOnDisk
from pyreg.io.cells.obs import aligned_table, read_metacells
from pyreg.io.cells.pairing import with_rna
from pyreg.io.cells.read import has_rna, read_cells, read_peak_set, read_rna, stream_cells

pytestmark = pytest.mark.filterwarnings("ignore:.*not unique")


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
    obs["sample"] = np.select([obs["row"] < 9, obs["row"] < 20], ["x", "X"], "y")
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


def test_row_names_with_a_prefix_win_over_a_column_of_bare_barcodes(tmp_path, record):
    files, how = sources("fragments", tmp_path)
    obs = table("add.cell.ids").assign(barcode=table("bare").index).drop_duplicates("barcode")
    assert_right(read_cells(files, record, obs=obs, **how), 35)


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
    points = aligned_table(table("aggr"), read_cells(parts, record).obs, record)
    assert list(points["row"]) == list(merged.obs["own"])


def test_embeddings_metacells_and_attach_tell_the_samples_apart(record):
    parts = {sample: matrix(sample) for sample in ("stim", "ctrl")}
    obs, bare = (
        read_cells(parts, record).obs,
        table("bare").rename(columns={"orig.ident": "sample"}),
    )
    with pytest.raises(InputError, match="give the table a column 'sample'"):
        aligned_table(bare[["row"]], obs, record)
    assert aligned_table(bare, obs, record).to_dict("list") == {"row": list(obs["own"])}
    members = bare.assign(metacell=bare["row"] + 100).reset_index(names="cell")
    with pytest.raises(InputError, match="a column 'sample'"):
        read_metacells(members[["cell", "metacell"]], obs, record)
    assert list(read_metacells(members, obs, record).argmax(axis=0)) == list(obs["own"])
    merged = anndata.concat(dict(sorted(parts.items())), index_unique="-")
    pyreg.attach(merged, scores=anndata.AnnData(obs[["own"]].astype(float)))
    assert list(merged.obsm["scores"]["own"]) == list(range(40))


def droplets(**sizes):
    """Samples whose barcodes are drawn from one list, so that they share a few."""
    rng, parts = np.random.default_rng(1), {}
    pool = np.array(["".join(each) + "-1" for each in rng.choice(list("ACGT"), (4000, 16))])
    for number, (sample, size) in enumerate(sizes.items()):
        truth = 1000 * number + np.arange(size)
        obs = pd.DataFrame({"truth": truth}, rng.choice(pool, size, replace=False))
        values = np.column_stack([truth, np.zeros(size)])
        parts[sample] = anndata.AnnData(values, obs, pd.DataFrame(index=NAMES[:2]))
    return parts


def assert_true(cells, count):
    assert len(cells) == count and list(cells.matrix.toarray()[:, 0]) == list(cells.obs["truth"])


def test_two_merges_that_number_the_smaller_samples_differently(record):
    parts = droplets(a=400, b=100, c=100, d=100)
    abc, acb, abd = (
        anndata.concat([parts[each] for each in order], index_unique="-")
        for order in ("abc", "acb", "abd")
    )
    assert abc.obs_names[400:].isin(acb.obs_names).any()
    assert_true(read_cells(abc, record, obs=acb.obs), 600)
    assert abc.obs_names[500:].isin(abd.obs_names).any()
    with pytest.raises(InputError, match="match no sample"):
        read_cells(abc, record, obs=abd.obs)


def test_a_barcode_that_was_made_unique_names_no_sample(record, caplog):
    parts = droplets(**dict.fromkeys("abcdefg", 100))
    one, other = (
        anndata.concat(dict(p), label="batch") for p in (parts.items(), [*parts.items()][::-1])
    )
    one.obs_names_make_unique()
    other.obs_names_make_unique()
    for source, count in [(one, 700), (parts, 700), (parts["d"], 100)]:
        assert_true(read_cells(source, record, obs=other.obs), count)
    with pytest.raises(InputError, match="a column 'sample'"):
        read_cells(parts["d"], record, obs=other.obs[["truth"]])
    assert "by its order" not in caplog.text
    assert_true(read_cells(one, record, obs=one.obs[["truth"]][::2]), 350)
    assert "by its order" in caplog.text


def test_bare_barcodes_of_a_large_and_a_small_sample(record):
    merged = anndata.concat(droplets(a=300, b=100), label="batch")
    listed = merged.obs[~merged.obs_names.duplicated(keep="last")][::3]
    with pytest.raises(InputError, match=r"include both .* a column 'sample' .* \(a, b\)"):
        read_cells(merged, record, obs=listed[["truth"]])
    assert_true(
        read_cells(merged, record, obs=listed.rename(columns={"batch": "sample"})), len(listed)
    )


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
