"""Inputs of the right shape whose values, or names, mean something else."""

import anndata
import numpy as np
import pandas as pd
import pytest
from reference.expression import read_expression
from scipy import sparse

from pyreg.core.errors import InputError
from pyreg.core.record import Record
from pyreg.io.cells.read import read_cells, read_rna
from pyreg.io.samples.expression import expression_columns, read_expression_table
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.model.genes import GeneNames
from pyreg.networks.infer.elements import elements
from pyreg.networks.infer.network import _control_pairs
from pyreg.networks.infer.pseudobulk import pseudobulk
from pyreg.networks.infer.samples import sheet_expression
from pyreg.options.networks import Network

NAMES = [f"G{i}" for i in range(200)]
GENES = GeneNames(NAMES)
TPM = pd.Series(np.random.default_rng(0).lognormal(3, 2, 200), NAMES)
TPM *= 1e6 / TPM.sum()
BASES = [("log", np.e), ("log2", 2), ("log10", 10)]
TYPES = np.repeat(["A", "B"], 30)
COUNTS = np.where((TYPES == "A")[:, None], [30.0, 10, 0], [10.0, 30, 0])
OPEN = np.random.default_rng(0).poisson(0.5, (60, 8)).astype(float)
BARCODES = [f"cell{i}" for i in range(60)]


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def cells(values, features, names=BARCODES, types=TYPES, **parts):
    obs = pd.DataFrame({} if types is None else {"type": types}, index=names)
    return anndata.AnnData(sparse.csr_matrix(values), obs, pd.DataFrame(index=features), **parts)


def atac(values=OPEN, **parts):
    return cells(values, [f"chr1:{i}000-{i}500" for i in range(1, 9)], **parts)


def rna(values=COUNTS, **parts):
    return cells(values, NAMES[:3], **parts)


def group_a(accessibility, expression):
    given = {"genome": "unread", "genes": "unread", "motifs": "unread"}
    given |= {"cells": accessibility, "rna": expression, "groupby": "type", "min_cells": 1}
    return pseudobulk(Network(**given), GENES, Record("test"))[0][0]


@pytest.mark.parametrize(("scale", "base"), BASES)
def test_logged_bulk_needs_its_scale(record, scale, base):
    logged = np.log1p(TPM) / np.log(base)
    with pytest.raises(InputError, match=r"look like logarithms.*`expression_scale`"):
        read_expression(logged, record)
    np.testing.assert_allclose(read_expression(logged, record, scale=scale), TPM)
    with pytest.raises(InputError, match="too large"):
        read_expression(TPM, record, scale=scale)
    np.testing.assert_allclose(read_expression(TPM / 1e5, record, scale="linear"), TPM)


def test_a_sheet_states_each_sample_s_scale(tmp_path, record):
    table = pd.DataFrame({"a": np.log2(1 + TPM), "b": TPM, "c": np.log1p(TPM)})
    table.to_csv(tmp_path / "e.csv", index_label="gene")
    text = (
        "sample,peaks,expression,scale\na,e.csv,e.csv,log2\nb,e.csv,e.csv,linear\nc,e.csv,e.csv,\n"
    )
    sheet = read_sample_sheet(write(tmp_path, "s.csv", text), record)
    found = sheet_expression(sheet, GENES, record, "log")
    np.testing.assert_allclose([found[name] for name in "abc"], [TPM] * 3)
    with pytest.raises(InputError, match=r"line 2: the scale must be.*'vst'"):
        read_sample_sheet(write(tmp_path, "s.csv", text.replace("log2", "vst")), record)


@pytest.mark.parametrize("name", ["blood/rna_counts.tsv.gz", "k562/tpm.tsv.gz", "rad4/RAd4.txt.gz"])
def test_real_tables_are_told_from_their_logarithms(data, record, name):
    levels = read_expression_table(data / name, record, expression_columns(data / name)).iloc[:, 0]
    assert read_expression(levels.sample(300, random_state=0), record).sum() == pytest.approx(1e6)
    with pytest.raises(InputError, match="look like logarithms"):
        read_expression(np.log2(1 + levels), record)


