"""Files that could be matched to the wrong contig, column, allele or gene, or read in part."""

import numpy as np
import pandas as pd
import pytest
from reference.variants import read_variants

import pyreg
from pyreg.core.errors import InputError
from pyreg.io import text
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import on_contigs
from pyreg.io.reference.regions import read_regions
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import save
from pyreg.model.contigs import contig_codes, match_contigs


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.txt"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def test_a_padded_number_is_the_chromosome_unless_a_file_has_both():
    names = pd.Series(["01", "Chr09", "10", "000001F", "001"])
    known = ["chr1", "chr9", "chr10", "1F"]
    assert match_contigs(names, known).fillna("").tolist() == [*known[:3], "", ""]
    assert match_contigs(pd.Series(["chr01", "chr1"]), ["1", "01"]).tolist() == ["01", "1"]
    own, other = contig_codes(pd.Series(["01", "1", "02"]), pd.Series(["chr1", "chr2"]))
    assert own[0] != own[1] and own[1:].tolist() == other.tolist()


def test_a_partial_genome_works_and_one_named_otherwise_does_not(record):
    regions = pd.DataFrame({"chrom": ["chr1", "chr2", "chr3", "chrM"], "start": 0, "end": 9})
    assert on_contigs(regions, {"2": 1000}, "g.fa", record, "peaks").sum() == 1
    assert record.left_out[0]["examples"] == ["chr1", "chr3", "chrM"] and record.left_out[0]["of"]
    with pytest.raises(InputError, match=r"3 of 4 peaks.*chr1.*NC_1.*alike"):
        on_contigs(regions, {"NC_1": 1000, "NC_2": 1000, "MT": 16}, "g.fa", record, "peaks")


@pytest.mark.parametrize(
    "content",
    [
        "CHR POS MarkerID Allele1 Allele2 p.value\n1 1500 rs1 A G 1e-12\n",
        "CHR POS MarkerName Allele1 Allele2 P-value\n1 1500 rs1 G A 1e-12\n",
        "chrom pos ref alt id p chromosome base_pair_location effect_allele other_allele p_value "
        "rsid hm_code\n2 51500 C T old 0.5 1 1500 G A 1e-12 rs1 10\n",
        "chrom pos rsid other tested hm_rsid hm_chrom hm_pos hm_other_allele hm_effect_allele "
        "hm_code p_value\n2 51500 rs0 C T rs1 1 1500 A G 10 1e-12\n",
    ],
    ids=["SAIGE", "METAL", "harmonised", "older harmonised"],
)
def test_each_layouts_own_columns_win(saved, record, content):
    found = read_variants(saved(content), record)[["chrom", "end", "name", "ref", "alt", "p"]]
    assert found.to_numpy().tolist() == [["1", 1500, "rs1", "A", "G", 1e-12]]


def test_gwas_ssf_states_the_reference_row_by_row(saved, record):
    header = "chromosome base_pair_location effect_allele other_allele ref_allele\n"
    rows = "".join(f"1 10 TA T {stated}\n" for stated in ("OA", "EA", "#NA", "TA"))
    found = read_variants(saved(header + rows), record)[["ref", "alt", "ref_stated", "end"]]
    assert found.to_numpy().tolist() == [
        ["T", "TA", True, 10],
        ["TA", "T", True, 11],
        ["T", "TA", False, 10],
        ["TA", "T", True, 11],
    ]


GENES = ["TPO", "TG", "NA", "PAX8", "NKX2-1"]
GENE_FILES = {
    "a gene that is also a heading": "\n".join(GENES),
    "one line": ", ".join(GENES),
    "comment": "# my genes\n" + ", ".join(GENES),
    "comment of one word": "#genes\n" + ", ".join(GENES),
    "blank line": "\n" + " ".join(GENES),
    "two lines": "TPO, TG, NA\nPAX8, NKX2-1",
    "two lines, spaces": "TPO TG\nNA PAX8 NKX2-1\n",
    "R vector": '"","x"\n' + "".join(f'"{i + 1}","{g}"\n' for i, g in enumerate(GENES)),
    "R write.table": '"x"\n' + "".join(f'"{i + 1}" "{g}"\n' for i, g in enumerate(GENES)),
    "pandas": pd.Series(GENES).to_csv(),
    "pandas, no index": pd.Series(GENES).to_csv(index=False),
    "DESeq2": pd.DataFrame({"baseMean": 1.5, "padj": np.nan}, GENES).to_csv(na_rep="NA"),
    "DESeq2 write.table": "baseMean\tpadj\n" + "".join(f"{g}\t1.5\t0.1\n" for g in GENES),
    "labels": "".join(f"{g}\tUP\n" for g in GENES),
    "descriptions": "".join(f"{g}\tthe gene {g}, in man\n" for g in GENES),
    "heading": "id,Symbol\n" + "".join(f"E{i},{g}\n" for i, g in enumerate(GENES)),
    "TG column": "TF\tTG\n" + "".join(f"A\t{g}\n" for g in GENES),
}


@pytest.mark.parametrize("form", GENE_FILES)
def test_gene_lists_keep_every_gene(saved, record, form):
    assert read_gene_list(saved(GENE_FILES[form]), record) == GENES


def test_fields_beside_the_genes_are_counted(saved, record):
    read_gene_list(saved(GENE_FILES["labels"]), record)
    assert [(e["what"], e["count"]) for e in record.left_out] == [("fields", 5)]


def lines(pattern):
    return "".join(pattern.format(i=i) + "\n" for i in range(10, 30))


def read_network(source, record):
    return load_network(source, record).to_frame()


