import gzip

import numpy as np
import pytest

from pyreg.core.errors import InputError, LimitError
from pyreg.io.reference.motif_files import from_counts
from pyreg.io.reference.motifs import Motifs, load_motifs, read_motifs

MATRIX = [[0.8, 0.1, 0.1, 0], [0, 0, 1, 0], [0.2, 0.3, 0.1, 0.4]]
COUNTS = [[8, 1, 1, 0], [0, 0, 10, 0], [2, 3, 1, 4]]
ROWS = "0.8\t0.1\t0.1\t0\n0\t0\t1\t0\n0.2\t0.3\t0.1\t0.4\n"
HOMER = ">AGT\tMA1.1 Abc\t2.5\t-120.3\t0\tT:1(2%)\n" + ROWS
JASPAR = ">MA1.1\tAbc\nA  [ 8 0 2 ]\nC  [ 1 0 3 ]\nG  [ 1 10 1 ]\nT  [ 0 0 4 ]\n"
PFM = ">MA1.1 Abc\n8 0 2\n1 0 3\n1 10 1\n0 0 4\n"
MEME = (
    "MEME version 4\n\nALPHABET= ACGT\n\nstrands: + -\n\nBackground letter frequencies\n"
    "A 0.3 C 0.2 G 0.2 T 0.3\n\nMOTIF MA1.1 Abc\n"
    "letter-probability matrix: alength= 4 w= 3 nsites= 10 E= 0\n" + ROWS + "URL http://x.org\n"
)


def read(tmp_path, text):
    (tmp_path / "motifs").write_text(text)
    return read_motifs(tmp_path / "motifs")


@pytest.mark.parametrize("text", [HOMER, JASPAR, MEME], ids=["homer", "jaspar", "meme"])
def test_each_format_gives_the_same_matrix_however_it_was_saved(tmp_path, text):
    saved = "\ufeff\n" + (text + "\n" + text).rstrip().replace("\n", " \r\n")
    (tmp_path / "m.gz").write_bytes(gzip.compress(saved.encode()))
    motifs = read_motifs(tmp_path / "m.gz")
    assert motifs.names == ("MA1.1 Abc",) * 2
    np.testing.assert_allclose(motifs.probabilities, [MATRIX] * 2)
    np.testing.assert_equal(motifs.thresholds, [2.5 if text is HOMER else np.nan] * 2)


@pytest.mark.parametrize(
    ("text", "matrix"),
    [
        (PFM, MATRIX),
        (">m\n1 0 0 5\n4 0 0 0\n0 5 0 0\n0 0 5 0\n", [[0.2, 0.8, 0, 0], *np.eye(4)[[2, 3, 0]]]),
        (">m\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 0 0 0\n", np.eye(4)[[1, 2, 3, 0]]),
    ],
)
def test_unlabelled_counts_are_told_from_probabilities(tmp_path, text, matrix):
    np.testing.assert_allclose(read(tmp_path, text).probabilities[0], matrix)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no motifs"),
        ("chr1\t1\t2\n", "line 1: not a HOMER"),
        (">chr1\nACGT\n", "line 2"),
        (HOMER + ">AGT\tlast\t1\n", "line 5: a motif needs a name and a matrix"),
        (HOMER[:-4], "line 4: expected 4 numbers"),
        (HOMER.rsplit("0.2", 1)[0], "truncated"),
        (HOMER.replace("2.5", "high"), "line 1: expected numbers"),
        (HOMER.replace("0.8", "nan"), "line 2: expected finite"),
        (HOMER.replace("0.8", "8"), "position 1 .* sum to 1"),
        (JASPAR.replace("1 0 3", "1 0"), "line 3: expected 3 numbers"),
        (JASPAR.replace("10", "-10"), "position 2"),
        (JASPAR.replace("T  [", "A  ["), "one row for each"),
        (MEME.replace("w= 3", "w= 4"), "line 11: .*3 rows, where w is 4"),
    ],
)
def test_damage_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_an_overlong_motif_is_past_the_limit(tmp_path):
    assert len(read(tmp_path, ">m\n" + "1 0 0 0\n" * 1000).probabilities[0]) == 1000
    with pytest.raises(LimitError, match="1,000 positions"):
        read(tmp_path, ">m\n" + "1 0 0 0\n" * 50_000)


