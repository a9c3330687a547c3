"""The element-gene probability: what must move it, what must not, and how well it predicts."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyreg
from pyreg.core.errors import InputError
from pyreg.core.stats import average_precision
from pyreg.core.thresholds import LIKELY
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.priors import Priors
from pyreg.model.intervals import PLACE, Intervals
from pyreg.model.pair_values import PairValues
from pyreg.networks.infer.samples import OpenPeaks
from pyreg.networks.infer.weights import weight_model

GENES = pd.DataFrame({"chrom": "chr1", "start": [100_000, 400_000], "name": ["A", "B"]})
GENES = GENES.assign(end=GENES["start"] + 5000, strand="+")
PEAKS = pd.DataFrame({"chrom": "chr1", "start": [60_000, 99_900, 140_000, 380_000, 399_900]})
PEAKS = PEAKS.assign(end=PEAKS["start"] + 200, signal=[30, 90, 30, 8, 60])
NAMES = list(Intervals.of(PEAKS).names)
LINK = pd.DataFrame([{"peak1": NAMES[1], "peak2": NAMES[2], "score": 0.5, "q": 0.0}])
PAIR = PEAKS[2:3].assign(gene="A")


def chances(peaks=PEAKS, genes=GENES, **how):
    return pyreg.elements(peaks, genes, **how).set_index(["gene", "start"])["probability"]


def odds_ratio(after, before):
    return after / (1 - after) * (1 - before) / before


def cells(**counts):
    """Each group has 400 cells, and this many of them have each peak open."""
    rows = np.vstack([np.arange(400)[:, None] < own for own in counts.values()])
    obs = pd.DataFrame({"type": np.repeat(list(counts), 400)}).rename(index="c{}".format)
    return anndata.AnnData(sparse.csr_matrix(1.0 * rows), obs, pd.DataFrame(index=NAMES))


@pytest.mark.parametrize("change", [lambda x: x / 1e4, lambda x: x * 1e3, np.log, np.square])
def test_the_signal_counts_only_by_its_order(change):
    assert chances(PEAKS.assign(signal=change(PEAKS["signal"]))).equals(chances())


def test_a_promoter_at_any_start_is_certain(tmp_path):
    line = 'chr1\tx\ttranscript\t{}\t150000\t.\t+\t.\tgene_id "A"; transcript_id "t{}";\n'
    (tmp_path / "a.gtf").write_text(line.format(100_001, 1) + line.format(140_101, 2))
    found = chances(genes=tmp_path / "a.gtf")["A"]
    assert list(found.index[found == 1]) == [99_900, 140_000]


def test_a_silent_gene_has_no_enhancers():
    found, plain = (
        chances(expression=pd.DataFrame({"gene": ["A", "B"], "TPM": [0, 500]})),
        chances(),
    )
    assert list(found["A"]) == [0, 1, 0, 0, 0]
    assert (found["B"] >= plain["B"]).all()
    unmeasured = chances(expression=pd.DataFrame({"gene": ["B"], "TPM": [500]}))
    assert unmeasured["A"].equals(plain["A"])


def test_without_expression_a_closed_promoter_is_a_sign_of_silence():
    expressed = pd.DataFrame({"gene": ["A", "B"], "TPM": [500, 500]})
    known, unknown = (chances(PEAKS[:4], expression=e)["B"] for e in (expressed, None))
    assert (odds_ratio(unknown, known) < 0.2).all()


def test_links_and_a_panel_move_the_odds_within_bounds():
    panel, plain = Priors(element_gene=PAIR.assign(evidence=1e6)), chances()
    for evidence in ({"links": LINK}, {"priors": panel}, {"links": LINK, "priors": panel}):
        found = chances(**evidence)
        assert 2 < odds_ratio(found["A", 140_000], plain["A", 140_000]) <= 4
        assert found.drop(("A", 140_000)).equals(plain.drop(("A", 140_000)))


def test_peak_gene_tests_count_either_way(record):
    peaks = OpenPeaks(*read_peak_calls(PEAKS, record))
    model = weight_model(read_genes(GENES, record), Priors(), [peaks.elements], 10**6, True, record)
    against, plain, in_favour = (
        model.probabilities(peaks, None, tested=PairValues.from_table(PAIR.assign(x=x), "x"))[0, 2]
        for x in (-50, 0, 50)
    )
    assert 2 < odds_ratio(in_favour, plain) == pytest.approx(odds_ratio(plain, against))
    assert odds_ratio(in_favour, plain) <= 4


def test_a_link_cannot_promote_a_peak_that_is_open_in_four_cells():
    given = {"cells": cells(T=[120, 300, 4, 80, 250]), "genes": GENES}
    plain, linked = (pyreg.elements(**given, links=links).iloc[2] for links in (None, LINK))
    assert plain["weight"] < linked["weight"] < 0.05
    assert plain["probability"] < linked["probability"] < 0.05


def test_each_group_of_cells_has_its_own_rows(cli, tmp_path):
    cells(T=[200, 300, 5, 80, 250], B=[0, 300, 200, 80, 250]).write_h5ad(tmp_path / "c.h5ad")
    GENES.to_csv(tmp_path / "g.tsv", sep="\t", index=False)
    pd.DataFrame({"gene": ["A", "B"], "T": [50, 0], "B": [50, 70]}).to_csv(
        tmp_path / "x.csv", index=False
    )
    given = ["--cells", tmp_path / "c.h5ad", "--groupby", "type", "--genes", tmp_path / "g.tsv"]
    cli("elements", *given, "--expression", tmp_path / "x.csv", "-o", tmp_path / "e.tsv")
    table = pd.read_csv(tmp_path / "e.tsv", sep="\t")
    found = table.set_index(["group", "gene", "start"])["probability"]
    assert found["T", "A", 60_000] > 5 * found["T", "A", 140_000] < found["B", "A", 140_000]
    assert ("B", "A", 60_000) not in found
    assert found["T", "B", 380_000] == 0 < found["B", "B", 380_000]
    with pytest.raises(InputError, match="several groups"):
        pyreg.evaluate(crispr=PAIR.assign(regulated="True"), elements=table)


def test_fragments_and_single_cell_rna(tmp_path):
    atac = cells(T=[200, 300, 40, 80, 250])
    cell, peak = atac.X.T.nonzero()[::-1]
    fragments = PEAKS.iloc[peak][PLACE].assign(cell=atac.obs_names[cell], count=1)
    fragments.to_csv(tmp_path / "fragments.tsv", sep="\t", header=False, index=False)
    rna = anndata.AnnData(np.tile([3.0, 0], (400, 1)), atac.obs, pd.DataFrame(index=["A", "B"]))
    expected = chances(None, cells=atac, rna=rna)
    assert expected["B", 380_000] == 0 < expected["A", 60_000]
    obs = atac.obs.rename_axis("barcode").reset_index()
    assert chances(cells=tmp_path / "fragments.tsv", obs=obs, rna=rna).equals(expected)


def test_batches_and_the_least_probability_only_choose_rows(monkeypatch):
    whole = pyreg.elements(PEAKS, GENES)
    monkeypatch.setattr("pyreg.networks.infer.weights._PAIRS_PER_BATCH", 3)
    some = pyreg.elements(PEAKS, GENES, min_probability=0.05)
    assert 2 < len(some) < len(whole) == 10
    assert some.equals(whole.query("probability >= 0.05").reset_index(drop=True))
    assert some.attrs["pyreg"]["left_out"][-1]["count"] == len(whole) - len(some)


def test_evaluate_prefers_the_probability():
    table = PEAKS[:2].assign(gene="A", weight=[0.9, 0.1], probability=[0.1, 0.9])
    tests = table[[*PLACE, "gene"]].assign(regulated=["False", "True"])
    for given, expected in [(table, 1), (table.drop(columns="probability"), 0.5)]:
        assert (
            pyreg.evaluate(crispr=tests, elements=given).crispr["average_precision"][0] == expected
        )


def under_tests(tests, peaks, genes):
    """The highest probability under each test."""
    table = pyreg.elements(peaks, genes, min_probability=1e-4)
    table = table[table["gene"].isin(tests["gene"])]
    test, row = Intervals.of(tests).overlap_pairs(table)
    same = tests["gene"].to_numpy()[test] == table["gene"].to_numpy()[row]
    scores = np.zeros(len(tests))
    np.maximum.at(scores, test[same], table["probability"].to_numpy()[row[same]])
    return scores


@pytest.fixture(scope="module")
def k562(data):
    """The tests of both sets, the peaks, the genes and the tests' probabilities."""
    read = {n: pd.read_csv(data / f"k562/{n}.tsv", sep="\t") for n in ("crispr", "crispr_encode")}
    tests = pd.concat(read).rename(columns={"chr": "chrom", "TargetGene": "gene"})
    how = {"sep": "\t", "usecols": [0, 1, 2, 6], "names": [*PLACE, "signal"]}
    peaks = pd.read_csv(data / "k562/dnase.narrowPeak.gz", **how)
    genes = pd.read_csv(data / "hg19/genes.bed.gz", sep="\t").rename(columns={"#chr": "chrom"})
    return tests.assign(score=under_tests(tests, peaks, genes)), peaks, genes