@pytest.mark.parametrize(("scale", "base"), BASES)
def test_logged_cells_need_a_record_or_a_scale(tmp_path, record, scale, base):
    def read(source, **options):
        source.write_h5ad(tmp_path / "rna.h5ad")
        for form in (source, tmp_path / "rna.h5ad"):
            matrix = read_rna(form, record, linear=True, **options).assays["rna"].matrix
            np.testing.assert_allclose(matrix.toarray(), COUNTS)

    logged = np.log1p(COUNTS) / np.log(base)
    uns = {"log1p": {} if scale == "log" else {"base": base}}
    read(rna(logged, uns=uns))
    read(rna(logged), scale=scale)
    read(rna(logged, layers={"counts": COUNTS}))
    read(rna(logged - 2, uns=uns, layers={"counts": COUNTS}))
    read(rna(COUNTS, uns=uns))
    for source, options in [
        (rna(logged), {}),
        (rna(COUNTS * 10.01, uns=uns), {}),
        (rna(logged, uns=uns, layers={"other": logged}), {"layer": "other"}),
    ]:
        with pytest.raises(InputError, match=r"not counts.*`expression_scale`"):
            read(source, **options)


def test_real_transformed_rna_needs_its_scale(data, record):
    path = data / "pbmc/rna.h5ad"
    with pytest.raises(InputError, match="not counts"):
        read_rna(path, record, signed=True, linear=True)
    stated = read_rna(path, record, signed=True, linear=True, scale="log").assays["rna"].matrix
    assert stated.max() == pytest.approx(
        np.expm1(read_rna(path, record, signed=True).assays["rna"].matrix.max())
    )


def test_tf_idf_is_never_summed(record, caplog):
    weighted = OPEN * np.linspace(0.3, 2.1, 8)
    with pytest.raises(InputError, match="TF-IDF"):
        group_a(atac(weighted), rna())
    layered = group_a(atac(weighted, layers={"counts": OPEN}), rna())
    assert np.array_equal(layered.peaks.openness, group_a(atac(), rna()).peaks.openness)
    assert "layer 'counts' is used" in caplog.text
    assert read_cells(atac(weighted), record).matrix.nnz == np.count_nonzero(OPEN)


def test_a_matrix_without_zeros_is_refused(record):
    imputed = OPEN + 0.01
    imputed[0, 0] = 0
    for values in (OPEN + 0.01, OPEN + 1, imputed):
        with pytest.raises(InputError, match="every peak is open in every cell; give raw counts"):
            read_cells(atac(values), record)


def test_feature_counts_become_tpm(tmp_path, record):
    text = "Geneid\tChr\tLength\ta.bam\tTPM\nG0\t1\t1000\t10\t1\nG1\t1\t3000\t10\t1\n"
    path = write(tmp_path, "counts.txt", text)
    assert read_expression(path, record, "a.bam").tolist() == [750_000, 250_000]
    assert read_expression(path, record, "TPM").tolist() == [500_000, 500_000]
    with pytest.raises(InputError, match=r"line 3: .*length"):
        read_expression(write(tmp_path, "counts.txt", text.replace("3000", "0")), record, "a.bam")


def test_a_unit_does_not_stand_in_for_a_misspelt_sample(tmp_path, record):
    path = write(tmp_path, "e.tsv", "gene\tcount\tliver\tbrain\nG0\t1\t2\t3\n")
    with pytest.raises(InputError, match="no column 'Liver_1'; the columns are count, liver"):
        read_expression(path, record, "Liver_1")


@pytest.mark.parametrize(("value", "genes"), [("low", GENES), ("#VALUE!", None)])
def test_a_bad_first_value_is_not_a_header(tmp_path, record, value, genes):
    with pytest.raises(InputError, match=f"'{value}' of G0 is not a number"):
        read_expression(write(tmp_path, "e.tsv", f"G0\t{value}\nG1\t2\n"), record, genes=genes)


def test_a_sheet_cannot_mix_reads_and_signal(tmp_path, record):
    text = "sample,peaks,expression,reads\na,s.csv,s.csv,s.csv\nb,s.csv,s.csv,\n"
    with pytest.raises(InputError, match=r"reads and others none \(b\)"):
        read_sample_sheet(write(tmp_path, "s.csv", text), record)


def test_a_track_gives_peaks_their_signal_and_overlapping_rows_are_fragments(tmp_path):
    genes = write(tmp_path, "genes.bed", "chr1\t20250\t21000\tG\t0\t+\n")
    rows = "chr1\t10000\t10500\t50\nchr1\t30000\t30500\t5\n"
    track = write(tmp_path, "signal.txt", "track type=bedGraph\n" + rows)
    assert elements(track, genes).sort_values("start")["openness"].tolist() == [50, 5]
    assert len(elements(track, genes, reads=write(tmp_path, "numbered.bed", rows * 2))) == 2


