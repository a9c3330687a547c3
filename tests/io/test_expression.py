import pandas as pd
import pytest
from reference.expression import read_expression

from pyreg.core.errors import InputError
from pyreg.io.reference.gene_lists import read_gene_list
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.samples.signals import read_gene_signal
from pyreg.model.genes import GeneNames

GENES = GeneNames(["NA", "SEPT2", "NAN"], ["ENSG01.7", "ENSG02", ""])
EXPECTED = {"NA": 250_000, "SEPT2": 125_000, "NAN": 625_000}


def read(tmp_path, record, text, column="s2"):
    (tmp_path / "rna.txt").write_text(text)
    return read_expression(tmp_path / "rna.txt", record, column, GENES)


@pytest.mark.parametrize(
    "text",
    [
        "NA\t2\nSEPT2\t1\nNAN\t5\n",
        "Gene\tanything\nNA\t2\nSEPT2\t1\nNAN\t5",
        "Genes,s1,S2\r\nNA,9,2\r\nSEPT2,9,1\r\n\r\nNAN,9,5\r\n",
        "gene;s1;s2\nNA;1;0,5\nSEPT2;1;0,25\nNAN;1;1,25\n",
        "s1\ts2\nNA\t9\t2\nSEPT2\t9\t1\nNAN\t9\t5\n",
        ",s1,s2\nNA,9,2\nSEPT2,9,1\nNAN,9,5\n",
        "ENSG01\t2\nENSG02.3\t1\nNAN\t5\n__no_feature\t80\n",
        "NA\t2\nSEPT2\t1\nNAN\t5\nTotal\t8\n",
        "NA\t2\nSept2\t1\nNAN\t3\nNAN\t2\n",
        "gene_id\tgene_name\ts2\nENSG01\told\t2\nx\tSEPT2\t1\nNAN\t\t5\n",
        "gene_id\texpected_count\tTPM\tFPKM\nNA\t9\t2\t9\nSEPT2\t9\t1\t9\nNAN\t9\t5\t9\n",
        "# x\nGeneid\tChr\tLength\ta.bam\nNA\t1\t9\t2\nSEPT2\t1;1\t9\t1\nNAN\tX\t9\t5\n",
    ],
)  # fmt: skip
def test_forms_of_one_table(tmp_path, record, text):
    assert read(tmp_path, record, text).to_dict() == EXPECTED


def test_tables_in_memory(record):
    series = pd.Series({"NA": 2, "SEPT2": 1, "NAN": 5})
    for source in (series, series.to_frame("s2").assign(s1=1), series.reset_index(name="s2")):
        assert read_expression(source, record, "s2").to_dict() == EXPECTED


def test_punctuation_tells_samples_apart(tmp_path, record):
    text = "gene\tCD4+\tCD4-\nNA\t1\t0\nNAN\t0\t1\n"
    assert read(tmp_path, record, text, "CD4-").to_dict() == {"NA": 0, "NAN": 1e6}
    with pytest.raises(InputError, match=r"no column 'CD4'; the columns are CD4\+, CD4-"):
        read(tmp_path, record, text, "CD4")


def test_missing_values_are_counted_and_unknown_genes_kept(tmp_path, record):
    assert read(tmp_path, record, "NA\tNA\nNAN\t1\nTF9\t3\n").tolist() == [0, 250_000, 750_000]
    assert record.left_out[0]["examples"] == ["NA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NA\t2\nNAN\t-1\n", "line 2: negative"),
        ("NA\t2\nNAN\tlow\n", "line 2: .*not a number"),
        ("NA\t20\nA\t1.115\nB\t7\nC\t12.001\nD\t999\nE\t3.142\n", "line 2: 1.115 is ambiguous"),
        ("NA\t0\nNAN\t0\n", "no gene is expressed"),
        ("Actb\t2\n", "no gene is shared: .* has Actb; .* has NA"),
        ("NA\t2\t3\nNAN\t1\t1\n", "need a header"),
        ("NA\nNAN\n", "a column of genes and one of values"),
    ],
)
def test_bad_tables(tmp_path, record, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, record, text)


@pytest.mark.parametrize("gene", ["GENE", "SEPT2"])
@pytest.mark.parametrize("word", ["n/a", "NA", "#N/A"])
def test_a_first_value_that_is_missing_is_not_a_header(tmp_path, record, gene, word):
    (tmp_path / "rna.txt").write_text(f"{gene} {word}\nNAN 7\n")
    found = read_expression(tmp_path / "rna.txt", record, genes=GENES)
    assert found.to_dict() == {gene: 0, "NAN": 1e6}
    assert [(entry["reason"], entry["count"]) for entry in record.left_out] == [("missing", 1)]


def test_the_genes_may_stand_after_the_values(record):
    table = pd.DataFrame({"liver": [1, 3], "brain": [2, 2], "gene": ["A", "B"]})
    assert list(read_expression(table, record, "liver")) == [250_000, 750_000]


STAR_TOTALS = (
    "N_unmapped\t9\t9\t9\nN_multimapping\t9\t9\t9\nN_noFeature\t1\t80\t1\nN_ambiguous\t0\t0\t0\n"
)
GDC = "# v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\t"
GCT = "#1.2\n3\t2\nName\tDescription\ts1\ts2\nENSG01.3\tna\t9\t2\nENSG9\tSEPT2\t9\t1\nNAN\t\t9\t5\n"


