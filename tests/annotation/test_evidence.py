import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.annotation.annotate import annotate, explain
from pyreg.core.errors import InputError

ELEMENTS = pd.DataFrame(
    [
        ("chr1", 100, 200, "NEAR", 0.4, 2_000, 0.8),
        ("chr1", 100, 200, "FAR", 0.01, 800_000, 0.02),
        ("chr1", 300, 400, "FAR", 0.9, 500, 1.0),
        ("chr1", 500, 600, "NEAR", 0.3, 3_000, 0.5),
    ],
    columns=["chrom", "start", "end", "gene", "weight", "distance", "probability"],
)
# FAR's edge owes its score to another element. GATA1's to NEAR is the sum of two weak sites.
NETWORK = pd.DataFrame(
    [
        ("SPI1", "FAR", 90.0, "chr1_100_200;chr1_300_400"),
        ("GATA1", "NEAR", 13.0, "chr1_100_200;chr1_500_600"),
        ("TAL1", "NEAR", 12.0, "chr1_100_200"),
    ],
    columns=["TF", "TG", "Score", "REs"],
)
VARIANTS = pd.DataFrame(
    [("1", 150, "1:150_T_C", "set1", 0.6, -0.2), ("1", 550, "1:550_A_G", "set1", 0.3, 0.1)],
    columns=["chrom", "pos", "variant", "region", "pip", "beta"],
)


def rows(table, *columns):
    return table[list(columns)].to_numpy().tolist()


def test_elements_alone_rank_by_pip_times_probability():
    found = annotate(ELEMENTS, variants=VARIANTS)
    assert rows(found, "pos", "TG", "distance", "beta", "effect_allele", "rank") == [
        [150, "NEAR", 2_000, -0.2, "C", 1],
        [550, "NEAR", 3_000, 0.1, "G", 2],
        [150, "FAR", 800_000, -0.2, "C", 3],
    ]
    assert found["evidence"].tolist() == pytest.approx([0.48, 0.15, 0.012])


def test_filters():
    assert set(annotate(ELEMENTS, variants=VARIANTS, min_pip=0.6)["pos"]) == {150}
    assert set(annotate(ELEMENTS, variants=VARIANTS, min_probability=0.1)["TG"]) == {"NEAR"}
    assert explain(ELEMENTS, variants=VARIANTS, min_pip=0.9).genes.empty
    with pytest.raises(InputError, match="`pip_column`"):
        annotate(ELEMENTS, variants=VARIANTS.drop(columns="pip"), min_pip=0.1)


def test_an_edges_other_elements_lend_a_variant_nothing():
    found = annotate(NETWORK, variants=VARIANTS[:1], elements=ELEMENTS)
    assert rows(found, "TF", "TG") == [["TAL1", "NEAR"], ["GATA1", "NEAR"], ["SPI1", "FAR"]]
    assert found["binding"].tolist() == pytest.approx([1, 10 / 15, 1])


@pytest.mark.parametrize("edges", [1, 3])
def test_a_gene_without_an_edge_gets_its_row(edges):
    result = explain(NETWORK[:edges], variants=VARIANTS[1:], elements=ELEMENTS)
    assert rows(result.triplets, "TF", "TG", "probability") == [
        ["GATA1" * (edges > 1), "NEAR", 0.5]
    ]
    assert result.queries["edge_count"].tolist() == [edges > 1]


def test_without_probabilities_weights_or_else_pips_and_scores_decide():
    weighed = annotate(NETWORK, variants=VARIANTS, elements=ELEMENTS.drop(columns="probability"))
    assert weighed["TG"].tolist() == ["NEAR", "NEAR", "NEAR", "FAR"]
    plain = annotate(NETWORK, variants=VARIANTS)
    assert rows(plain, "pip", "Score") == [[0.6, 90], [0.6, 13], [0.6, 12], [0.3, 13]]


def test_a_credible_sets_genes_by_trait():
    both = pd.concat([VARIANTS.assign(trait="a"), VARIANTS[:1].assign(trait="b", pip=0.1)])
    genes = explain(ELEMENTS, variants=both).genes
    assert rows(genes, "trait", "credible_set", "TG", "rank", "query_count") == [
        ["a", "set1", "NEAR", 1, 2],
        ["a", "set1", "FAR", 2, 1],
        ["b", "set1", "NEAR", 1, 1],
        ["b", "set1", "FAR", 2, 1],
    ]
    assert genes["evidence"].tolist() == pytest.approx([0.63, 0.012, 0.08, 0.002])


