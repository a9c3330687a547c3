import pandas as pd
import pytest
from reference.expression import read_expression

from pyreg.core.errors import InputError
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
