import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference.motif import random_bases, word_motif

import pyreg
from pyreg.annotation.effects import strongest_first
from pyreg.core.record import Record
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import Motifs, load_motifs
from pyreg.model.intervals import Intervals
from pyreg.motifs.allele_binding import AlleleBinding
from pyreg.motifs.tf_motifs import TfMotifs

BENCH = runpy.run_path(str(Path(__file__).parents[2] / "bench/variant_effects.py"))
GATA, ETS = "AGATAAGC", "GAGGAAGT"
MOTIFS = Motifs(["GATA1", "GATA2", "SPI1"], list(map(word_motif, [GATA, GATA, ETS])), [10] * 3)
NETWORK = pd.DataFrame({"TF": MOTIFS.names, "TG": "G", "Score": 1.0, "REs": "chr1_200_700"})


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """The GATA site is at 441-448, and SPI1's at 501-508."""
    bases = list(random_bases(np.random.default_rng(0), 900, "CT"))
    bases[440:448], bases[500:508], bases[469] = GATA, ETS, "C"
    path = tmp_path_factory.mktemp("genome") / "g.fa"
    path.write_text(">chr1\n" + "".join(bases) + "\n")
    return path


def effects(genome, motifs=MOTIFS, expression=None, **columns):
    variants = pd.DataFrame({"chrom": "1", "pos": [442], "ref": "G", "alt": "C"} | columns)
    given = {"genome": genome, "motifs": motifs, "expression": expression}
    return pyreg.explain(NETWORK, variants=variants, **given).effects


def test_each_allele_has_the_probability_that_binding_gives_its_genome(genome, tmp_path):
    (row,) = effects(genome).itertuples()
    changed = tmp_path / "alt.fa"
    changed.write_text(genome.read_text().replace(GATA, "ACATAAGC"))
    peaks = pd.DataFrame({"chrom": ["chr1"], "start": 200, "end": 700})
    expected = [
        pyreg.binding(peaks, path, MOTIFS, min_probability=0).set_index("TF")["probability"][row.TF]
        for path in (genome, changed)
    ]
    assert [row.ref_probability, row.alt_probability] == pytest.approx(expected, rel=1e-4)
    assert row.probability_change == pytest.approx(expected[1] - expected[0], rel=1e-4)
    assert row.probability_change < -0.1


def test_the_change_is_that_of_the_effect_allele(genome):
    rows = [effects(genome, beta=0.2, effect_allele=allele).iloc[0] for allele in "CG"]
    assert [(r.effect_allele, r.beta, r.effect) for r in rows] == [
        ("C", 0.2, "destroyed"),
        ("G", 0.2, "destroyed"),
    ]
    assert rows[1].probability_change == -rows[0].probability_change > 0
    (swapped,) = effects(genome, ref="C", alt="G", beta=0.2).itertuples()
    assert (swapped.effect_allele, swapped.probability_change) == ("G", rows[1].probability_change)
    several = effects(genome, alt="C,T", beta=0.2, effect_allele="T").set_index("effect_allele")
    assert several["beta"].isna().to_dict() == {"C": True, "T": False}


def test_a_family_has_one_row_under_its_most_expressed_member(genome):
    for levels, members in [([5, 50], "GATA2;GATA1"), ([50, 5], "GATA1;GATA2"), ([0, 5], "GATA2")]:
        expression = pd.DataFrame({"gene": MOTIFS.names, "tpm": [*levels, 50]})
        (row,) = effects(genome, expression=expression).itertuples()
        assert (row.TF, row.members) == (members[:5], members)


def test_a_site_under_the_threshold_is_listed(genome):
    strict = Motifs(MOTIFS.names, MOTIFS.probabilities, [50] * 3)
    (row,) = effects(genome, strict).itertuples()
    assert row.effect == "weakened"
    assert row.probability_change == effects(genome)["probability_change"].item()


def test_an_insertion_between_sites_changes_neither(genome):
    assert effects(genome, pos=[470], ref="C", alt="C" * 151).empty


def test_rows_and_logos_go_by_pip_and_change(genome):
    for pip, first in [([0.9, 0.01], "a"), ([0.01, 0.9], "b")]:
        rows = effects(genome, pos=[442, 503], name=["a", "b"], pip=pip)
        assert rows["query"][0] == first
        (axes,) = pyreg.plot.logos(rows[::-1], MOTIFS, top=1).axes
        assert axes.get_title("left").startswith(f"{first} (G > C), PIP 0.9")