TABLES = {
    "network": (read_network, "TF\tTG\tScore\tFDR\tREs\n" + lines("A\tG{i}\t3.5\t0.1\tchr1_1_{i}")),
    "csv": (read_network, "TF,TG,Score,FDR,REs\n" + lines("A,G{i},3.5,0.1,chr1_1_{i}")),
    "narrowPeak": (read_regions, lines("chr1\t1\t{i}00\tp\t5\t.\t2.5\t3.5\t4.5\t50")),
    "fragments": (lambda path, _: list(text.read_blocks(path, 200)), lines("chr1\t1\t{i}\tAAC\t2")),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_cut_before_the_last_field_is_refused(saved, record, kind):
    read, content = TABLES[kind]
    whole = read(saved(content), record)
    assert np.array_equal(read(saved(content[:-1]), record), whole)
    first, last = content.rindex("\n", 0, -1) + 2, max(map(content.rfind, "\t,")) + 1
    for end in range(first, last + 1):
        with pytest.raises(InputError, match=rf"line {content.count(chr(10))}.*truncated"):
            read(saved(content[:end]), record)


def test_rows_that_omit_their_blank_fields_are_not_cut(saved, record):
    assert len(read_regions(saved("c\t1\t2\ta\nc\t3\t4\nc\t5\t6\tb\nc\t7\t8"), record)) == 4


def test_a_stored_result_is_refused_wherever_its_last_line_is_cut(saved, record, tmp_path):
    save(read_network(saved(TABLES["network"][1]), record), record, tmp_path / "out.tsv")
    content = (tmp_path / "out.tsv").read_text()
    with pytest.raises(InputError, match="truncated"):
        read_network(saved(content[:-2], "out.tsv"), record)


def test_a_cut_gtf_is_refused_anywhere_in_its_last_line(saved, record):
    content = lines('1\ts\tgene\t{i}\t{i}0\t.\t+\t.\tgene_id "E{i}"; gene_name "G{i}";')
    assert len(read_genes(saved(content[:-1]), record).table) == 20
    for end in range(content.rindex("\n", 0, -1) + 2, len(content) - 1):
        with pytest.raises(InputError, match="line 20"):
            read_genes(saved(content[:end]), record)


def test_cut_gene_sets(saved):
    assert read_gmt(saved("a\tx\tA\tB\nb\tx\tC\tD\nc\tx\tE"))["c"] == ["E"]
    for content in ("a\tx\tA\nb\tabout", lines("s{i}\t\tAA\tBB\t")[:-3]):
        with pytest.raises(InputError, match="truncated"):
            read_gmt(saved(content))


GENE = pd.DataFrame([{"chrom": "1", "start": 10_000, "end": 20_000, "gene": "G", "strand": "+"}])
PEAKS = pd.DataFrame({"chrom": "1", "start": [11_000, 40_000, 910_000]}).eval("end = start + 500")


def weights(priors):
    return pyreg.elements(PEAKS, GENE, priors=priors).set_index("start")["weight"].to_dict()


def pairs(*values):
    rows = zip(PEAKS["start"], values, strict=True)
    return "".join(f"chr1_{start}_{start + 500}\tG\t{value}\n" for start, value in rows)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s_RE_TG.txt", "RE\tTG\tWeight\n" + pairs(0.5, 0.1, 0.5)),
        ("renamed.txt", "RE\tTG\tWeight\n" + pairs(0.5, -0.6, 0.5)),
        ("RE_TG.bed", pairs("1250\t0.5", "30250\t-0.6", "900250\t0.5")),
        ("peak_gene_100k_corr.bed", pairs("1250\t0.5", "30250\t0.19", "900250\t0.5")),
    ],
)
def test_pecas_correlations_fall_with_distance(saved, name, content):
    expected = {11_000: 0.4988, 910_000: 0.0826}
    assert weights(saved(content, name)) == pytest.approx(expected, abs=1e-4)


def test_ones_own_weights_stand_and_other_layouts_are_refused(saved):
    assert list(weights(saved(pairs(3, 0.1, 0.5))).values()) == [3, 0.1, 0.5]
    with pytest.raises(InputError, match="between -1 and 1"):
        weights(saved(pairs(3, 0.1, 0.5), "s_RE_TG.txt"))
    with pytest.raises(InputError, match="columns must be"):
        weights(saved(pairs(*["1\t2\t0.5"] * 3)))


def test_pecas_two_files_of_correlations_are_joined(saved, tmp_path):
    rows = ["chr1\t40000\t40500\tG\t30000\t0.9\n", "chr1\t910000\t910500\tG\t900000\t0.9\n"]
    both = weights(saved("".join(rows), "RE_gene_corr_hg19.bed"))
    files = (
        saved(rows[0], "RE_gene_corr_hg19.bed"),
        saved(rows[1], "Enhancer_RE_gene_corr_hg19.bed"),
    )
    assert weights(tmp_path) == weights(files) == both != weights(files[0])
    files[1].rename(tmp_path / "Enhancer_RE_gene_corr_mm9.bed")
    with pytest.raises(InputError, match="mm9"):
        weights(tmp_path)


def test_contigs_that_the_priors_lack_are_named(saved):
    peaks = pd.concat([PEAKS.assign(chrom=chrom) for chrom in "123"])
    genes = pd.concat([GENE, GENE.assign(chrom="2", gene="H"), GENE.assign(chrom="3", gene="I")])
    found = pyreg.elements(peaks, genes, priors=saved(pairs(1, 1, 1)))
    (lost,) = [entry for entry in found.attrs["pyreg"]["left_out"] if "of" in entry]
    assert (lost["count"], lost["of"], lost["examples"]) == (2, 3, ["2", "3"])
