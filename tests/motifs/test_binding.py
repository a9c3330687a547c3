from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.core.stats import average_precision
from pyreg.io.reference.genome import Genome
from pyreg.io.reference.motifs import Motifs
from pyreg.io.samples.peaks import read_peak_calls, read_summits
from pyreg.model.dna import reverse_complement
from pyreg.model.intervals import Intervals
from pyreg.motifs.binding import TfMotifs, binding_probability, openness_quantiles, site_evidence

PEAKS, WIDTH, SUMMIT = 300, 900, 150
SITES = {"AAA1": "TGACGTCATTGC", "BBB1": "CCGGAAGTACA"}
PLANTED = {"AAA1": range(40), "BBB1": range(40, 80)}
FAR_FROM_SUMMIT = range(80, 120)


def library(sites):
    """From pairs of a name and a consensus."""
    matrices = [0.01 + 0.96 * np.eye(4)[["ACGT".index(b) for b in site]] for _, site in sites]
    return Motifs([f"MA{i:04}.1 {name}" for i, (name, _) in enumerate(sites)], matrices)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """Sites at the summits, every other one on the minus strand, and some of AAA1 far from them."""
    random, folder = np.random.default_rng(1), tmp_path_factory.mktemp("binding")
    bases = random.choice(list("ACGT"), PEAKS * 1000)
    plan = [(row, SUMMIT, SITES[tf]) for tf, rows in PLANTED.items() for row in rows]
    for row, at, site in plan + [(row, 600, SITES["AAA1"]) for row in FAR_FROM_SUMMIT]:
        bases[1000 * row + at :][: len(site)] = list(reverse_complement(site) if row % 2 else site)
    bases[-1100:] = "N"
    (folder / "genome.fa").write_text(f">chr1\n{''.join(bases)}\n")
    start = 1000 * np.arange(PEAKS)
    peaks = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + WIDTH})
    peaks = peaks.assign(signal=random.gamma(2, 5, PEAKS), summit=SUMMIT)
    return SimpleNamespace(genome=folder / "genome.fa", peaks=peaks)


def run(toy, sites=None, peaks=None, **keywords):
    motifs, peaks = library(sites or [*SITES.items()]), toy.peaks if peaks is None else peaks
    return pyreg.binding(peaks, toy.genome, motifs, **{"min_probability": 0} | keywords)


def of(table, tf):
    return table[table["TF"] == tf].reset_index(drop=True)


def test_planted_sites_are_found_and_placed(toy):
    table = run(toy)
    assert len(table) == 2 * PEAKS and table["probability"].between(0, 1).all()
    for tf, rows in PLANTED.items():
        own = of(table, tf)
        assert own[["start", "end"]].equals(toy.peaks[["start", "end"]])
        assert average_precision(own.index.isin(rows), own["probability"]) > 0.95
        found = own.loc[rows]
        assert (found["site_start"] == found["start"] + SUMMIT).all()
        assert (found["site_end"] - found["site_start"] == len(SITES[tf])).all()
        assert list(found["strand"]) == ["+", "-"] * 20
        np.testing.assert_allclose(found["score"], len(SITES[tf]) * np.log(4 * 0.98 / 1.04), 1e-5)
        assert own.iloc[-1][["site_start", "score"]].isna().all()  # the peak of N


def test_without_summits_the_whole_peak_counts(toy):
    with_summits = of(run(toy), "AAA1")["probability"]
    without = of(run(toy, peaks=toy.peaks.drop(columns="summit")), "AAA1")["probability"]
    assert with_summits[FAR_FROM_SUMMIT].median() < 0.1
    assert min(without[FAR_FROM_SUMMIT].median(), without[PLANTED["AAA1"]].median()) > 0.5


def test_units_order_and_threads_change_nothing(toy):
    other = toy.peaks.assign(signal=np.log1p(toy.peaks["signal"]) * 1e3)[::-1]
    pd.testing.assert_frame_equal(run(toy, threads=1), run(toy, peaks=other, threads=2))


def test_more_motifs_and_composites_gain_a_tf_nothing(toy):
    random = np.random.default_rng(2)
    more = [("AAA1", "".join(random.choice(list("ACGT"), 9))) for _ in range(6)]
    more += [("AAA1", SITES["AAA1"]), ("AAA1::BBB1", SITES["BBB1"]), ("AAA1::X", SITES["AAA1"])]
    crowded = run(toy, [*more, *SITES.items()])
    for tf in SITES:
        assert of(crowded, tf)["probability"].equals(of(run(toy), tf)["probability"])