def test_groups_stay_apart_alone_and_are_averaged_for_a_network():
    table = pd.concat([ELEMENTS.assign(group="a"), ELEMENTS[2:].assign(group="b")])
    assert set(annotate(table, variants=VARIANTS[1:])["group"]) == {"a", "b"}
    assert annotate(table, variants=VARIANTS, group="b")["pos"].tolist() == [550]
    found = annotate(NETWORK, variants=VARIANTS[:1], elements=table, group=["a", "b"])
    assert found["probability"].tolist() == pytest.approx([0.4, 0.4, 0.01])
    for group in (None, "c"):
        with pytest.raises(InputError, match="`group`"):
            annotate(NETWORK, variants=VARIANTS, elements=table, group=group)


def test_regions_and_targets_in_elements():
    region = pd.DataFrame({"chrom": ["1"], "start": [350], "end": [550]})
    assert annotate(ELEMENTS, regions=region)["TG"].tolist() == ["FAR", "NEAR"]
    assert annotate(ELEMENTS, targets=["FAR"])["RE"].tolist() == ["chr1_300_400", "chr1_100_200"]


def test_the_diagram_draws_the_likeliest_and_keeps_namesakes_apart():
    named = VARIANTS.assign(variant="set1")

    def words(top):
        figure = pyreg.plot.variants(annotate(NETWORK, variants=named, elements=ELEMENTS), top=top)
        return {text.get_text() for text in figure.axes[0].texts}

    assert {"1:150", "1:550", "PIP 0.6", "PIP 0.3"} <= words(2)
    assert {"chr1_100_200", "NEAR"} <= words(1) and not {"FAR", "chr1_500_600"} & words(1)


def chr20_elements(data, population):
    peaks = data / f"blood/peaks/{population}.narrowPeak.gz"
    return pyreg.elements(peaks, data / "hg19/genes.bed.gz")


def test_the_red_cell_variant_reaches_rbm38_first(data):
    traits = pd.read_csv(data / "blood/traits/rbc.tsv.gz", sep="\t").query("chrom == 'chr20'")
    found = annotate(chr20_elements(data, "Ery"), variants=traits)
    first = found[found["pos"] == 55990405].iloc[0]
    assert (first["TG"], first["effect_allele"]) == ("RBM38", "C") and np.isfinite(first["beta"])


def test_monocyte_variants_reach_cebpb(data):
    bed = data / "blood/finemapped_mono_count.bed"
    genes = explain(chr20_elements(data, "Mono"), variants=bed, pip_column=5).genes
    row = genes.set_index(["credible_set", "TG"]).loc["region196", "CEBPB"]
    assert row["query_count"] > 1 and row["evidence"] > row["pip"] * row["probability"] > 0


@pytest.mark.parametrize(
    "source", [{"network": ELEMENTS}, {"network": NETWORK, "elements": ELEMENTS}]
)
def test_no_variant_in_an_element(source):
    result = explain(variants=VARIANTS.assign(pos=900), **source)
    assert result.triplets.empty and result.genes.empty and "evidence" in result.triplets


def test_a_network_takes_the_probabilities_of_its_result(data, tmp_path):
    sheet = pd.DataFrame({"sample": ["Ery"], "peaks": str(data / "blood/genome/Ery.tsv.gz")})
    result = pyreg.network(
        samples=sheet.assign(expression=str(data / "blood/rna_counts.tsv.gz")),
        genome=data / "hg19/chr20.fa.gz",
        genes=data / "hg19/genes.bed.gz",
        motifs="jaspar",
        output=tmp_path / "networks",
    )
    for source in (result, tmp_path / "networks", tmp_path / "networks/Ery_network.txt"):
        found = annotate(source, variants=data / "blood/traits/rbc.tsv.gz")
        first = found[found["pos"] == 55990405].iloc[0]
        assert first["TG"] == "RBM38" and first["TF"] and first["binding"] == 1
    dna = {"genome": data / "hg19/chr20.fa.gz", "motifs": "jaspar"}
    found = annotate(result, variants=data / "blood/traits/rbc.tsv.gz", **dna)
    assert "TAL1" in list(found.query("pos == 55990405").TF[:3])  # not ZNFs that are hardly there
    drawn = {text.get_text() for text in pyreg.plot.variants(found).axes[0].texts}
    pips = [float(text[4:]) for text in drawn if text.startswith("PIP ")]
    assert {0.77, 0.31} <= set(pips) and min(pips) > 0.01
