import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.optimize import nnls

from pyreg.core.errors import InputError
from pyreg.io.samples.priors import read_priors
from pyreg.networks.infer.elements import elements
from pyreg.networks.infer.network import network
from pyreg.networks.infer.panel import correlations, expression_level, regress, standardised
from pyreg.networks.infer.priors import priors

STORED = Path(__file__).parents[1] / "stored/v1/priors"
GENE = pd.DataFrame([{"chrom": "1", "start": 100_000, "end": 105_000, "gene": "A", "strand": "+"}])
PEAKS = pd.DataFrame({"chrom": "1", "start": [49_900, 149_900], "end": [50_100, 150_100]})


@pytest.mark.parametrize("seed", range(5))
def test_regression_is_the_non_negative_ridge_optimum(seed):
    rng = np.random.default_rng(seed)
    x = standardised(rng.normal(size=(30, 9)) + seed * rng.normal(size=9))
    y = standardised(rng.normal(size=(4, 9)) + x[:4])
    variance = rng.random((4, 30)) ** 4 * (rng.random((4, 30)) < 0.6)
    prior = sparse.csr_array(variance / variance.sum(axis=1, keepdims=True))
    found = np.split(regress(prior, x, y) * prior.data, prior.indptr[1:-1])
    for gene, coefficients in enumerate(found):
        row = prior[[gene]]
        design = np.vstack([x[row.indices].T, np.diag(row.data**-0.5)])
        expected, _ = nnls(design, np.concatenate([y[gene], np.zeros(row.nnz)]))
        np.testing.assert_allclose(coefficients, expected, atol=1e-7)


def test_learned_priors_round_trip_and_favour_true_enhancers(study, tmp_path, cli, record):
    cli(
        "priors", "--samples", study.samples, "--genes", study.genes, "-o", tmp_path, "--threads", 2
    )
    learned, stored = priors(study.samples, study.genes, threads=1), read_priors(tmp_path, record)
    peaks = study.samples.parent / "bulk/typeA_donor1.narrowPeak"
    weights = elements(peaks, study.genes, priors=learned)
    pd.testing.assert_frame_equal(weights, elements(peaks, study.genes, priors=tmp_path))

    counts = pd.read_csv(study.samples.parent / "bulk/counts.tsv", sep="\t", index_col=0)
    level = np.log2(1 + counts / counts.sum() * 1e6)
    found = correlations(stored, level.index, level.index[:5])
    np.testing.assert_allclose(found, np.corrcoef(level)[:, :5], atol=1e-4)
    np.testing.assert_allclose(stored.median_expression["median"], level.median(axis=1), atol=1e-4)

    # A panel can tell only those that vary between its groups.
    truth = study.truth.elements.groupby(["chrom", "start"]).filter(lambda own: len(own) < 5)
    truth = truth.query("group == 'typeA'")
    plain = elements(peaks, study.genes)
    assert weights.merge(truth)["weight"].sum() > 1.2 * plain.merge(truth)["weight"].sum()


def test_too_few_samples(study, tmp_path, cli):
    sheet = study.samples.with_name("three.tsv")
    sheet.write_text("".join(study.samples.read_text().splitlines(keepends=True)[:4]))
    arguments = ("--samples", sheet, "--genes", study.genes, "-o", tmp_path / "out")
    assert "too few samples" in cli("priors", *arguments, exit_code=1).output
    assert not (tmp_path / "out").exists()


def test_stored_version_1_is_read_and_a_newer_one_refused(tmp_path, record):
    stored = read_priors(STORED, record)
    assert correlations(stored, pd.Index(["A"]), pd.Index(["TF"]))[0, 0] > 0.9
    left, right = elements(PEAKS, GENE, priors=STORED)["weight"]
    assert right > 1.5 * left
    newer = shutil.copytree(STORED, tmp_path / "priors")
    content = json.loads((newer / "record.json").read_text()) | {"format_version": 99}
    (newer / "record.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="newer pyreg"):
        read_priors(newer, record)


@pytest.mark.parametrize("kind", [object, str], ids=["cell array", "character matrix"])
def test_a_folder_of_pecas_priors(tmp_path, record, kind):
    (tmp_path / "RE_gene_corr_hg19.bed").write_text(
        "chr1\t150000\t150500\tA\t50000\t0.5\nchr1\t149000\t149950\tA\t50000\t0.1\n"
        "chr1\t49000\t50000\tA\t50000\t-0.9\n"
    )
    (tmp_path / "Opn_median_hg19.bed").write_text(
        "chr1\t49000\t50000\t3\nchr1\t150000\t150500\t3\n"
    )
    variables = {
        "TFName": np.array(["GATA1", "SP1"], dtype=kind),
        "List": np.array(["A", "NAN", "B"], dtype=kind),
        "R2": [[0.1, -0.2, 0.3], [0.4, np.nan, 0.6]],
        "Exp_median": [1.5, 0, 3],
    }
    savemat(tmp_path / "TFTG_corr_human.mat", variables, oned_as="column")
    left, right = elements(PEAKS, GENE, priors=tmp_path)["weight"]
    assert right / left == pytest.approx(1 + 10 * 0.5**2)
    published = read_priors(tmp_path, record)
    found = correlations(published, pd.Index(["NAN", "C", "A"]), pd.Index(["SP1", "GATA1"]))
    np.testing.assert_allclose(found, [[0, -0.2], [0, 0], [0.4, 0.1]])
    assert expression_level(pd.Series({"A": 7.0}), published)["A"] == 9 / 2

    (tmp_path / "Opn_median_mm9.bed").touch()
    with pytest.raises(InputError, match=r"Opn_median_hg19\.bed, Opn_median_mm9\.bed"):
        read_priors(tmp_path, record)
    mat = tmp_path / "TFTG_corr_human.mat"
    mat.write_bytes(mat.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"TFTG_corr_human\.mat"):
        read_priors(mat, record)


def test_published_correlations_are_weighted_by_distance(data):
    path = data / "formats/peca_CD4_RE_TG.txt"
    published = pd.read_csv(path, sep="\t").query("RE == 'chr20_189609_190205'")
    peak = pd.DataFrame([{"chrom": "20", "start": 189_700, "end": 189_900, "signal": 3}])
    found = elements(peak, data / "hg19/genes.bed.gz", priors=path).set_index("gene")
    correlation = published.query("Weight >= 0.2").set_index("TG")["Weight"]
    expected = 2 * correlation * np.exp(-found["distance"] / 500_000)
    assert found["weight"].to_dict() == pytest.approx(expected.to_dict(), rel=1e-3)


def test_blood_lineage_regulators(data):
    inputs = {"samples": data / "blood/panel.tsv", "genes": data / "hg19/genes.bed.gz"}
    sheet = pd.read_csv(inputs["samples"], sep="\t").query("sample in ['Ery', 'B', 'NK', 'CD4']")
    for column in ("peaks", "expression"):
        sheet[column] = [data / "blood" / name for name in sheet[column]]
    result = network(
        sheet,
        genes=inputs["genes"],
        genome=data / "hg19/chr20.fa.gz",
        motifs=data / "motifs/peca.motifs",
        motif_tfs=data / "motifs/motif_tf_human.tsv",
        priors=priors(**inputs),
    )
    rank = result.regulators.set_index(["sample", "TF"])["rank"]
    expected = {"Ery": "GATA1 TAL1", "B": "PAX5 SPIB", "NK": "EOMES TBX21", "CD4": "TCF7"}
    assert max(rank[sample, tf] for sample, tfs in expected.items() for tf in tfs.split()) <= 10
    assert rank["B", "GATA1"] > 50