@pytest.mark.parametrize("text", [HOMER, JASPAR, PFM, MEME])
def test_mutated_files_are_read_or_refused(tmp_path, text):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(150):
        letters = list(text)
        for at in random.integers(len(letters), size=2):
            letters[at] = random.choice(["", "\n", "\t", ">", "9", "-", "e", "[", "1e999"])
        try:
            outcomes.add(type(read(tmp_path, "".join(letters))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {Motifs, InputError}


def test_jaspar_needs_no_file(record):
    motifs = load_motifs("jaspar", record)
    arnt = motifs.probabilities[motifs.names.index("MA0004.1 Arnt")]
    assert "".join("ACGT"[i] for i in arnt.argmax(axis=1)) == "CACGTG"
    assert len(motifs) > 800 and "CORE vertebrates" in record.parameters["motif_library"]
    with pytest.raises(InputError, match="no group 'trees'"):
        read_motifs("jaspar:trees")


def test_jaspar_is_what_pyjaspar_itself_finds():
    database = pytest.importorskip("pyjaspar").jaspardb()
    expected = database.fetch_motifs(collection="CORE", tax_group=["nematodes"])
    database.conn.close()
    motifs = read_motifs("jaspar:nematodes")
    assert motifs.names == tuple(f"{motif.matrix_id} {motif.name}" for motif in expected)
    for found, motif in zip(motifs.probabilities, expected, strict=True):
        assert np.array_equal(found, from_counts(np.transpose([motif.counts[b] for b in "ACGT"])))


def numbered(template, rows=COUNTS):
    return "".join(template.format(i, *row) for i, row in enumerate(rows, 1))


TRANSFAC = (
    "AC  M00001\nXX\nID  V$ABC_01\nXX\nNA  Abc\nXX\nBF  T00526; Abc; Species: mouse.\nXX\n"
    "P0      A      C      G      T\n" + numbered("{:02} {} {} {} {}      N\n") + "XX\nCC  x\n//\n"
)
CIS_BP = "Pos\tA\tC\tG\tT\n" + numbered("{}\t{}\t{}\t{}\t{}\n", MATRIX)
BANNER = "*" * 80 + "\nSTREME - Sensitive, Thorough, Rapid, Enriched Motif Elicitation\n" + "*" * 80
SITES = "\tMotif AGT MEME-1 sites\n" + "MOTIF_peak 10 1e-5 AGT\n" * 2100


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (TRANSFAC, "M00001 V$ABC_01 Abc"),
        ("AC MA1.1\nXX\nID Abc\nPO\tt\tg\tc\ta\n" + numbered("{0} {4} {3} {2} {1}\n"), "MA1.1 Abc"),
        ("DE Abc\n" + numbered("{} {} {} {} {} X\n") + "XX\n", "Abc"),
        ("TF\tT1\nTF Name\tAbc\nGene\tG1\nMotif\tM1_2.00\nFamily\tx\n" + CIS_BP, "M1_2.00 Abc"),
        (CIS_BP, "motifs"),
        ("//\nNA Abc\nP0 A C G T cons inf\n" + numbered("{} {} {} {} {} N 0.5\n") + "//", "Abc"),
        ("Using 9 sequences\n" + MEME, "MA1.1 Abc"),
        (">ABC_HUMAN.H11MO.0.A\n" + numbered("{1} {2} {3} {4}\n"), "ABC_HUMAN.H11MO.0.A"),
        (f"{BANNER}\n{MEME}", "MA1.1 Abc"),
        (MEME.replace("Abc\n", "Abc\twidth = 3 sites = 700\n" + SITES), "MA1.1 Abc"),
    ],
    ids=lambda text: text[:12],
)
def test_other_libraries_give_the_same_matrix(tmp_path, text, name):
    motifs = read(tmp_path, text + "\n" + text)
    assert motifs.names == (name, name)
    np.testing.assert_allclose(motifs.probabilities, [MATRIX] * 2)


def test_four_positions_of_counts_are_told_by_their_sums(tmp_path):
    motifs = read(tmp_path, ">m\n" + numbered("{1} {2} {3} {4}\n", [*COUNTS, COUNTS[0]]))
    np.testing.assert_allclose(motifs.probabilities[0], [*MATRIX, MATRIX[0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRANSFAC + TRANSFAC.partition("03")[0], "truncated"),
        (TRANSFAC.replace("02 ", "04 "), "line 11: .*not numbered"),
        (TRANSFAC.replace("10 0", "10"), "line 11: expected 5 numbers"),
        (">m\n1.2 -0.3 -2 -1\n", "log-odds are; give counts"),
        (MEME.replace("alength= 4", "alength= 20"), "20 letters"),
        ("<?xml version='1.0'?>\n", "give the .txt file"),
    ],
)
def test_what_is_no_library_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("files", "names", "bare"),
    [
        ({"pwms/M1_2.00.txt": CIS_BP, "pwms/M2.txt": "Pos A C G T", "README": "x"}, ["M1_2.00"], 1),
        ({"MA1.1.pfm": PFM.partition("\n")[2], "b.jaspar": JASPAR}, ["MA1.1", "MA1.1 Abc"], 0),
        ({"singletons/cluster_1.1.cb": ">src__M1\n" + ROWS}, ["cluster_1.1 src__M1"], 0),
        ({"streme.txt": MEME, "streme.html": "<html>"}, ["MA1.1 Abc"], 0),
    ],
)
def test_a_folder_is_one_library(tmp_path, record, files, names, bare):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    motifs = load_motifs(tmp_path, record)
    assert list(motifs.names) == names and sum(e["count"] for e in record.left_out) == bare
    np.testing.assert_allclose(motifs.probabilities, [MATRIX] * len(names))
