"""What `annotate` says when it finds nothing, and when it could not look."""

import pandas as pd
import pytest

from pyreg.annotation.annotate import annotate

NETWORK = pd.DataFrame(
    {"TF": "GATA1", "TG": ["A", "B"], "Score": 1.0, "REs": ["chr1_10_90", "chr9_10_90"]}
)


def losses(table):
    return {e["reason"]: (e["count"], e["examples"]) for e in table.attrs["pyreg"]["left_out"]}


@pytest.mark.parametrize("kind", ["variants", "regions"])
def test_padded_chromosomes_match_and_absent_ones_are_named(kind):
    rows = [("01", 50, "a"), ("09", 50, "b"), ("NC_7", 50, "c"), ("01", 500, "d")]
    query = pd.DataFrame(rows, columns=["chrom", "end", "name"]).eval("start = end - 1")
    found = annotate(NETWORK, **{kind: query})
    assert found["query"].tolist() == ["a", "b"]
    absent, outside = losses(found).items()
    assert "lacks" in absent[0] and absent[1] == (1, ["NC_7"]) and outside[1] == (1, ["d"])


def test_a_file_with_both_spellings_has_two_contigs_however_far_apart(tmp_path):
    filler = "".join(f"1\t{pos}\t{'x' * 200}\n" for pos in range(100, 25_000))
    (tmp_path / "v.tsv").write_text(
        f"chrom\tpos\tname\n1\t50\ta\n{filler}" + "01\t50\tb\n" * 450_000
    )
    assert annotate(NETWORK, variants=tmp_path / "v.tsv")["query"].tolist() == ["a"]


@pytest.fixture
def run(cli, tmp_path):
    """The screen and the effects for variants on a genome with one GATA site, at 41 to 46."""
    NETWORK.to_csv(tmp_path / "net.csv", index=False)
    (tmp_path / "g.fa").write_text(f">chr1\n{'C' * 40}AGATAA{'C' * 154}\n")
    rows = ("\t".join("0.97" if b == base else "0.01" for b in "ACGT") for base in "AGATAA")
    (tmp_path / "m.motif").write_text(">AGATAA\tGATA1\t6\n" + "\n".join(rows))

    def run(*variants, options=()):
        (tmp_path / "v.txt").write_text("chrom pos ref alt\n" + "\n".join(variants))
        files = {"variants": "v.txt", "genome": "g.fa", "motifs": "m.motif", "output": "a.tsv"}
        arguments = [f"--{option}={tmp_path / name}" for option, name in files.items()]
        screen = cli("annotate", tmp_path / "net.csv", *arguments, *options).output
        return screen, pd.read_csv(tmp_path / "a.effects.tsv", sep="\t")["effect"].tolist()

    return run


def test_variants_outside_elements_find_nothing(run):
    screen, effects = run(*(f"1 {pos} C T" for pos in range(91, 200)))
    assert "No edge" in screen and "create" not in screen and effects == []


def test_variants_that_change_no_site_find_none(run):
    screen, effects = run(*(f"1 {pos} C T" for pos in range(50, 90)))
    assert "40 of the 40 variants could be tested" in screen and effects == []
    assert "create 0 and destroy 0" in screen


def test_only_tested_variants_are_said_to_change_sites(run):
    screen, effects = run("1 42 G C", "9 42 G C", "1 60 I D")
    assert "1 of the 3 variants could be tested" in screen and effects == ["destroyed"]
    screen, effects = run("9 42 G C", "1 60 I D")
    assert "none of the 2 variants could be tested" in screen and "create" not in screen
    assert "g.fa lacks (such as 9)" in screen


def test_logged_expression_is_unlogged_before_the_threshold(run, tmp_path):
    (tmp_path / "e.tsv").write_text("gene\tliver\nGATA1\t1.5\nALB\t10.5\n")
    options = ["--expression", tmp_path / "e.tsv", "--expression-scale", "log2"]
    assert run("1 42 G C", options=[*options, "--min-expression", 1000])[1] == ["destroyed"]
    with pytest.raises(AssertionError, match="no TF of the motifs is expressed"):
        run("1 42 G C", options=[*options, "--min-expression", 2000])
