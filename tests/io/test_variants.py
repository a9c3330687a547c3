import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference.variants import read_variants

from pyreg.core.errors import InputError
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import variant_batches

VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
LAYOUTS = {
    "gwas-vcf": VCF + "\tFORMAT\theight\n1\t100\trs1\tA\tG\t.\t.\t.\tES:LP\t0.1:8\n",
    "ssf": "chromosome\tbase_pair_location\teffect_allele\tother_allele\tp_value\trsid\t"
    "ref_allele\n1\t100\tG\tA\t1e-8\trs1\t#NA\n",
    "ssf-log": "chromosome,base_pair_location,effect_allele,other_allele,neg_log_10_p_value,"
    "variant_id,rsid\n1,100,G,A,8,rs1,#NA\n",
    "harmonised": "hm_rsid\thm_chrom\thm_pos\thm_other_allele\thm_effect_allele\thm_code\t"
    "chromosome\tbase_pair_location\teffect_allele\tother_allele\tp_value\n"
    "rs1\t1\t100\tA\tG\t5\t1\t7\tC\tT\t1e-8\n",
    "plink1": " CHR  SNP   BP  A1  A2   P \n   1  rs1  100   G   A  1e-08 \n"
    "   0  rs2    0   G   A  NA \n",
    "plink2": "#CHROM\tPOS\tID\tREF\tALT\tA1\tTEST\tP\n"
    "1\t100\trs1\tA\tG\tA\tADD\t1e-8\n1\t100\trs1\tA\tG\tA\tAGE\t1e-90\n",
    "from-pandas": ",CHR,BP,SNP,A1,A2,LOG10P\n0,1.0,100.0,rs1,G,A,8.0\n1,,,rs2,G,A,inf\n",
    "bed-position": "1\t100\t100\trs1\t1e-8\tA\tG\n",
    "bed": "track name=x\n1\t99\t100\trs1\t1e-8\ta\tg\n",
    "spreadsheet": "\ufeffSNP;Chr;Position;Ref;Alt;P-Value\r\n\r\nrs1;1;100;A;G;1,0E-08",
}  # fmt: skip


@pytest.fixture
def read(tmp_path, record):
    def run(text, **options):
        (tmp_path / "v.txt").write_text(text)
        return read_variants(tmp_path / "v.txt", record, **options)

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_variant(read, layout):
    variants = read(LAYOUTS[layout])
    columns = ["chrom", "start", "end", "name", "ref", "alt"]
    assert variants[columns].to_numpy().tolist() == [["1", 99, 100, "rs1", "A", "G"]]
    np.testing.assert_allclose(variants[["p", "mlog10p"]], [[1e-8, 8]])


@pytest.mark.parametrize(
    ("name", "rows", "first", "p"),
    [
        ("formats/gwas_catalog.tsv", 491, ["1", 100364128, "rs114558965", "", "A"], 1e-9),
        ("formats/gwas.vcf", 415, ["1", 10582, "rs58108140", "G", "A"], 10**-0.369267),
        ("formats/gwas_ssf.h.tsv.gz", 999, ["1", 1026829, "rs3128126", "A", "G"], 0.000646772),
        ("formats/gwas_harmonised_old.h.tsv.gz", 998, ["10", 49412, "rs4320883", "G", "A"], 0.1814),
        ("formats/plink.assoc", 1, ["1", 999, "snp1", "A", "G"], 0.01628),
        ("formats/plink2.glm.tsv.gz", 9224, ["chr1", 904164, "1_904165", "G", "A"], 0.642344),
        ("cncc/face_gwas.bed", 8573, ["chr1", 3252780, "rs10797388", "T", "C"], 1.588e-07),
    ],
)
def test_real_files(data, record, name, rows, first, p):
    variants = read_variants(data / name, record)
    assert len(variants) == rows
    assert variants.loc[0, ["chrom", "start", "name", "ref", "alt"]].tolist() == first
    assert variants.loc[0, "p"] == pytest.approx(p)


def test_posterior_probabilities_are_not_taken_for_p_values(data, record):
    path = data / "blood/finemapped_rbc_count.bed"
    variants = read_variants(path, record)
    assert "p" not in variants and variants.loc[0, ["start", "value"]].tolist() == [
        49101590,
        0.3751,
    ]
    assert read_variants(path, record, p_column="5").loc[0, "p"] == 0.3751


def test_a_score_before_two_alleles_is_no_p_value(read):
    assert read("1\t99\t100\trs1\t7.3\tA\tG\n").loc[0, ["value", "alt"]].tolist() == [7.3, "G"]


def test_p_values_below_the_least_double_keep_their_size(read):
    variants = read("chr,bp,p\n1,1,2E-475\n1,2,1e-320\n1,3,0\n1,4,NA\n1,5,1\n")
    np.testing.assert_allclose(variants["mlog10p"], [475 - np.log10(2), 320, np.inf, np.nan, 0])
    assert variants["name"][0] == "1:1"


