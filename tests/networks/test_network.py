import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from reference.network import edge, element_weights
from scipy.stats import fisher_exact

from pyreg.core.errors import InputError
from pyreg.core.stats import average_precision
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.priors import Priors
from pyreg.io.store.network_folder import read_network
from pyreg.io.store.records import read_record
from pyreg.motifs.background import matched_background
from pyreg.motifs.scan import motif_scores
from pyreg.networks.infer.network import network


@pytest.fixture(scope="module")
def sheet(study):
    """One sample each of two groups, by absolute paths."""
    rows = pd.read_csv(study.samples, sep="\t").iloc[[0, 2]]
    for column in ("peaks", "expression"):
        rows[column] = [str(study.samples.parent / name) for name in rows[column]]
    return rows


@pytest.fixture(scope="module")
def everything(sheet, annotation):
    return network(sheet[:1], top=1, preset="peca2", **annotation).networks["typeA_donor1"]


@pytest.mark.parametrize("form", ["log", "sum"])
def test_peca2_agrees_with_the_slow_twin(study, sheet, annotation, record, form):
    counts = pd.read_csv(sheet["expression"][0], sep="\t", index_col=0)
    panel = np.log2(1 + counts / counts.sum() * 1e6)
    median, correlation = panel.median(axis=1), panel.T.corr()
    level = panel["typeA_donor1"] ** 2 / (median + 0.5)
    priors = Priors(panel.reset_index(), median.reset_index(name="median"))
    motifs_of = {"TF01": [0], "TF02": [1, 7, 25], "TF08": [7]}
    table = pd.DataFrame(
        [(f"SIM{m + 1:04}.1", tf) for tf, own in motifs_of.items() for m in own],
        columns=["motif", "TF"],
    )
    result = network(
        sheet[:1], top=1, priors=priors, motif_tfs=table, preset="peca2", binding=form, **annotation
    )

    calls, signal = read_peak_calls(sheet["peaks"][0], record)
    peaks, genome = calls.frame().assign(signal=signal), Genome(study.genome)
    sums = motif_scores(genome.sequences(peaks), study.motifs)
    background = motif_scores(matched_background(genome, calls, record), study.motifs)
    strength = np.log1p(sums / (background.mean(axis=0) + 0.1)) if form == "log" else sums

    def enrichment(motif):
        counted = [[(s[:, motif] > 0).sum(), (s[:, motif] == 0).sum()] for s in (sums, background)]
        p = fisher_exact(counted, alternative="greater").pvalue
        fold = (sums[:, motif] > 0).mean() / (background[:, motif] > 0).mean()
        return np.sqrt(min(-np.log10(p), 100) * fold)

    places = list(peaks.itertuples(index=False))
    genes = read_genes(study.genes, record).table[["gene", "chrom", "tss"]]
    weights = element_weights(places, list(genes.itertuples(index=False)))
    found = result.networks["typeA_donor1"].set_index(["TF", "TG"])
    assert len(found) == len(motifs_of) * len(genes)
    for tf, own in motifs_of.items():
        binding = {peak[:3]: row[own].max() for peak, row in zip(places, strength, strict=True)}
        enriched = max(map(enrichment, own))
        for gene, own_weights in weights.items():
            score, module = edge(
                own_weights, binding, correlation.at[tf, gene], level[tf], enriched, level[gene]
            )
            assert found.at[(tf, gene), "Score"] == pytest.approx(score, rel=1e-4)
            assert found.at[(tf, gene), "REs"] == module
    summed = found.groupby("TF")["Score"].sum().sort_values(ascending=False)
    assert result.regulators["TF"].tolist() == summed.index.tolist()
    np.testing.assert_allclose(result.regulators["strength"], summed, rtol=1e-5)


def test_planted_edges_rank_first(study, everything):
    truth = study.truth.edges.query("group == 'typeA'")
    is_true = (everything["TF"] + everything["TG"]).isin(truth["TF"] + truth["TG"])
    assert average_precision(is_true, everything["Score"]) > 3 * is_true.mean()