@pytest.mark.parametrize("names", [["2", "1", "3"], ["a", "7", "9"], range(5, 500, 7)])
def test_the_names_of_peaks_are_no_signal(tmp_path, record, names):
    text = "".join(f"chr1\t{i}00\t{i}50\t{name}\n" for i, name in enumerate(names, 1))
    assert set(read_peak_calls(write(tmp_path, "peaks.bed", text), record)[1]) == {1}


def test_rna_is_paired_only_by_names_that_identify_cells():
    numbers = list(map(str, range(60)))
    other = {"values": COUNTS[::-1], "types": TYPES[::-1]}
    few = np.concatenate([["B"], TYPES[1:]])
    for pair in [
        (atac(names=numbers), rna(**other, names=numbers)),
        (atac(), rna(types=few)),
        (atac(), rna(types=["T"] * 60)),
    ]:
        assert group_a(*pair).expression.tolist() == [750_000, 250_000, 0]
    with pytest.raises(InputError, match="disagree for 60 of 60 cells"):
        group_a(atac(), rna(**other))
    with pytest.raises(InputError, match="disagree"):
        group_a(atac(), rna(types=np.random.default_rng(0).permutation(TYPES)))
    with pytest.raises(InputError, match="named by row numbers"):
        group_a(atac(names=numbers), rna(names=numbers, types=None))


def test_cells_of_either_species_are_cells(tmp_path, record):
    text = "barcode,is_hg19_cell_barcode,is_mm10_cell_barcode\ncell0,0,0\ncell1,1,0\ncell2,0,1\n"
    found = read_cells(atac(), record, obs=write(tmp_path, "singlecell.csv", text))
    assert list(found.obs.index) == ["cell1", "cell2"]


def test_labels_are_trimmed_or_refused(record):
    def labels(*types):
        return set(read_cells(atac(types=np.repeat(types, 30)), record).labels("type"))

    assert labels("a", "a ") == {"a"}
    for label, cause in [("a\nb", "line break"), ("a\tb", "tab"), ("bcell", "only in case")]:
        with pytest.raises(InputError, match=cause):
            labels("Bcell", label)


@pytest.mark.parametrize("join", ["barcodes", "genes"])
def test_few_shared_names(join, caplog):
    def read(shared, others):
        names = (BARCODES if join == "barcodes" else NAMES)[:shared]
        names += [f"x{i}" for i in range(others)]
        if join == "barcodes":
            read_cells(atac(), Record("test"), obs=pd.DataFrame({"barcode": names, "a": 1}))
        else:
            read_expression(pd.Series(1, names), Record("test"), genes=GENES)

    read(5, 0)
    read(200, 20_000)
    assert "WARNING:" not in caplog.text
    read(15, 500)
    assert "WARNING: most of" in caplog.text
    with pytest.raises(InputError, match=f"only 1 of the .* {join}.*x0"):
        read(1, 500)


def test_peaks_on_contigs_that_genes_or_reads_lack(tmp_path, caplog):
    peaks = pd.DataFrame({"chrom": ["chrM"] + ["NC_1"] * 200, "start": np.arange(201) * 1000})
    peaks["end"] = peaks["start"] + 500
    lines = [f"{contig}\t100\t900\tG{contig}\t0\t+\n" for contig in ("chrM", "chr1", "chr2")]
    several = write(tmp_path, "several.bed", "".join(lines))
    one = write(tmp_path, "one.bed", lines[0])
    for genes, reads in [(several, None), (one, several)]:
        with pytest.raises(InputError, match=r"only 1 of 201 peaks.*NC_1.*chr1"):
            elements(peaks, genes, reads=reads)
    caplog.clear()
    assert len(elements(peaks, one, reads=one)) == 1
    assert "the gene annotation lacks (such as NC_1)" in caplog.text
    assert "one.bed lacks (such as NC_1)" in caplog.text


def test_control_pairs_are_headed_like_known_edges(tmp_path, record):
    path = write(tmp_path, "pairs.tsv", "target_gene\tregulator\nG3\tT\n")
    assert np.ravel(_control_pairs(path, GENES, pd.Index(["T"]), record)).tolist() == [3, 0]