def test_vcf_alleles_genotypes_and_traits(read):
    plain = read(VCF + "\tFORMAT\tNA12878\nX\t5\t.\tATG\tA,ATGTG\t.\t.\t.\tGT\t0/1\n")
    assert plain.loc[0, ["start", "end", "name", "alt"]].tolist() == [4, 7, "X:5", "A,ATGTG"]
    assert "p" not in plain and "trait" not in plain
    rows = "1\t5\ta\tA\tC,G\t.\t.\t.\tLP\t2,400\t3,.\n1\t6\tb\tA\tC\t.\t.\t.\tES:LP\t.\t1:4\n"
    traits = read(VCF + "\tFORMAT\tbmi\theight\n" + rows)[["name", "trait", "mlog10p"]]
    assert traits.to_numpy().tolist() == [["a", "bmi", 400], ["a", "height", 3], ["b", "height", 4]]


def test_catalog_haplotypes_are_split_and_unplaced_rows_counted(read, record):
    variants = read(
        "DISEASE/TRAIT\tCHR_ID\tCHR_POS\tSTRONGEST SNP-RISK ALLELE\tSNPS\tP-VALUE\n"
        "Asthma\t6;6\t10;20\trs1-A; rs2-?\trs1; rs2\t1E-9\n"
        "Gout\t\t\trs3-T\trs3\t1E-9\n"
        "Acne\t1 x 2\t30 x 40\trs4-C x rs5-G\trs4 x rs5\t1E-9\n"
    )
    assert variants[["chrom", "end", "name", "alt", "trait"]].to_numpy().tolist() == [
        ["6", 10, "rs1", "A", "Asthma"],
        ["6", 20, "rs2", "", "Asthma"],
        ["1", 30, "rs4", "C", "Acne"],
        ["2", 40, "rs5", "G", "Acne"],
    ]
    assert record.left_out[0]["examples"] == ["rs3"]


@pytest.mark.parametrize(("contigs", "expected"), [(["chrX"], "X"), (["X", "29"], "23")])
def test_23_is_x_only_in_a_genome_with_22_autosomes(record, contigs, expected):
    frame = pd.DataFrame({"CHR": [23], "BP": [5.0], "P": [0.5]})
    (batch,) = variant_batches(frame, record, contigs=contigs)
    assert batch["chrom"].to_pylist() == [expected]


def test_an_unusual_p_value_column_can_be_named(read):
    assert read("chr\tpos\tp\tp_meta\n1\t5\t0.5\t0.01\n", p_column="P_meta")["p"].tolist() == [0.01]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SNP\tP\nrs1\t0.1\n", "need a chromosome and a position.*SNP, P"),
        ("CHR\tBP\tP\n", "no variants"),
        ("CHR\tBP\tP\n1\t5\t0.1\n1\t6\t7.3\n", "line 3: p-value '7.3' is not between"),
        ("CHR\tBP\tP\n1\t5\tsmall\n", "line 2: p-value 'small'"),
        ("CHR\tBP\tP\n1\t-5\t0.1\n", "line 2: .*below 0"),
        ("1\t9\t5\trs1\n", "line 1: .*starts after its end"),
        (VCF + "\n1\t5\trs1\tA\tG\t.\t.\t.\n1\t6\trs2", "line 4"),
    ],
)
def test_bad_rows_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


CHAIN = (
    "chain 9 chr1 1000 + 0 210 chrA 2000 + 500 700 1\n100\t10\t0\n100\n\n"
    "chain 9 chr2 1000 + 0 100 chrB 1000 - 0 100 2\n100\n\n"
)


def lift(tmp_path, record, chain, rows):
    (tmp_path / "c.chain.gz").write_bytes(gzip.compress(chain.encode()))
    frame = pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt"])
    batches = lifted_batches(
        frame, record, chain=tmp_path / "c.chain.gz", p_column=None, contigs=()
    )
    return pa.concat_tables(batches).to_pandas()


def test_a_chain_moves_variants_and_turns_their_alleles(tmp_path, record):
    rows = [("1", 1, "A", "G"), ("1", 105, "A", "G"), ("1", 100, "AC", "A"), ("1", 111, "A", "G")]
    lifted = lift(tmp_path, record, CHAIN, [*rows, ("2", 1, "AC", "A,G"), ("3", 1, "A", "G")])
    assert lifted[["chrom", "start", "end", "ref", "alt"]].to_numpy().tolist() == [
        ["chrA", 500, 501, "A", "G"],
        ["chrA", 600, 601, "A", "G"],
        ["chrB", 998, 1000, "GT", "C,T"],
    ]
    assert [entry["examples"] for entry in record.left_out] == [["3"], ["1:105", "1:100"]]


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (CHAIN[:55], "truncated"),
        ("1\t2\t3\n", "not a chain"),
        ("x\n5\n", "c.chain"),
        (CHAIN, "no position"),
    ],
)
def test_a_useless_chain_is_an_error(tmp_path, record, chain, message):
    with pytest.raises(InputError, match=message):
        lift(tmp_path, record, chain, [("9", 1, "A", "G")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.bed", "chr1\t.\t.\tx\nchr1\t0\t0\ty\nchr1\t150\t150\trs1\n"),
        ("v.bim", "0\tx\t0\t0\tA\tG\n1\trs1\t0.5\t150\tA\tG\n"),
    ],
)
def test_headerless_rows_without_a_position_are_left_out(name, content, tmp_path, record):
    (tmp_path / name).write_text(content)
    table = read_variants(tmp_path / name, record)
    assert table[["name", "start", "end"]].to_numpy().tolist() == [["rs1", 149, 150]]
