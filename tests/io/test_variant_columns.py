import re

import numpy as np
import pandas as pd
import pytest
from reference.variants import read_variants

import pyreg
from pyreg.core.errors import InputError

# Each is 20:100 C>G, where G adds 0.5 at p = 1e-8.
PROGRAMS = {
    "plink1": "CHR SNP BP A1 A2 OR SE P\n20 rs1 100 G C 1.6487213 0.1 1e-8",
    "plink2": "#CHROM POS ID REF ALT PROVISIONAL_REF? A1 OMITTED TEST OR LOG(OR)_SE Z_STAT "
    "NEG_LOG10_P\n20 100 rs1 C G N G C ADD 1.6487213 0.1 5 8",
    "regenie": "CHROM GENPOS ID ALLELE0 ALLELE1 TEST BETA SE LOG10P\n20 100 rs1 C G ADD 0.5 0.1 8",
    "regenie-joined": "CHROM GENPOS ID ALLELE0 ALLELE1 BETA.Y1 SE.Y1 LOG10P.Y1\n"
    "20 100 rs1 C G 0.5 0.1 8",
    "saige": "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA SE p.value p.value.NA\n"
    "20 100 rs1 C G 0.2 0.5 0.1 1e-8 0.1",
    "bolt": "SNP CHR BP GENPOS ALLELE1 ALLELE0 P_LINREG BETA SE P_BOLT_LMM_INF\n"
    "rs1 20 100 0.013 G C 0.1 0.5 0.1 1.0E-08",
    "metal": "MarkerName Allele1 Allele2 Effect StdErr P-value\n20:100 g c 0.5 0.1 1e-8",
    "metal-log": "MarkerName Allele1 Allele2 Effect StdErr log(P)\nchr20_100 g c 0.5 0.1 -8",
    "fastgwa": "CHR SNP POS A1 A2 T SE_T P_noSPA BETA SE P\n20 rs1 100 G C 3 2 0.1 0.5 0.1 1e-8",
    "cojo": "Chr SNP bp refA b se p pJ\n20 20:100:C:G 100 G 0.5 0.1 1e-8 0.1",
    "snptest": "# Analysis\nalternate_ids rsid chromosome position alleleA alleleB "
    "frequentist_add_pvalue frequentist_add_beta_1 frequentist_add_se_1\n"
    ". rs1 20 100 C G 1e-8 0.5 0.1\n# Completed",
    "gemma": "chr rs ps allele1 allele0 beta se p_lrt\n20 rs1 100 G C 0.5 0.1 1e-8\n"
    "-9 rs2 -9 G C 0 1 1",
    "neale": "variant minor_allele beta se pval\n20:100:C:G C 0.5 0.1 1e-8",
    "pan-ukb": "chr pos ref alt beta_meta se_meta neglog10_pval_meta neglog10_pval_heterogeneity "
    "beta_AFR se_AFR neglog10_pval_AFR\n20 100 C G 0.5 0.1 8 1 9 9 9",
    "pan-ukb-one": "chr pos ref alt beta_EUR se_EUR neglog10_pval_EUR\n20 100 C G 0.5 0.1 8",
    "finngen": "#chrom pos ref alt rsids pval mlogp beta sebeta\n20 100 C G rs1 1e-8 8 0.5 0.1",
    "finngen-susie": "region v chromosome position allele1 allele2 beta se p prob cs "
    "cs_specific_prob\nr 20:100:C:G 20 100 C G 0.5 0.1 1e-8 0.9 1 0.8",
    "ssf": "chromosome base_pair_location effect_allele other_allele odds_ratio standard_error "
    "p_value\n20 100 G C 1.6487213 0.1 1e-8",
    "gtex": "gene_id variant_id pval_nominal slope slope_se pval_beta\n"
    "ENSG1 chr20_100_C_G_b38 1e-8 0.5 0.1 0.3",
    "eqtl-catalogue": "molecular_trait_id cs_id variant rsid pip pvalue beta se z region\n"
    "ENSG1 ENSG1_L1 chr20_100_C_G rs1 0.9 1e-8 0.5 0.1 3 chr20:1-900",
    "gwama": "rs_number reference_allele other_allele beta se z p-value _-log10_p-value q_p-value\n"
    "20:100 G C 0.5 0.1 5 1e-8 8 0.4",
    "mtag": "SNP CHR BP A1 A2 Z mtag_beta mtag_se mtag_pval\nrs1 20 100 G C 1 0.5 0.1 1e-8",
    "ldak": "Chromosome Predictor Basepair A1 A2 Wald_Stat Wald_P Log_OR SD\n"
    "20 rs1 100 G C 5 1e-8 0.5 0.1",
    "hail": 'locus alleles n beta standard_error p_value\n20:100 ["C","G"] 9 0.5 0.1 1e-8',
    "qtltools": "phe_id phe_chr phe_from var_id var_chr var_from var_to nom_pval slope slope_se\n"
    "A 1 5 20_100_C_G 20 100 100 1e-8 0.5 0.1",
    "minus-log": "chr pos ref alt beta se -log10(p-value)\n20 100 C G 0.5 0.1 8",
    "gwas-vcf": "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a\n"
    "20 100 rs1 C G . . . ES:SE:LP 0.5:0.1:8",
}
NETWORK = pd.DataFrame({"TF": ["T"], "TG": "G", "Score": 1.0, "REs": "chr20_50_400"})


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "v.txt").write_text(text.replace(" ", "\t") + "\n")
        return path

    return write