def test_peca2_thresholds(sheet, annotation, everything):
    annotation = annotation | {"preset": "peca2"}
    kept = network(sheet[:1], **annotation).networks["typeA_donor1"]
    assert kept.equals(everything[: -(-len(everything) // 10)])
    np.testing.assert_allclose(kept["FDR"], np.arange(len(kept)) / len(everything), rtol=1e-6)

    controls = everything[50::3]
    kept = network(sheet[:1], controls=controls, **annotation).networks["typeA_donor1"]
    assert len(kept) == (everything["Score"] > controls["Score"].quantile(0.99)).sum()
    above = [(controls["Score"] > score).mean() for score in kept["Score"]]
    np.testing.assert_allclose(kept["FDR"], above, rtol=1e-6)


def test_files_are_the_same_for_any_threads(study, sheet, annotation, tmp_path, cli, record):
    named = sheet.assign(columns=sheet["sample"], sample=["../NK/T", "B"])
    named.to_csv(tmp_path / "sheet.csv", index=False)
    options = [part for name, path in annotation.items() for part in (f"--{name}", path)]
    for threads in ("1", "2"):
        output = ("-o", tmp_path / threads, "--threads", threads)
        cli("network", "--samples", tmp_path / "sheet.csv", *options, *output)
    for file in (tmp_path / "1").iterdir():
        assert file.read_bytes() == (tmp_path / "2" / file.name).read_bytes()
    listed = pd.read_csv(tmp_path / "1/networks.tsv", sep="\t")
    assert listed["group"].tolist() == ["typeA", "typeB"]
    assert listed["file"][1] == "B_network.txt"
    for file, edges in zip(listed["file"], listed["edges"], strict=True):
        assert (tmp_path / "1" / file).read_text().startswith("TF\tTG\tScore\tFDR\tREs\n")
        assert len(read_network(tmp_path / "1" / file)) == edges > 100
    assert read_record(tmp_path / "1")["parameters"]["reach"] == 1_000_000


def test_a_cluster_gives_the_local_result(study, sheet, annotation):
    distributed = pytest.importorskip("distributed")
    cells = {"cells": study.atac, "rna": study.rna, "groupby": "celltype"}
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **settings) as cluster:
        for source in ({"samples": sheet}, cells):
            local = network(**source, **annotation)
            remote = network(**source, **annotation, scheduler=cluster.scheduler_address)
            assert remote.regulators.attrs == local.regulators.attrs
            for sample, edges in local.networks.items():
                assert remote.networks[sample].equals(edges)


def test_contigs_that_the_genome_lacks_are_counted(study, sheet, annotation, tmp_path):
    chr1 = study.genome.read_text().partition(">chr2")[0].replace(">chr1", ">1")
    (tmp_path / "part.fa").write_text(chr1)
    result = network(sheet[:1], **annotation | {"genome": tmp_path / "part.fa"})
    assert set(result.elements["chrom"]) == {"chr1"}
    (entry,) = [e for e in result.samples.attrs["pyreg"]["left_out"] if "lacks" in e["reason"]]
    peaks = pd.read_csv(sheet["peaks"][0], sep="\t", header=None)
    assert entry["count"] == (peaks[0] != "chr1").sum()


def test_bad_input_leaves_no_output(study, sheet, annotation, tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(study.genes.read_bytes())[:-50])
    (tmp_path / "long.bed").write_text("chr1\t5\t900000000\n")
    other_species = Priors(median_expression=pd.DataFrame({"gene": ["unc-54"], "median": 1}))
    for changes, message in [
        ({"genes": tmp_path / "cut.gz"}, "truncated"),
        ({"samples": sheet.assign(peaks=tmp_path / "long.bed")}, "same genome build"),
        ({"samples": sheet.assign(sample=["x", "y"])}, "no column 'x'"),
        ({"cells": study.atac}, "exactly one of `samples`, `cells`"),
        ({"groupby": "celltype"}, "`groupby` needs `cells`"),
        ({"priors": other_species}, "no gene is shared"),
        ({"controls": pd.DataFrame({"TF": ["x"], "TG": ["y"]})}, "no TF-gene pair is shared"),
        ({"top": float("nan")}, "`top` must be"),
    ]:
        with pytest.raises(InputError, match=message):
            network(**{"samples": sheet, **annotation, **changes}, output=tmp_path / "out")
        assert not (tmp_path / "out").exists()

    genes = shutil.copy(study.genes, tmp_path / "regulators.tsv")
    with pytest.raises(InputError, match="overwrite an input"):
        network(sheet, **annotation | {"genes": genes}, output=tmp_path)
