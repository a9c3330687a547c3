import itertools

import numpy as np
import pandas as pd
import pytest
from reference import motif as reference
from reference.motif import random_bases, random_motifs, word_motif

from pyreg._native import simd
from pyreg._native.motif import Scanner
from pyreg.core.errors import InputError
from pyreg.io.reference.genome import read_fasta
from pyreg.io.reference.motifs import Motifs, read_motifs
from pyreg.motifs.batches import PIECE
from pyreg.motifs.scan import motif_scores, scan
from pyreg.motifs.scoring import log_odds, p_value_threshold

GATA = Motifs(["gata"], [word_motif("AGATAAGG")], [9.0])


@pytest.mark.parametrize("seed", range(3))
def test_hits_and_sums_equal_the_twin(simd_path, seed):
    random = np.random.default_rng(seed)
    motifs = random_motifs(random, 45, longest=40)
    letters = "ACGT" * 12 + "acgtacgtNR"
    sequences = [random_bases(random, length, letters) for length in (0, 1, 7, 33, 64, 120)]
    sequences += ["".join("ACGT"[i] for i in m.argmax(axis=1)) for m in motifs.probabilities[:8]]
    expected = reference.hits(sequences, motifs)
    assert len(expected) > 100

    found = scan(motifs, sequences)
    assert list(found[["region", "start", "motif", "strand"]].itertuples(False, None)) == [
        (str(row), start, f"m{motif}", strand) for row, start, motif, strand, _ in expected
    ]
    np.testing.assert_allclose(found["score"], [hit[4] for hit in expected], atol=1e-12)
    sums = np.zeros((len(sequences), len(motifs)))
    for row, _, motif, _, score in expected:
        sums[row, motif] += score
    np.testing.assert_allclose(motif_scores(sequences, motifs), sums, rtol=1e-6, atol=1e-9)


def test_a_site_exactly_at_its_threshold_is_a_hit(simd_path):
    random = np.random.default_rng(0)
    matrices = random_motifs(random, 200, longest=36).probabilities
    sites = [random.integers(4, size=len(matrix)) for matrix in matrices]
    exact = [
        np.cumsum(log_odds(matrix)[np.arange(len(site)), site])[-1]
        for matrix, site in zip(matrices, sites, strict=True)
    ]
    sequences = ["".join("ACGT"[i] for i in site) for site in sites]
    for thresholds, count in [(exact, 200), (np.nextafter(exact, np.inf), 0)]:
        hits = scan(Motifs(range(200), matrices, thresholds), sequences)
        assert len(hits.query("region == motif and strand == '+'")) == count


def test_agrees_with_homer(data):
    columns = ["region", "start", "site", "motif", "strand", "score"]
    homer = pd.read_csv(data / "motifs/homer_hits.tsv.gz", sep="\t", names=columns)
    homer["start"] -= (homer["site"].str.len() - 1) * (homer["strand"] == "-")
    found = scan(data / "motifs/peca.motifs", data / "motifs/peaks.fa")

    keys = ["region", "motif", "start", "strand"]
    homer, found = (t.sort_values([*keys, "score"], ignore_index=True) for t in (homer, found))
    assert len(found) == 299_878
    assert found[keys].equals(homer[keys])
    np.testing.assert_allclose(found["score"], homer["score"], atol=1e-5)


def test_paths_threads_and_neighbours_do_not_change_sums(data, monkeypatch):
    motifs = read_motifs(data / "motifs/peca.motifs")
    sequences = [bases for _, bases in read_fasta(data / "motifs/peaks.fa")]
    sums = motif_scores(sequences, motifs, threads=1)
    assert np.array_equal(sums, motif_scores(sequences, motifs, threads=2))
    assert np.array_equal(sums[::-7], motif_scores(sequences[::-7], motifs))
    for path in simd.available_paths():
        monkeypatch.setenv("PYREG_SIMD", path)
        assert np.array_equal(sums, motif_scores(sequences, motifs))