@pytest.fixture
def read(write, record):
    return lambda text, **named: read_variants(write(text), record, **named)


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_programs_columns(read, program):
    (row,) = read(PROGRAMS[program]).itertuples()
    assert (row.chrom.removeprefix("chr"), row.start, row.end) == ("20", 99, 100)
    assert (row.ref, row.alt, row.effect_allele) == tuple("CGG")
    assert [row.mlog10p, row.beta, row.se] == pytest.approx([8, 0.5, 0.1])
    assert getattr(row, "pip", None) == (0.9 if " cs" in PROGRAMS[program] else None)


@pytest.mark.parametrize(
    "text",
    [
        "Pvalue SNP SNPChr SNPPos AssessedAllele OtherAllele Zscore Gene GeneChr GenePos\n"
        "1e-8 rs1 20 100 G C 5 A 7 900",
        "SNP gene beta t-stat p-value FDR\n20:100:C:G A 0.5 5 1e-8 0.1",
    ],
    ids=["eqtlgen", "matrix-eqtl"],
)
def test_a_qtls_place_is_the_variants_and_not_the_genes(read, text):
    (row,) = read(text).itertuples()
    assert (row.chrom, row.end, row.effect_allele, row.molecular_trait) == ("20", 100, "G", "A")
    assert row.p == 1e-8


def test_finemap_leaves_the_effect_allele_open_until_it_is_named(read):
    text = "rsid chromosome position allele1 allele2 beta prob log10bf\nrs1 20 100 C G 0.5 0.9 3"
    (row,) = read(text).itertuples()
    assert ({row.ref, row.alt}, row.pip, row.effect_allele) == ({"C", "G"}, 0.9, "")
    for column, alleles in [("allele1", "GCC"), ("allele2", "CGG")]:
        (row,) = read(text, variant_columns={"effect_allele": [column]}).itertuples()
        assert (row.ref, row.alt, row.effect_allele) == tuple(alleles)


def test_ids_that_hold_a_place_and_ids_that_do_not(read, record):
    placed = {"scaffold_12:345": "scaffold_12", "X-345-A-G": "X", "8:345:539": "8"}
    placed |= {"chrUn_7_345_A_AT": "chrUn_7", "2:345A>G": "2", "chr3_345": "chr3"}
    others = ["rs1", "rs1:345:A:G", "AX-345", "chr1:345-400", "region_345"]
    for header in (["SNP"], []):
        found = read("\n".join([*header, *placed, *others]))
        assert dict(zip(found.name, found.chrom, strict=True)) == placed and set(found.start) == {
            344
        }
        assert record.left_out.pop()["count"] == len(others)


def test_a_word_in_a_bed_file_is_no_header(read):
    assert read("#variant list\n1 4 5 a\n1 8 9 SNP")["name"].tolist() == ["a", "SNP"]


def test_columns_win_over_the_place_in_an_id(read):
    assert read("chr pos id\n2 7 1:5:A:G\nNA NA 1:6:A:G")["end"].tolist() == [7]
    unused = {"chrom": ["none"]}
    assert read("chr start end id\n2 7 90 1:5:A:G", variant_columns=unused)["end"].tolist() == [5]


def test_an_id_orders_an_indels_alleles(read):
    found = read("SNP A1 A2\n1:5:AT:A at a\n1:9:A:AT d i\n1:20:A:AT A ACC")
    assert found[["ref", "alt", "ref_stated", "effect_allele"]].to_numpy().tolist() == [
        ["AT", "A", True, "AT"],
        ["A", "AT", True, "D"],
        ["ACC", "A", False, "A"],
    ]


def test_traits_side_by_side_are_all_read_unless_one_is_named(read):
    text = "CHROM GENPOS BETA.Y1 LOG10P.Y1 BETA.Y2 LOG10P.Y2\n20 100 1 12.3 2 0.4"
    columns = ["mlog10p", "beta"]
    assert read(text)[["trait", *columns]].to_numpy().tolist() == [["Y1", 12.3, 1], ["Y2", 0.4, 2]]
    assert read(text, p_column="LOG10P.Y2")[columns].to_numpy().tolist() == [[0.4, 2]]