@pytest.mark.parametrize(
    "text",
    [
        STAR_TOTALS + "ENSG01\t3\t1\t20\nENSG02\t3\t0\t10\nNAN\t3\t2\t50\n",
        STAR_TOTALS + "ENSG01\t3\t20\t1\nENSG02\t3\t10\t0\nNAN\t3\t50\t2\n",
        STAR_TOTALS + "ENSG01\t20\t9\t12\nENSG02\t10\t6\t4\nNAN\t50\t20\t30\n",
        GDC + "tpm_unstranded\nN_unmapped\t\t\t9\t9\t9\t\n"
        + "".join(f"x\t{gene}\tcoding\t1\t1\t1\t{tpm}\n" for gene, tpm in EXPECTED.items()),
        STAR_TOTALS + "ENSG01\t3\t1\t2,000\nENSG02\t3\t0\t1,000\nNAN\t3\t2\t5,000\n",
        GCT,
        GCT.replace("\t", ",").replace("#1.2\n3,2", "#1.2,,,\n3,2,,"),
        "#1.3\n3\t2\t2\t1\nid\tkind\tpr_gene_symbol\ts1\ts2\ndose\tna\tna\tlow\thigh\n"
        "11\tx\tNA\t9\t2\n12\tx\tSEPT2\t9\t1\n13\tx\tNAN\t9\t5\n",
        "tpm\tgene\n2\tNA\n1\tSEPT2\n5\tNAN\n",
    ],
)  # fmt: skip
def test_the_tables_of_quantifiers(tmp_path, record, text):
    assert read(tmp_path, record, text).to_dict() == EXPECTED


@pytest.mark.parametrize(("stated", "cause"), [("4\t2", "3 rows"), ("3\t3", "2 samples")])
def test_a_gct_must_have_the_size_that_it_states(tmp_path, record, stated, cause):
    with pytest.raises(InputError, match=f"{cause}, where .* correct that line"):
        read(tmp_path, record, GCT.replace("3\t2", stated, 1))


TRANSCRIPTS = [("ENST1", "NA", 1), ("ENST2", "NA", 1), ("NM_3", "SEPT2", 1), ("AT1.2", "NAN", 5)]
SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\n", "{}\t900\t720.5\t{}\t7.5\n"
KALLISTO = "target_id\tlength\teff_length\test_counts\ttpm\n", "{}\t900\t720.5\t7.5\t{}\n"


def quantified(form, name=lambda transcript, gene: transcript + ".3" * (gene != "NAN")):
    return form[0] + "".join(form[1].format(name(t, gene), tpm) for t, gene, tpm in TRANSCRIPTS)


@pytest.mark.parametrize("form", [SALMON, KALLISTO])
@pytest.mark.parametrize(
    "attributes",
    ['gene_id "G{1}"; gene_name "{1}"; transcript_id "{0}";', "ID=rna-{0};Parent=G{1};gene={1}"],
)
def test_transcripts_are_summed_by_the_annotation(tmp_path, record, form, attributes):
    rows = (f"1\tx\tmRNA\t1\t9\t.\t+\t.\t{attributes.format(*each)}\n" for each in TRANSCRIPTS)
    (tmp_path / "genes").write_text("".join(rows))
    (path := tmp_path / "quant.sf").write_text(quantified(form))
    with pytest.raises(InputError, match=r"none of these transcripts.*GTF or GFF3"):
        read_expression(path, record, "s", GENES)
    genes = read_genes(tmp_path / "genes", record)
    assert read_expression(path, record, "s", genes).to_dict() == EXPECTED
    assert read_gene_signal(path, genes, record).filter(regex="(?i)tpm").iloc[:, 0]["NA"] == 2
    (tmp_path / "sheet").write_text("sample\tpeaks\texpression\ns\tgenes\t.\n")
    assert read_sample_sheet(tmp_path / "sheet", record)[0].expression == path


@pytest.mark.parametrize("genes", [GENES, None])
def test_gencodes_long_names_need_no_transcripts_in_the_annotation(tmp_path, record, genes):
    text = quantified(KALLISTO, lambda t, gene: f"ENST{len(t)}.1|ENSG7.1|-|-|{t}|{gene}|900|x|")
    (tmp_path / "abundance.tsv").write_text(text)
    assert read_expression(tmp_path / "abundance.tsv", record, "s", genes).to_dict() == EXPECTED


@pytest.mark.parametrize(
    "date", ["2-Sep", "Sep-02", "2. Sep", "02-sep-20", "9/2/2020", "2020-09-02 00:00:00", "44076"]
)
def test_symbols_that_became_dates_are_named_and_their_ids_help(tmp_path, record, date):
    read(tmp_path, record, f"NA\t2\n{date}\t1\nNAN\t5\napr-1\t0\nSept-2x\t0\n")
    read_gene_list(["NA", date, "NAN"], record)
    assert [e["examples"] for e in record.left_out if "into dates" in e["reason"]] == [[date]] * 2
    record.left_out.clear()
    text = f"gene_id\tsymbol\ts2\nx\tNA\t2\nENSG02\t{date}\t1\ny\tNAN\t5\n"
    assert read(tmp_path, record, text).to_dict() == EXPECTED and not record.left_out
