from functools import partial

import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.command import load
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.priors import Priors
from pyreg.io.text import read_blocks

SAMPLE = "typeA_donor1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("networks")


@pytest.fixture(scope="module")
def result(study, annotation, folder):
    return pyreg.network(study.samples, **annotation, output=folder)


def test_a_sample_is_the_same_from_the_result_and_from_its_folder(result, folder):
    table = result.networks[SAMPLE]
    for source in (result, folder):
        found = pyreg.read_network(source, SAMPLE)
        pd.testing.assert_frame_equal(found.to_frame(), table, check_dtype=False, rtol=1e-6)
        with pytest.raises(pyreg.InputError, match=f"`sample` must be one of {SAMPLE}"):
            pyreg.read_network(source)
    names = [SAMPLE, "typeA_donor2"]
    pd.testing.assert_frame_equal(
        pyreg.consensus([pyreg.read_network(result, name) for name in names]),
        pyreg.consensus([result.networks[name] for name in names]),
    )


def test_a_samples_elements_are_found_among_the_others(result, folder, monkeypatch):
    monkeypatch.setattr("pyreg.io.tables.delimited.read_blocks", partial(read_blocks, size=5000))
    places = result.elements[::50].drop_duplicates(["chrom", "start"])
    variants = pd.DataFrame({"chrom": places["chrom"], "pos": places["start"] + 9, "pip": 0.5})
    for sample in result.samples["sample"][:3]:
        stored, held = (
            pyreg.annotate(source, variants=variants, group=[sample]) for source in (folder, result)
        )
        assert len(held) > 10 and held["probability"].gt(0).all()
        pd.testing.assert_frame_equal(stored, held, check_dtype=False, rtol=1e-5)
    with pytest.raises(pyreg.InputError, match=f"(?s)typeZ.*{SAMPLE}"):
        pyreg.annotate(result.networks[SAMPLE], variants=variants, elements=folder, group=["typeZ"])


def test_an_inferred_network_keeps_all_weights(study, result):
    network = pyreg.read_network(result, SAMPLE)
    alone = pyreg.elements(study.samples.parent / f"bulk/{SAMPLE}.narrowPeak", study.genes)
    assert alone.groupby("gene").size().max() > 10
    np.testing.assert_allclose(network.weights.data, alone["weight"], rtol=1e-6)
    assert np.array_equal(network.elements.start[network.weights.indices], alone["start"])
    binds = network.binds(np.arange(len(network.elements))[:, None], np.arange(len(network.tfs)))
    edge, element = network.element_pairs()
    assert binds[element, network.tf[edge]].all() and not binds.all()


def test_loading_needs_neither_links_nor_priors_that_are_yet_to_be_made(
    study, annotation, tmp_path
):
    later = {"links": tmp_path / "links.parquet", "priors": tmp_path / "priors"}
    loaded = load(pyreg.network, {"samples": study.samples} | annotation | later, later.values())
    assert loaded.found[SAMPLE] == "typeA"


def test_priors_match_genes_by_id_but_not_another_species_by_case(study, annotation, record):
    genes, learned = read_genes(study.genes, record), pyreg.priors(study.samples, study.genes)
    assert not genes.names.equals(genes.ids)

    def scores(rename):
        tables = {
            name: table.assign(gene=table["gene"].map(rename)) if "gene" in table else table
            for name, table in learned.tables().items()
        }
        return pyreg.network(study.samples, priors=Priors(**tables), **annotation).regulators

    pd.testing.assert_frame_equal(
        scores(dict(zip(genes.names, genes.ids, strict=True))), scores(str)
    )
    with pytest.raises(pyreg.InputError, match="another species"):
        scores(str.lower)


def test_a_file_beside_the_priors_is_not_taken_for_theirs(study, tmp_path):
    (tmp_path / "median_openness.tsv").write_text("chrom\tstart\tend\tmedian\nchr1\t1\t9\t5\n")
    learned = pyreg.priors(study.samples, study.genes, output=tmp_path)
    peaks = study.samples.parent / f"bulk/{SAMPLE}.narrowPeak"
    found, expected = (pyreg.elements(peaks, study.genes, priors=p) for p in (tmp_path, learned))
    pd.testing.assert_frame_equal(found, expected)