@pytest.mark.parametrize("shift", range(-9, 2))
def test_sites_across_the_cuts_of_a_long_sequence_count_once(shift):
    bases = ["C"] * (3 * PIECE + 20)
    starts = [PIECE + shift, 2 * PIECE + shift, 3 * PIECE + shift]
    for start, site in zip(starts, ["AGATAAGG", "CCTTATCT", "AGATAAGG"], strict=True):
        bases[start : start + 8] = site
    sequences = ["AGATAAGG", "".join(bases), "", "CCTTATCT"]
    hits = scan(GATA, sequences).query("region == '1'")
    assert hits["start"].tolist() == starts
    assert hits["strand"].tolist() == ["+", "-", "+"]
    np.testing.assert_allclose(
        motif_scores(sequences, GATA)[:, 0], np.array([1, 3, 0, 1]) * 8 * np.log(3.88), rtol=1e-6
    )


@pytest.mark.parametrize("p_value", [1e-2, 1e-3, 1e-4])
def test_threshold_keeps_its_p_value_tightly(p_value):
    scores = log_odds(np.random.default_rng(1).dirichlet([2] * 4, 8))
    words = np.array(list(itertools.product(range(4), repeat=8)))
    every = scores[np.arange(8), words].sum(axis=1)
    threshold = p_value_threshold(scores, p_value)
    assert (every >= threshold).mean() <= p_value < (every >= threshold - 0.01).mean()


def test_short_motifs_keep_their_best_site_and_long_ones_stay_above_zero():
    short = Motifs(["short"], [word_motif("GATAA")])
    assert scan(short, ["CGATAACGATACC"])["start"].tolist() == [1]
    assert 0 < p_value_threshold(log_odds(np.array(word_motif("ACGT" * 8))), 1e-4) < 1e-6


def test_command_scans_regions_of_a_genome(cli, tmp_path):
    (tmp_path / "m.motif").write_text(
        ">AGATAAGG\tgata\t9\n"
        + "".join("\t".join(map(str, r)) + "\n" for r in GATA.probabilities[0])
    )
    (tmp_path / "g.fa").write_text(">chr1\nTTTTTagataaggTTT\nTTCCTTATCTTT\n")
    (tmp_path / "r.bed").write_text("track name=x\n1\t2\t28\n1\t2\t28\n7\t0\t9\n1\t6\t20\n")
    inputs = ["--motifs", tmp_path / "m.motif", "--genome", tmp_path / "g.fa"]
    result = cli("scan", *inputs, "--regions", tmp_path / "r.bed", "-o", tmp_path / "hits.tsv")
    hits = pd.read_csv(tmp_path / "hits.tsv", sep="\t")
    assert hits.columns.tolist() == ["region", "motif", "start", "strand", "score"]
    assert hits.iloc[:, :4].to_numpy().tolist() == [
        ["1_2_28", "gata", 3, "+"],
        ["1_2_28", "gata", 16, "-"],
    ]
    assert "1 regions: on contigs that" in result.output
    assert "1 regions: repeats" in result.output

    (tmp_path / "r.bed").write_text("chr1\t0\t9\nchr1\t20\t29\n")
    failed = cli(
        "scan", *inputs, "--regions", tmp_path / "r.bed", "-o", tmp_path / "no.tsv", exit_code=1
    )
    assert "line 2" in failed.output and "genome build" in failed.output
    assert not (tmp_path / "no.tsv").exists()


def test_the_record_holds_the_background_and_unreachable_motifs():
    motifs = Motifs(["a", "b"], [word_motif("AGATAAGG")] * 2, [np.nan, 99])
    hits = scan(motifs, {"peak": "CCCC"}, p_value=1e-3)
    record = hits.attrs["pyreg"]
    assert hits.empty and hits["start"].dtype == np.int64
    assert record["parameters"]["motif_thresholds"]["p_value"] == 1e-3
    assert record["left_out"][0]["examples"] == ["b"]