def test_a_tf_known_only_as_a_partner_takes_the_dimer_that_the_peaks_hold(toy):
    dimers = [("CCC1::DDD1", "ACCATCTGTTAG"), ("AAA1::CCC1", SITES["AAA1"])]
    table = run(toy, [*SITES.items(), *dimers])
    assert of(table, "CCC1")["probability"].equals(of(table, "AAA1")["probability"])


def test_a_motif_that_was_not_planted_is_rarely_called(toy):
    called = run(toy, [*SITES.items(), ("CCC1", "ACCATCTGTTAG")], min_probability=0.5)
    assert len(of(called, "CCC1")) <= 2 and len(of(called, "AAA1")) >= 30


def test_networks_get_the_probabilities_of_the_command(toy, record):
    peaks = Intervals.of(toy.peaks)
    tfs = TfMotifs.of(library([*SITES.items()]), None, None, record)
    evidence = site_evidence(Genome(toy.genome), peaks, peaks.start + SUMMIT, tfs)
    found = binding_probability(evidence[50:], openness_quantiles(toy.peaks["signal"])[50:])
    np.testing.assert_allclose(found.ravel(), run(toy)["probability"][100:], atol=2e-3)


def test_like_motifs_make_a_family(record):
    sites = [*SITES.items(), ("AAA2", reverse_complement(SITES["AAA1"])[1:])]
    tfs = TfMotifs.of(library(sites), None, None, record)
    assert dict(zip(tfs.tfs, tfs.families, strict=True)) == {
        "AAA1": "AAA1", "AAA2": "AAA1", "BBB1": "BBB1"
    }  # fmt: skip


def test_a_partners_motif_in_a_table_is_not_taken_for_the_tfs_own(toy):
    sites = [("m0", SITES["AAA1"]), ("m1", "CTTATCTGTA"), ("m2", "CTTATCTGT"), ("m3", "TTATCTGTA")]
    table = pd.DataFrame({"motif": ["m0", "m1", "m2", "m3"], "TF": "GATA1"})
    assert "MA0000.1 m0" not in set(run(toy, sites, motif_tfs=table)["motif"])


def test_guests_have_only_the_motifs_of_unrelated_tfs(record):
    listed = {
        "IRF1(IRF)/PBMC-IRF1-ChIP-Seq/Homer": "IRF1 IRF7 STAT1 STAT2 TLR4",
        "CEBP(bZIP)/ThioMac-CEBPb-ChIP-Seq/Homer": "CEBPB HDAC2",
        "CEBPA/MA0102.3/Jaspar": "CEBPB",
        "HDAC2_disc4/encode": "HDAC2",
        "COE1_HUMAN.H11MO.0.A": "EBF1",
    }
    motifs = Motifs(list(listed), library([("", "ACGTAC")] * len(listed)).probabilities)
    table = pd.DataFrame({"motif": list(listed), "TF": map(str.split, listed.values())})
    tfs = TfMotifs.of(motifs, table.explode("TF"), None, record)
    assert tfs.guests == {"TLR4", "HDAC2"}
    assert list(tfs.own[tfs.tfs.get_loc("CEBPB")]) == [1]


def test_a_motif_of_the_genomes_repeats_loses_to_one_of_the_peaks(toy, tmp_path):
    repeat, bases = "TTTTTGGTTTTT", toy.genome.read_text().split()[1]
    repeated = (
        bases[at : at + 70] + repeat + bases[at + 82 : at + 100] for at in range(0, len(bases), 100)
    )
    (genome := tmp_path / "genome.fa").write_text(f">chr1\n{''.join(repeated)}\n")
    motifs = library([("AAA1", repeat), ("AAA1", SITES["AAA1"])])
    assert set(pyreg.binding(toy.peaks[::3], genome, motifs)["motif"]) == {motifs.names[1]}


def test_title_rows_are_reported_once(toy, tmp_path, caplog):
    (path := tmp_path / "peaks.tsv").write_text(
        "Peaks\n\n" + toy.peaks.to_csv(sep="\t", index=False)
    )
    pyreg.binding(path, toy.genome, library([*SITES.items()]))
    assert caplog.text.count("Left out") == 1


