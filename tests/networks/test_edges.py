"""Networks built on probabilities: edges, FDR, regulons and regulators."""

import numpy as np
import pandas as pd
import pysam
import pytest
from reference.report_pages import first_screen, leaders
from scipy import sparse

import pyreg
from pyreg.model.regulators import ranked, signed_by_samples
from pyreg.networks.infer.activity import family_standing, motif_activity
from pyreg.networks.infer.edges import any_element, chosen_edges

SAMPLE = "typeA_donor1"


@pytest.fixture(scope="module")
def sheet(study):
    """One sample of each of five groups."""
    rows = pd.read_csv(study.samples, sep="\t").drop_duplicates("group")
    for column in ("peaks", "expression"):
        rows[column] = [str(study.samples.parent / name) for name in rows[column]]
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("edges")


@pytest.fixture(scope="module")
def result(sheet, annotation, folder):
    return pyreg.network(sheet, **annotation, output=folder)


def shuffled(genome, file):
    """Within each 200 bases, so that the peaks keep their GC content."""
    with pysam.FastaFile(genome) as fasta, open(file, "wb") as out:
        for name in fasta.references:
            bases = np.frombuffer(fasta.fetch(name).encode(), np.uint8)
            rows = np.resize(bases, (len(bases) // 200 + 1, 200))
            rows = np.random.default_rng(0).permuted(rows, axis=1)
            out.write(f">{name}\n".encode() + rows.tobytes() + b"\n")
    return file


def test_fdr_holds_where_the_probabilities_do():
    rng = np.random.default_rng(0)
    regulates = rng.random((600, 300)) * (rng.random((600, 300)) < 0.02)
    binds = rng.random((300, 40)) * (rng.random((300, 40)) < 0.1)
    chance = any_element(sparse.csr_array(regulates), sparse.csr_array(binds), threads=2)
    np.testing.assert_allclose(chance, 1 - (1 - regulates[:, :, None] * binds).prod(1), atol=1e-6)
    true = (rng.random(regulates.shape) < regulates) @ (rng.random(binds.shape) < binds)
    kept, fdr = chosen_edges(chance * rng.lognormal(0, 0.1, chance.shape), chance, None, None)
    for level in (0.2, 0.4, 0.5):
        assert 1 - true.ravel()[kept[fdr <= level]].mean() == pytest.approx(level, abs=0.05)


def test_fdr_holds_on_the_simulated_study(study, result):
    edges = pd.concat(dict(result.networks), names=["sample"]).reset_index().merge(result.samples)
    planted = study.truth.edges[["group", "TF", "TG"]].drop_duplicates()
    false = edges.merge(planted, how="left", indicator=True)["_merge"] == "left_only"
    for level in (0.2, 0.3, 0.5):
        assert false[edges["FDR"] <= level].mean() <= level
    assert (~false[edges["FDR"] <= 0.3]).sum() > len(planted) / 2


def test_a_guest_leaves_the_motifs_credit_to_its_owner(study, sheet, annotation, result):
    own = result.regulators.query("sample == @SAMPLE").set_index("TF")
    counts = pd.read_csv(sheet["expression"].iloc[0], sep="\t").set_index("gene")[SAMPLE]
    guest, owner = counts.drop(own.index).idxmax(), own.index[0]
    table = pd.DataFrame({"motif": [*own.index, owner], "TF": [*own.index, guest]})
    found = pyreg.network(sheet, motif_tfs=table, **annotation).regulators
    found = found.query("sample == @SAMPLE").set_index("TF")
    assert found.loc[guest, ["direct", "enrichment", "activity"]].tolist() == pytest.approx(
        [0.5, 0, own["activity"][owner] / 2], abs=0.01
    )
    assert found["activity"][owner] == pytest.approx(own["activity"][owner])
    assert found["rank"][owner] == 1 and found["rank"][guest] > 3


def test_a_motif_is_active_only_where_some_are_enriched():
    rng, error = np.random.default_rng(0), np.full(300, 0.1)
    noise, families = rng.normal(0, error), np.arange(300)
    assert motif_activity(noise, error, families)[0].mean() < 0.03
    active, _ = motif_activity(noise + 0.8 * (families < 60), error, families)
    assert active[:60].min() > 0.99 and 0.3 < np.median(active[60:]) < 0.6
    guest = np.arange(5) == 3
    standing = family_standing(np.array([255, 15, 0, 9999, 1]), np.array([*"aaaab"]), guest)
    np.testing.assert_allclose(standing, [1, 0.5, 0, 1, 1 / 3])


def test_a_shuffled_genome_gives_far_fewer_edges(sheet, annotation, result, tmp_path):
    genome = shuffled(annotation["genome"], tmp_path / "genome.fa")
    null = pyreg.network(sheet[:1], **annotation | {"genome": genome}).networks[SAMPLE]
    assert len(null) < len(result.networks[SAMPLE]) / 2 and not (null["FDR"] < 0.5).any()


def test_a_network_depends_on_neither_the_seed_nor_other_samples(sheet, annotation, result):
    alone = pyreg.network(sheet[:1], seed=5, **annotation)
    assert alone.networks[SAMPLE].equals(result.networks[SAMPLE])
    assert alone.regulons["sign"].isna().all() and alone.regulators["specificity"].isna().all()


def test_edges_list_every_element_that_matters(result):
    network, elements = pyreg.read_network(result, SAMPLE), result.elements
    elements = elements[elements["sample"] == SAMPLE]
    assert elements.groupby("gene").size().max() > 10 and elements["probability"].min() >= 0.02
    edges = result.networks[SAMPLE]
    assert edges["FDR"].is_monotonic_increasing and (edges["REs"] != "*").all()
    for tf, gene, listed in edges[["TF", "TG", "REs"]][::50].to_numpy():
        rows = np.flatnonzero(network.elements.overlaps(elements[elements["gene"] == gene]))
        bound = rows[network.binds(rows, network.tfs.get_loc(tf))]
        assert set(network.elements[bound].spelled()) == set(listed.split(";"))


def test_a_groups_own_tfs_lead_it(study, result):
    tfs = study.truth.tfs.query("tier == 'downstream'")
    leading = result.regulators.query("rank <= 3").merge(result.samples)
    assert set(zip(leading["group"], leading["TF"], strict=True)) == set(
        zip(tfs["group"], tfs["TF"], strict=True)
    )


def test_priors_stand_in_for_the_other_groups(study, sheet, annotation):
    alone = pyreg.network(sheet[:1], priors=pyreg.priors(study.samples, study.genes), **annotation)
    assert set(alone.regulators["TF"][:3]) == set(study.truth.tfs.query("group == 'typeA'")["TF"])
    assert set(alone.regulons["sign_from"]) == {"", "priors"}


def test_replicates_do_not_cancel():
    samples = pd.DataFrame({"sample": ["a1", "a2", "a3", "b"], "group": ["a", "a", "a", ""]})
    levels = {"a1": [63, 255], "a2": [63, 255], "a3": [63, 255], "b": [0, 255]}
    expression = pd.DataFrame({"gene": ["own", "common"]} | levels)
    table = samples[["sample"]].merge(pd.DataFrame({"TF": ["common", "own"]}), how="cross")
    table = table.assign(strength=1.0, enrichment=0.0, panel_median=np.nan)
    found = ranked(table, samples, expression).set_index(["sample", "TF"])["specificity"]
    assert (found["a2", "own"], found["a2", "common"], found["b", "own"]) == (6, 0, -6)


def test_signs_follow_the_covariation_or_are_missing():
    level = np.array([[1, 2, 3, 4, 5], [2, 3, 4, 5, 7], [9, 7, 6, 4, 3], [3, 1, 5, 1, 3], [2] * 5])
    genes = ["TF", "up", "down", "unrelated", "flat"]
    expression = pd.DataFrame(2.0**level - 1, columns=list("abcde")).assign(gene=genes)
    samples = pd.DataFrame({"sample": list("abcde"), "group": ""})
    regulons = pd.DataFrame({"TF": "TF", "TG": genes, "sign": np.nan, "sign_from": ""})
    signs = signed_by_samples(regulons, samples, expression)["sign"]
    np.testing.assert_array_equal(signs, [np.nan, 1, -1, np.nan, np.nan])
    assert signed_by_samples(regulons, samples.assign(group="x"), expression)["sign"].isna().all()


def test_jobs_that_fill_a_folder_give_what_one_run_does(
    sheet, annotation, result, folder, tmp_path
):
    for part in (sheet[:2], sheet[2:]):
        pyreg.network(part, **annotation, output=tmp_path)
    assert result.regulons["sign"].notna().any()
    for name in ("regulators.tsv", "regulons.tsv"):
        pd.testing.assert_frame_equal(
            *(pd.read_csv(f / name, sep="\t") for f in (tmp_path, folder))
        )


def test_regulons_go_to_decoupler_with_their_signs(result, folder, tmp_path):
    own, out = result.regulons.query("sample == @SAMPLE"), tmp_path / "out.tsv"
    assert len(own.merge(result.networks[SAMPLE])) == len(own)
    for source in (result, folder, folder / "regulons.tsv"):
        rows = pyreg.export(source, "decoupler", out, sample=SAMPLE)
        assert list(rows["target"]) == list(own["TG"])
        np.testing.assert_allclose(rows["weight"], own["sign"].fillna(1) * own["probability"], 1e-6)
        with pytest.raises(pyreg.InputError, match="`sample` must be one of"):
            pyreg.export(source, "decoupler", out)
    table = pd.DataFrame({"TF": "A", "TG": ["x", "y"], "sign": [-1, 1], "probability": 0.5})
    assert list(pyreg.export(table, "decoupler", out)["weight"]) == [-0.5, 0.5]
    with pytest.raises(pyreg.InputError, match="A > x has a sign"):
        pyreg.export(table.assign(sign=2), "decoupler", out)
    with pytest.raises(pyreg.InputError, match="Ery, ery are spelled almost alike"):
        pyreg.export(table.assign(sample=["Ery", "ery"]), "decoupler", out, sample="Ery")
    with pytest.raises(pyreg.InputError, match="probability"):
        pyreg.export(
            table.assign(sample="a").drop(columns="probability"), "decoupler", out, sample="a"
        )


def test_the_options_of_peca2_work_on_the_default(sheet, annotation, result):
    def edges(**options):
        return pyreg.network(sheet[:1], **annotation, **options).networks[SAMPLE]

    everything = edges(top=1)
    assert edges(top=0.1)["Score"].equals(everything["Score"][: -(-len(everything) // 10)])
    controls = everything[50::3]
    assert (
        len(edges(controls=controls))
        == (everything["Score"] > controls["Score"].quantile(0.99)).sum()
    )
    hits, summed = edges(top=1, p_value=1e-6), edges(top=1, p_value=1e-6, binding="sum")
    assert len(summed) == len(hits) < len(everything)
    assert summed["Score"].median() > 2 * hits["Score"].median()


def test_blood_with_jaspar(data, tmp_path, monkeypatch):
    pytest.importorskip("pyjaspar")
    expected = {"Ery": "GATA1 TAL1 KLF1", "B": "PAX5 SPIB", "Mono": "SPI1", "NK": "EOMES TBX21"}
    sheet = pd.read_csv(data / "blood/panel.tsv", sep="\t").query("sample in @expected")
    for column in ("peaks", "expression"):
        sheet[column] = [data / "blood" / name for name in sheet[column]]
    inputs = {"genes": data / "hg19/genes.bed.gz", "motifs": "jaspar"}
    result = pyreg.network(sheet, genome=data / "hg19/chr20.fa.gz", **inputs)
    leading = result.regulators.query("rank <= 10").groupby("sample")["TF"].agg(set)
    assert all(set(tfs.split()) <= leading[sample] for sample, tfs in expected.items())
    ery = result.regulons.query("sample == 'Ery'")
    assert (ery["TF"] == "GATA1").sum() >= 20 and ery.groupby("TG").size().median() <= 20
    gata1, ctcf = (set(ery["TG"][ery["TF"] == tf]) for tf in ("GATA1", "CTCF"))
    assert len(gata1 & ctcf) < 0.2 * len(gata1 | ctcf)

    # The report's first screen gives these answers too.
    tested = pyreg.contrast(samples=sheet, genome=data / "hg19/chr20.fa.gz", **inputs)
    whole = sheet.assign(peaks=[data / f"blood/genome/{name}.tsv.gz" for name in sheet["sample"]])
    trait = pyreg.traits(samples=whole, variants={"Red cells": data / "blood/traits/rbc.tsv.gz"})
    monkeypatch.setattr("pyreg.pipeline.report.pictures.BUDGET_BYTES", 0)
    page = pyreg.report([result, tested, trait], output=tmp_path / "report.html")
    named, words = leaders(page), first_screen(page)
    assert "GATA1" in named["Ery"] and "SPI1" in named["Mono"] and "TBX21" in named["NK"]
    assert "Red cells points to Ery." in words and "No replicates" in words

    genome = shuffled(data / "hg19/chr20.fa.gz", tmp_path / "chr20.fa")
    null = pyreg.network(sheet.query("sample == 'Mono'"), genome=genome, **inputs)
    assert len(null.networks["Mono"]) < len(result.networks["Mono"]) / 50