@pytest.mark.parametrize(("name", "least"), [("crispr", 0.66), ("crispr_encode", 0.58)])
def test_crispr_accuracy(k562, name, least):
    truth, score = (k562[0].loc[name, column] for column in ("Regulated", "score"))
    assert average_precision(truth, score) >= least
    assert truth[score >= LIKELY].mean() > 0.5
    assert (score[truth] >= LIKELY).mean() > 0.6


def test_crispr_calibration_over_both_sets(k562):
    truth, score = k562[0]["Regulated"], k562[0]["score"]
    bins = np.digitize(score, [0.05, LIKELY, 0.6])
    assert list(truth.groupby(bins).mean()) == pytest.approx(
        list(score.groupby(bins).mean()), abs=0.1
    )


def widened(peaks):
    wide = Intervals.of(peaks).widened(175, 175).merged()
    own, merged = Intervals.of(peaks).overlap_pairs(wide)
    return wide.frame().assign(signal=np.bincount(merged, peaks["signal"].to_numpy()[own]))


CHANGES = {
    "alone": lambda p: p,
    "half the depth": lambda p: p.assign(signal=np.random.default_rng(0).binomial(p.signal, 0.5)),
    "weakest removed": lambda p: p[p.signal > p.signal.quantile(0.3)],
    "500 bp": widened,
    "no signal": lambda p: p[PLACE],
}