@pytest.mark.parametrize("sequences", ["ACGT", [None], [b"ACGT"], ["ACGTé"], np.zeros((2, 2))])
def test_what_is_not_a_list_of_sequences_is_refused(sequences):
    with pytest.raises(InputError):
        motif_scores(sequences, GATA)


def test_empty_inputs_give_empty_sums():
    assert motif_scores([], GATA).shape == (0, 1)
    assert motif_scores(["ACGT"], GATA.take([])).shape == (1, 0)


@pytest.mark.parametrize(
    "scores",
    [np.zeros((0, 4)), np.zeros((3, 5)), np.zeros(4), np.full((3, 4), np.nan), np.zeros((1001, 4))],
)
def test_the_kernel_refuses_malformed_matrices(scores):
    with pytest.raises(ValueError, match="motif"):
        Scanner([scores], [1.0])


@pytest.fixture
def two_sites(tmp_path):
    """Options for a genome with a site at base 20 of chr1:1000-1100 and of chr1:2000-2100."""
    bases = ("C" * 1020 + "AGATAAGG").ljust(2020, "C") + "AGATAAGG"
    (tmp_path / "genome.fa").write_text(f">chr1\n{bases:C<3000}\n")
    return {"motifs": GATA, "genome": tmp_path / "genome.fa"}


def test_a_genes_linked_peaks_are_scanned_once_under_their_names(cli, tmp_path, two_sites):
    links, genes, motifs = (tmp_path / name for name in ("links.tsv", "genes.bed", "m.jaspar"))
    pair = "chr1:100-200\tchr1:1000-1100"
    links.write_text(f"peak1\tpeak2\tgroup\tscore\n{pair}\tA\t0.3\n{pair}\tB\t0.2\n")
    genes.write_text("chr1\t150\t600\tGENEA\t0\t+\n")
    counts = ({base: [97 if own == base else 1 for own in "AGATAAGG"]} for base in "ACGT")
    rows = (f"{b} [ {' '.join(map(str, n))} ]" for row in counts for b, n in row.items())
    motifs.write_text("\n".join([">M1 GATA1", *rows, ""]))
    cli("compare", links, "--genes", genes, "-o", tmp_path / "cmp")
    options = ["--genome", two_sites["genome"], "--motifs", motifs, "-o", tmp_path / "hits.tsv"]
    for regions, further, genes in [
        ("cmp/peak_genes.tsv", [], []),
        ("cmp", ["--gene", "genea,X"], ["GENEA"]),
    ]:
        cli("scan", "--regions", tmp_path / regions, *further, *options)
        hits = pd.read_csv(tmp_path / "hits.tsv", sep="\t").round(3).to_numpy().tolist()
        assert hits == [["chr1:1000-1100", "M1 GATA1", 20, "+", 10.847, *genes]]


def test_only_the_linked_rows_are_scanned(tmp_path, two_sites):
    def found(regions, **options):
        return list(scan(regions=regions, **two_sites, **options)["region"])

    near, far = "chr1-1000-1100", "chr1-2000-2100"
    pairs = pd.DataFrame({"peak": [near, far, near], "gene": ["A", "A", "B"], "group": list("xxy")})
    pairs = pairs.assign(correlation=0.2, q=[0.01, 0.5, 0.01])
    assert found(pairs) == found(pairs, group="y", max_q=1) == [near]
    assert found(pairs, gene="A", max_q=1) == [near, far]
    assert list(scan(regions=pairs, gene=["A", "B"], **two_sites)["genes"]) == ["A,B"]
    places = pd.DataFrame({"chrom": "chr1", "start": [1000, 2000], "end": [1100, 2100]})
    assert found(pairs[:2].join(places).assign(peak=["p1", "p2"])) == ["p1"]
    elements = places.assign(gene="A", probability=[0.1, 0.3])
    assert found(elements) == ["chr1_1000_1100", "chr1_2000_2100"]
    assert found(elements, gene="A") == ["chr1_2000_2100"]
    (tmp_path / "names.txt").write_text(f"{far}\n{near}\n")
    assert found(tmp_path / "names.txt") == found([far, near]) == [far, near]