def test_p_from_a_z_score_or_a_column_that_only_looks_logged(read):
    assert read("SNP Zscore\n1:5 -1.959964")["p"].tolist() == pytest.approx([0.05])
    assert read("SNP p_logistic\n1:5 0.1", p_column=2)["p"].tolist() == [0.1]


def test_a_qtls_gene_is_its_trait_and_keeps_its_sets_apart(write):
    path = write("phenotype_id variant_id pip cs_id\nA 20_100_C_G 0.9 1\nB 20_200_C_G 0.5 1")
    genes = pyreg.explain(NETWORK, variants=path).genes
    assert genes[["trait", "evidence"]].to_numpy().tolist() == [["A", 0.9], ["B", 0.5]]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            "a title\n\nwo k e n x\n100 20 G C 8",
            "pos=wo chrom=k effect_allele=e other_allele=n mlog10p=x",
        ),
        ("100 20 G C 8", "pos=1 chrom=2 alt=3 ref=4 mlog10p=5"),
        ("8 20:100:C:G", "id=2 mlog10p=1"),
        ("20 99 100 20:100:C:G 8", "mlog10p=5"),
        ("chr pos old a1 a2 p lp\n20 7 100 C G 0.1 8", "pos=absent,old ref=a1 mlog10p=lp"),
    ],
)
def test_any_column_can_be_named(read, text, named):
    columns = {role: names.split(",") for role, names in re.findall(r"(\w+)=(\S+)", named)}
    (row,) = read(text, variant_columns=columns).itertuples()
    assert (row.chrom, row.end, row.ref, row.alt, row.mlog10p) == ("20", 100, "C", "G", 8)


def test_the_reference_can_be_named_as_the_effect_allele(read):
    (row,) = read(
        "chr pos ref alt b\n1 5 C G 1", variant_columns={"effect_allele": ["ref"]}
    ).itertuples()
    assert (row.ref, row.alt, row.effect_allele) == tuple("CGC")


@pytest.mark.parametrize(
    ("text", "given", "remedy", "followed"),
    [
        ("k wo p\n20 100 1e-8", "", "--variant-column chrom=NAME and", "chrom=k pos=wo"),
        ("SNP at p\nrs1 20:100 1e-8", "", "--variant-column id=NAME", "id=at"),
        ("chr pos x\n20 100 8", "", "--variant-column mlog10p=NAME", "mlog10p=x"),
        ("chr pos x\n20 100 8", "--p-column x", "--variant-column mlog10p=x", "mlog10p=x"),
        ("chr pos pval_meta\n20 100 -18.42068", "", "lnp=pval_meta", "lnp=pval_meta"),
        ("20 99 100 rs1 8", "--p-column 5", "--variant-column mlog10p=5", "mlog10p=5"),
        ("chr pos x\n20 100 1e-8", "--p-column y", "from 1 to 3, or a name", "p=3"),
    ],
)
def test_remedies_work_when_followed(write, cli, tmp_path, text, given, remedy, followed):
    NETWORK.to_csv(network := tmp_path / "net.tsv", sep="\t", index=False)
    out = tmp_path / "out.tsv"
    command = "annotate", network, "--variants", write(text), "--max-p", 1e-7, "-o", out
    assert remedy in cli(*command, *given.split(), exit_code=1).output
    cli(*command, *(f"--variant-column={each}" for each in followed.split()))
    np.testing.assert_allclose(pd.read_csv(out, sep="\t")[["pos", "mlog10p"]], [[100, 8]], 1e-6)


def test_a_wrong_role_or_coordinates_as_p_are_refused(write):
    path = write("chr pos p\n20 100 0.1")
    with pytest.raises(InputError, match="roles chrom pos"):
        pyreg.annotate(NETWORK, variants=path, variant_columns={"place": "pos"})
    with pytest.raises(InputError, match="holds coordinates"):
        pyreg.annotate(NETWORK, variants=path, p_column="pos")


@pytest.mark.parametrize(
    ("header", "rest", "alleles"),
    [
        ("PROVISIONAL_REF?", "Y", "match"),
        ("QUAL FILTER INFO", ". . AC=1;PR", "match"),
        ("A1", "C", "swapped"),
    ],
)
def test_a_provisional_reference_is_no_other_build(write, tmp_path, header, rest, alleles):
    (genome := tmp_path / "g.fa").write_text(">chr20\n" + "C" * 500 + "\n")
    rows = "".join(f"\n20 {pos} . T C {rest}" for pos in range(100, 120))
    path = write(f"#CHROM POS ID REF ALT {header}{rows}")
    found = pyreg.explain(NETWORK, variants=path, genome=genome).queries
    assert found[["ref", "alt", "alleles"]].to_numpy().tolist() == [["C", "T", alleles]] * 20
    genome.write_text(">chr20\n" + "CA" * 250 + "\n")
    with pytest.raises(InputError, match="another genome build"):
        pyreg.annotate(NETWORK, variants=path, genome=genome)
