import numpy as np
import pandas as pd
import pytest
from reference.network import element_weights

from pyreg.core.errors import InputError, LimitError
from pyreg.core.stats import average_precision
from pyreg.io.samples.priors import Priors
from pyreg.networks.infer.elements import elements

PLACE = ["chrom", "start", "end"]
GENE = pd.DataFrame([["chr1", 100_000, 105_000, "A", "+"]], columns=[*PLACE, "name", "strand"])
PEAKS = pd.DataFrame({"chrom": "1", "start": [49_900, 99_900, 149_900], "signal": 3.0})
PEAKS["end"] = PEAKS["start"] + 200
LEFT, PROMOTER, RIGHT = (f"chr1:{start}-{start + 200}" for start in PEAKS["start"])
# A certain link adds half of all the weight. The contacts are as 1 : 16/7 : 1.
LINKED = 1 + 0.5 * (2 + 16 / 7)


def gain(**arguments):
    """How much more the right peak weighs than its mirror image on the left."""
    left, _, right = elements(PEAKS, GENE, **arguments)["weight"]
    return right / left


@pytest.mark.parametrize("competition", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_slow_twin(seed, competition):
    rng = np.random.default_rng(seed)
    start = rng.choice(3_000_000, 90, replace=False)
    peaks = pd.DataFrame({"chrom": rng.choice(["a", "b"], 90), "start": start})
    peaks = peaks.assign(end=start + rng.integers(1, 9000, 90), signal=rng.integers(0, 30, 90))
    genes = peaks[:20].assign(start=start[:20] + rng.integers(0, 9000, 20), strand="+")
    genes = genes.assign(end=genes["start"] + 10, gene=[f"g{i}" for i in range(20)])
    expected = element_weights(
        list(peaks.itertuples(index=False)),
        list(genes[["gene", "chrom", "start"]].itertuples(index=False)),
        competition,
    )
    found = elements(peaks, genes, competition=competition).set_index(["gene", *PLACE])["weight"]
    flat = {(gene, *peak): w for gene, own in expected.items() for peak, w in own.items()}
    assert found.to_dict() == pytest.approx(flat, rel=1e-12)


def test_links_count_by_their_confidence():
    def link(**columns):
        return gain(
            links=pd.DataFrame([{"peak1": PROMOTER, "peak2": RIGHT, "score": 0.1} | columns])
        )

    assert link(q=0) == pytest.approx(LINKED)
    assert link(q=0) >= link(q=0.1) > link(q=0.6) == link(q=1) == pytest.approx(1)
    assert link(q=1, q_any=0, q_diff=1) == pytest.approx(LINKED)
    assert link(q=1, q_any=0, q_diff=0) == pytest.approx(1)
    assert link(q=0, score=-0.1) == pytest.approx(1)
    assert link(q=0, peak1=LEFT) == pytest.approx(1)
    assert link() > 1


def test_each_group_has_its_own_links():
    links = pd.DataFrame(
        {"peak1": [PROMOTER, LEFT], "peak2": [RIGHT, PROMOTER], "group": ["NK/T", "B"]}
    ).assign(score=0.1, q=0)
    assert gain(links=links, group="NK/T") == pytest.approx(LINKED)
    assert gain(links=links, group="B") == pytest.approx(1 / LINKED)
    with pytest.raises(InputError, match=r"several groups \(NK/T, B\)"):
        gain(links=links)
    with pytest.raises(InputError, match="no group is shared"):
        gain(links=links, group="T")


def test_an_element_that_is_usually_closed_weighs_more():
    assert gain(priors=Priors(median_openness=PEAKS.assign(median=[3, 3, 0]))) == pytest.approx(
        3**0.5
    )


def test_what_cannot_be_weighed_is_counted_or_refused():
    table = elements(PEAKS.assign(signal=[0, 1, 1]), GENE, reach=10_000)
    assert [entry["count"] for entry in table.attrs["pyreg"]["left_out"]] == [1, 1]
    with pytest.raises(InputError, match="no contig is shared"):
        elements(PEAKS.assign(chrom="2L"), GENE)
    with pytest.raises(InputError, match="within reach"):
        elements(PEAKS[:1], GENE, reach=10)
    many = pd.DataFrame({"chrom": "1", "start": range(15_000), "end": 20_000, "strand": "+"})
    with pytest.raises(LimitError, match="225,000,000 element-gene pairs"):
        elements(many, many.assign(gene=many["start"].astype(str)))


def test_coordinates_beyond_32_bits():
    def moved(table):
        return table.assign(start=table["start"] + 2**33, end=table["end"] + 2**33)

    assert elements(moved(PEAKS), moved(GENE))["weight"].equals(elements(PEAKS, GENE)["weight"])


def test_k562_crispr(data):
    tests = pd.read_csv(data / "k562/crispr.tsv", sep="\t").reset_index()
    weights = elements(data / "k562/dnase.narrowPeak.gz", data / "hg19/genes.bed.gz")
    pairs = tests.merge(weights, left_on=["TargetGene", "chr"], right_on=["gene", "chrom"])
    pairs = pairs.query("start_x < end_y and start_y < end_x")
    scores = pairs.groupby("index")["weight"].sum().reindex(tests.index, fill_value=0)
    assert average_precision(tests["Regulated"], scores) >= 0.54