@pytest.mark.parametrize("change", CHANGES)
def test_other_peak_calls_on_one_chromosome_give_much_the_same(k562, change):
    tests, peaks, genes = (table[table["chrom"] == "chr11"] for table in k562)
    found, usual = under_tests(tests, CHANGES[change](peaks), genes), tests["score"]
    if change == "weakest removed":  # a test may lose its peak
        found, usual = found[found > 0], usual[found > 0]
    least, within = (0.9, 0.35) if change == "no signal" else (0.97, 0.15)
    assert np.corrcoef(found, usual)[0, 1] > least
    assert found.sum() == pytest.approx(usual.sum(), rel=within)


def test_three_times_the_genes_keep_the_ranking(k562):
    tests, peaks, genes = (table[table["chrom"] == "chr11"] for table in k562)
    start = np.random.default_rng(0).integers(peaks["start"].max(), size=2 * len(genes))
    extra = pd.DataFrame({"chrom": "chr11", "start": start, "end": start + 900, "strand": "+"})
    # Antisense genes share a promoter, which must not compete twice.
    antisense = genes.assign(name=genes["name"] + "-AS")
    padded = pd.concat([genes, antisense, extra.assign(name=[f"new{i}" for i in extra.index])])
    found = under_tests(tests, peaks, padded[[*PLACE, "name", "strand"]])
    assert np.corrcoef(found, tests["score"])[0, 1] > 0.97
    assert found.sum() == pytest.approx(tests["score"].sum(), rel=0.15)


def test_without_real_openness_it_falls_to_distance(k562):
    tests, peaks, genes = k562
    tests, rng = tests.loc["crispr_encode"], np.random.default_rng(0)
    truth, distance = tests["Regulated"].to_numpy(), 0.467
    # The tested places stay peaks, but hardly a promoter is open and the signal means nothing.
    kept = peaks[Intervals.of(peaks).overlaps(tests)]
    null = under_tests(tests, kept.assign(signal=rng.permutation(kept["signal"])), genes)
    assert average_precision(truth, null) < distance + 0.02
    assert average_precision(rng.permutation(truth), tests["score"]) < 1.5 * truth.mean()


def test_eqtls_no_worse_than_distance(data):
    known = pd.read_csv(data / "blood/eqtl.tsv.gz", sep="\t").query("tissue == 'monocyte'")
    table = pyreg.elements(data / "blood/genome/Mono.tsv.gz", data / "hg19/genes.bed.gz")
    variant, row = Intervals.at(known["chrom"], known["pos"] - 1, known["pos"]).overlap_pairs(table)
    pairs = table.iloc[row]
    truth = pairs["gene"].to_numpy() == known["gene"].to_numpy()[variant]
    assert truth.sum() > 500
    by_distance = average_precision(truth, -pairs["distance"])
    assert average_precision(truth, pairs["probability"]) > by_distance
