import gzip

import numpy as np
import pytest

from pyreg.core.errors import InputError, LimitError
from pyreg.io.reference.motifs import Motifs, load_motifs, read_motifs

MATRIX = [[0.8, 0.1, 0.1, 0], [0, 0, 1, 0], [0.2, 0.3, 0.1, 0.4]]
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


@pytest.mark.filterwarnings("ignore:Zero motifs")
def test_jaspar_needs_no_file(record):
    motifs = load_motifs("jaspar", record)
    arnt = motifs.probabilities[motifs.names.index("MA0004.1 Arnt")]
    assert "".join("ACGT"[i] for i in arnt.argmax(axis=1)) == "CACGTG"
    assert len(motifs) > 800 and "CORE vertebrates" in record.parameters["motif_library"]
    with pytest.raises(InputError, match="no group 'trees'"):
        read_motifs("jaspar:trees")