@pytest.mark.parametrize(
    ("text", "summits"),
    [
        ("c\t100\t200\t.\t0\t.\t3\t-1\t-1\t7\nc\t300\t400\t.\t0\t.\t3\t-1\t-1\t-1\n", [107, -1]),
        ("c\t100\t200\t.\t0\t.\t9\t-1\t-1\t7\nc\t100\t200\t.\t0\t.\t3\t-1\t-1\t80\n", [107]),
        ("chrom\tstart\tend\tsummit\nc\t1000\t1200\t1,150\n", [1150]),
        ("c\t100\t200\tbed12\t0\t+\t100\t200\t0\t1\t100\t0\n", [-1]),
        ("c\t100\t900\tgapped\t0\t.\t0\t0\t0\t2\t1,1\t0,799\t4\t5\t3\n", [-1]),
        ("chrom\tstart\tend\tpeak\nc\t100\t200\t50\nc\t700\t800\t150\n", [-1, -1]),
        ("c\t100\t200\n", [-1]),
    ],
)
def test_summits_are_read(tmp_path, record, text, summits):
    (path := tmp_path / "peaks.bed").write_text(text)
    assert list(read_summits(path, read_peak_calls(path, record)[0])) == summits


def test_hocomocos_counts_are_read_and_named(tmp_path, record):
    (path := tmp_path / "h.pcm").write_text("# v11\n>AHR_HUMAN.H11MO.0.B\n" + "7.5 2.5 0 0\n" * 5)
    motifs = pyreg.read_motifs(path)
    np.testing.assert_allclose(motifs.probabilities[0], [[0.75, 0.25, 0, 0]] * 5)
    assert list(TfMotifs.of(motifs, None, None, record).tfs) == ["AHR"]


def test_the_command_writes_a_header_even_without_calls(toy, cli, tmp_path):
    toy.peaks.to_csv(tmp_path / "peaks.tsv", sep="\t", index=False)
    (tmp_path / "m.pcm").write_text(">AAA1\n" + "5 3 1 1\n" * 6)
    files = "--peaks", tmp_path / "peaks.tsv", "--genome", toy.genome, "--motifs"
    cli("binding", *files, tmp_path / "m.pcm", "--min-probability", 1, "-o", tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == (
        "chrom\tstart\tend\tTF\tprobability\tsite_start\tsite_end\tstrand\tmotif\tscore\n"
    )


@pytest.mark.parametrize(
    ("name", "twice_hits"), [("k562/dnase", 0.322), ("hela/dnase_chr20", 0.293)]
)
def test_chip_peaks_are_predicted_and_not_by_shuffled_motifs(data, record, name, twice_hits):
    pytest.importorskip("pyjaspar")
    path = data / f"{name}.narrowPeak.gz"
    peaks, signal = read_peak_calls(path, record)
    on_chr20 = (peaks.chrom == "chr20").to_numpy()
    peaks = peaks[on_chr20]
    chip = pd.read_csv(path.with_name("chip_chr20.bed.gz"), sep="\t", names=[*peaks.frame(), "TF"])
    bound = pd.DataFrame({tf: peaks.overlaps(rows) for tf, rows in chip.groupby("TF")})
    bound = bound.loc[:, bound.sum() >= 20]

    def judged(motifs):
        pairs = [(name, tf) for name in motifs.names for tf in name.split()[1].upper().split("::")]
        table = pd.DataFrame([pair for pair in pairs if pair[1] in bound], columns=["motif", "TF"])
        found = pyreg.binding(
            path, data / "hg19/chr20.fa.gz", motifs, motif_tfs=table, min_probability=0
        )
        found = found.pivot(index=["start", "end"], columns="TF", values="probability")
        found = found.loc[list(zip(peaks.start, peaks.end, strict=True))]
        return found, np.median([average_precision(bound[tf], found[tf]) for tf in found])

    jaspar, random = pyreg.read_motifs("jaspar"), np.random.default_rng(0)
    found, precision = judged(jaspar)
    openness = np.median([average_precision(bound[tf], signal[on_chr20]) for tf in found])
    assert precision >= max(twice_hits, 1.5 * openness)
    probability, truth = found.to_numpy(), bound[found.columns].to_numpy()
    for low, high in [(0, 0.05), (0.05, 0.2), (0.2, 0.5), (0.5, 1)]:
        within = (probability > low) & (probability <= high)
        assert truth[within].mean() == pytest.approx(probability[within].mean(), rel=0.25)
    shuffled = Motifs(jaspar.names, list(map(random.permutation, jaspar.probabilities)))
    assert judged(shuffled)[1] < 1.15 * openness