@pytest.mark.parametrize("library", ["jaspar", "peca"])
def test_in_ery_a_deletion_loses_gata_and_random_snps_do_little(data, library):
    deletion = {"chrom": ["chr20"], "pos": 52230030, "ref": "TAGATAGCG", "alt": "T"}
    variants = pd.concat([pd.DataFrame(deletion), BENCH["random_snps"](data, 200)])
    found = BENCH["erythroid_effects"](data, variants, library)
    is_deletion = found["pos"] == 52230030
    (gata,) = found[is_deletion & found["TF"].str.match(r"GATA\d")].itertuples()
    assert gata.probability_change < 0 and gata.effect == "weakened" and "CTATCT" in gata.ref_site
    assert found["pos"][~is_deletion & (found["probability_change"].abs() >= 0.2)].nunique() < 20
    assert (~is_deletion).sum() < 10 * 200 and gata.enrichment > 4


def test_a_table_of_elements_brings_its_openness(genome):
    pairs = pd.DataFrame({"chrom": "chr1", "start": [200, 750], "end": [700, 850], "gene": "G"})
    given = {"variants": pd.DataFrame({"chrom": "1", "pos": [442], "ref": "G", "alt": "C"})}
    given |= {"genome": genome, "motifs": MOTIFS}
    low, high = (
        pyreg.explain(pairs.assign(probability=0.5, openness=signal), **given).effects.iloc[0]
        for signal in ([1, 9], [9, 1])
    )
    assert low.members == "GATA1;GATA2" and not low.in_network
    assert high.ref_probability > low.ref_probability and high.probability_change < 0


def test_a_site_at_the_edge_of_a_wide_element_counts(genome):
    variants = pd.DataFrame({"chrom": "1", "pos": [442], "ref": "G", "alt": "C"})
    given = {"variants": variants, "genome": genome, "motifs": MOTIFS}
    (row,) = pyreg.explain(NETWORK.assign(REs="chr1_435_900"), **given).effects.itertuples()
    assert row.effect == "destroyed" and row.ref_probability > 5 * row.alt_probability


def test_tfs_rank_by_their_binding_in_the_variants_own_element(genome):
    # GATA1 has the higher score from the other element, but only SPI1 has a site in this one.
    places = {"chrom": "chr1", "start": [0, 690], "end": [250, 900]}
    pairs = pd.DataFrame(places | {"gene": "G", "probability": 0.5})
    bases = genome.read_text().replace(GATA, "C" * 8).replace(ETS, "C" * 8)
    (own := genome.with_name("own.fa")).write_text(bases[:800] + ETS + bases[808:])
    network = NETWORK[::2].assign(Score=[9.0, 1.0], REs="chr1_0_250;chr1_690_900")
    given = {"variants": pd.DataFrame({"chrom": "1", "pos": [700]}), "elements": pairs}
    assert list(pyreg.annotate(network, **given)["TF"]) == ["GATA1", "SPI1"]
    found = pyreg.annotate(network, genome=own, motifs=MOTIFS, **given).set_index("TF")
    assert list(found.index) == ["SPI1", "GATA1"] and list(found["rank"]) == [1, 2]
    bound = pyreg.binding(pd.DataFrame(places), own, MOTIFS, min_probability=0)
    expected = bound.query("start == 690").set_index("TF")["probability"][found.index]
    np.testing.assert_allclose(found["binding_probability"], expected, rtol=1e-2)
    expected *= found["Score"]
    np.testing.assert_allclose(found["binding"], expected / expected.max(), rtol=1e-2)


def test_a_motif_that_the_elements_avoid_comes_after_an_enriched_one():
    rows = pd.DataFrame({"probability_change": [0.2, -0.05], "enrichment": [-4.0, 6.0]})
    assert list(strongest_first(rows).index) == [1, 0]
    assert list(strongest_first(rows.assign(enrichment=np.nan)).index) == [0, 1]


def test_no_motif_is_enriched_in_random_places(data):
    start = np.random.default_rng(0).integers(100_000, 26_000_000, 1000)
    places, record = Intervals.at(["chr20"] * 1000, start, start + 400), Record("test")
    tfs = TfMotifs.of(load_motifs("jaspar", record), None, None, record).take(range(0, 600, 3))
    genome = open_genome(data / "hg19/chr20.fa.gz")
    z = AlleleBinding.of(genome, places, np.full(1000, 0.5), tfs, 1).enrichment
    assert abs(z.mean()) < 0.5 and 0.7 < z.std() < 1.3 and z.max() < 4
