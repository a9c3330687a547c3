import numpy as np
import pytest

from pyreg.core.errors import InputError
from pyreg.core.record import Record
from tests.reference.variants import read_variants


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "v.tsv").write_text(text.replace(" ", "\t"))
        return read_variants(tmp_path / "v.tsv", Record("test"), **options)

    return read


@pytest.mark.parametrize(
    ("header", "option"),
    [("pip", None), ("PIP", None), ("posterior_prob", None), ("score", "score"), ("prob", 3)],
)
def test_pip_needs_no_p(read, header, option):
    variants = read(f"chr pos {header}\n1 5 0.25\n", pip_column=option)
    assert variants["pip"].tolist() == [0.25] and "p" not in variants


def test_a_named_column_wins_over_pip(read):
    assert read("chr pos pip susie\n1 5 0.1 0.7\n", pip_column="susie")["pip"].tolist() == [0.7]


def test_pip_of_a_headerless_bed(read):
    variants = read("1 4 5 set1 0.3\n1 8 9 set1 0.7\n", pip_column=5)
    assert variants[["start", "pip"]].to_numpy().tolist() == [[4, 0.3], [8, 0.7]]


def test_percentages_are_refused(read):
    with pytest.raises(InputError, match="between 0 and 1"):
        read("chr pos pip\n1 5 25\n")


@pytest.mark.parametrize("name", ["1:5_T_C", "chr1:5:T:C", "chr1_5_T_C_b38", "1-5-t-c", "1:5:T>C"])
def test_alleles_in_an_id(read, name):
    variants = read(f"chr pos variant beta\n1 5 {name} -0.5\n1 9 rs1 1\n")
    assert variants[["ref", "alt", "effect_allele"]].to_numpy().tolist() == [[*"TCC"], [""] * 3]


def test_a_deletion_in_an_id_covers_its_bases(read):
    variants = read("chr pos variant\n1 5 1:5_TAG_T\n1 9 1:9_T_TAG\n")
    assert variants["end"].tolist() == [7, 9]


def test_the_effect_allele_may_be_the_reference(read):
    variants = read("chr pos id A1 BETA SE\n1 5 1:5_T_C t 0.5 inf\n1 6 1:6_A_G G failed 0.1\n")
    assert variants[["ref", "alt", "effect_allele"]].to_numpy().tolist() == [[*"TCT"], [*"AGG"]]
    np.testing.assert_array_equal(variants[["beta", "se"]], [[0.5, np.nan], [np.nan, 0.1]])


def test_credible_sets_are_named_within_their_locus(read):
    variants = read("chr pos pip region cs\n1 5 0.9 a 1\n1 6 0.1 a -1\n2 5 0.9 b 1\n")
    assert variants["credible_set"].tolist() == ["a/1", "", "b/1"]
