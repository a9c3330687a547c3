import numpy as np
import pandas as pd
import pytest
from reference.consensus import edge_consensus

import pyreg
from pyreg._native import consensus as kernel

COLUMNS = ["TF", "TG", "Score", "REs"]


def network(*rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def spelled(elements):
    return ";".join(f"chr1_{start}_{end}" for start, end in elements) or "*"


def random_replicates(rng, count, edges=40):
    """Elements as short as one base, overlapping, touching and missing."""
    truth, rows = {}, [[] for _ in range(count)]
    for edge in range(edges):
        span = int(rng.choice([12, 200, 20_000]))
        scores, elements = np.zeros(count), [[] for _ in range(count)]
        for r in range(count):
            if rng.random() < 0.8:
                scores[r] = rng.lognormal(6.5, 2)
                starts = rng.integers(5, span, rng.integers(0, 5))
                elements[r] = [(s, s + rng.integers(0, span // 3)) for s in starts]
                rows[r].append(("TF", f"G{edge}", scores[r], spelled(elements[r])))
        truth[f"G{edge}"] = scores, elements
    return truth, [network(*own).sample(frac=1, random_state=0) for own in rows]


@pytest.mark.parametrize("update", ["rescale", "clip"])
@pytest.mark.parametrize("seed", range(6))
def test_matches_the_per_base_twin(simd_path, update, seed):
    rng = np.random.default_rng(seed)
    count = seed + 1
    truth, replicates = random_replicates(rng, count)
    weights = rng.uniform(0.3, 2, count)
    beta, g = [(0.05, 0.1), (0.5, 0.3)][seed % 2]  # the second needs many sweeps
    result = pyreg.consensus(
        replicates, weights=weights, preset="hreg-cncc", update=update, beta=beta, continuity=g
    ).set_index("TG")
    expected = {
        gene: edge_consensus(*edge, weights, clip=update == "clip", beta=beta, g=g)
        for gene, edge in truth.items()
    }
    expected = {gene: found for gene, found in expected.items() if found}
    assert len(expected) > 10
    assert set(result.index) == set(expected)
    for gene, (score, runs, support) in expected.items():
        assert result.Score[gene] == pytest.approx(score, rel=1e-10)
        assert result.REs[gene] == spelled(runs)
        assert result.RESupport[gene] == ";".join(map(str, support))
        assert result.Support[gene] == np.count_nonzero(truth[gene][0])


def test_preset_agrees_with_the_authors_script(data, simd_path, cli, tmp_path):
    replicates = sorted((data / "consensus").glob("rep*"))
    cli("consensus", *replicates, "--preset", "hreg-cncc", "-o", tmp_path / "out.txt")
    ours = pd.read_csv(tmp_path / "out.txt", sep="\t")
    theirs = pd.read_csv(data / "consensus/expected.txt", sep="\t", names=COLUMNS)
    both = ours.merge(theirs, on=["TF", "TG", "REs"])
    assert len(ours) == len(theirs) == len(both) == 453
    np.testing.assert_allclose(both.Score_x, both.Score_y, rtol=1e-9)


@pytest.mark.parametrize("factor", [1e-9, 1e6])
def test_default_is_scale_free(factor):
    _, replicates = random_replicates(np.random.default_rng(0), 4)
    plain = pyreg.consensus(replicates)
    scaled = pyreg.consensus([each.assign(Score=each.Score * factor) for each in replicates])
    assert list(scaled.REs) == list(plain.REs)
    np.testing.assert_allclose(scaled.Score, plain.Score * factor, rtol=1e-9)


def test_default_keeps_an_edge_far_above_the_median():
    rows = [("A", f"G{i}", 700, "chr1_10_90") for i in range(5)] + [("A", "TOP", 1e8, "chr1_10_90")]
    replicates = [network(*rows), network(*rows)]
    assert "TOP" not in set(pyreg.consensus(replicates, preset="hreg-cncc").TG)
    top = pyreg.consensus(replicates).iloc[0]
    assert (top.TG, top.REs) == ("TOP", "chr1_10_90")


def test_every_edge_is_kept_or_counted():
    _, replicates = random_replicates(np.random.default_rng(1), 3)
    result = pyreg.consensus(replicates)
    dropped = sum(entry["count"] for entry in result.attrs["pyreg"]["left_out"])
    assert dropped > 0
    assert len(result) + dropped == pd.concat(replicates).TG.nunique()


def test_odd_contigs_and_coordinates_come_back_unchanged():
    elements = "chr4_GL456216_random_0_50;chrX_5000000000_5000000400"
    other = network(("NA", "SEPT2", 5, "X:5000000000-5000000400; 4_GL456216_random_0_50;"))
    result = pyreg.consensus([network(("NA", "SEPT2", 5, elements)), other])
    assert result[["TF", "TG", "REs", "RESupport"]].values.tolist() == [
        ["NA", "SEPT2", elements, "2;2"]
    ]


def test_output_does_not_depend_on_threads_batches_or_row_order(monkeypatch):
    _, replicates = random_replicates(np.random.default_rng(2), 3)
    single = pyreg.consensus(replicates, threads=1)
    monkeypatch.setattr("pyreg.networks.consensus.combine._EDGES_PER_BATCH", 7)
    assert single.equals(pyreg.consensus([each[::-1] for each in replicates], threads=2))


def test_agreement_singles_out_the_odd_replicate():
    usual = network(*[("A", f"G{i}", i + 1, "chr1_1_9") for i in range(20)])
    odd = usual.assign(Score=usual.Score.to_numpy()[::-1])[:10]
    checks = pyreg.consensus([usual, usual.copy(), odd]).attrs["pyreg"]["checks"]["replicates"]
    assert [c["jaccard_with_others"] for c in checks] == [0.75, 0.75, 0.5]
    assert checks[2]["rank_correlation_with_others"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("A", "G", 1, "*"), ("A", "G", 2, "*")], {}, "also stand on line 1"),
        ([("A", "G", -1, "*")], {}, "negative"),
        ([("A", "G", np.nan, "*")], {}, "missing"),
        ([("A", "G", 1, "chr1_9_3")], {}, "starts after its end"),
        ([("A", "G", 1, "enhancer7")], {}, "'enhancer7' is not an element"),
        ([("A", "G", 1, "chr1_1_99999999999999")], {}, "limit"),
        ([("a", "g", 1, "chr1_1_2")], {}, "no TF or gene is shared"),
        ([("A", "G", 1, "*")], {"weights": [1]}, "2 networks but 1 weights"),
        ([("A", "G", 1, "*")], {"weights": [1, np.nan]}, "above 0"),
        ([("A", "G", 1, "*")], {"theta": np.nan}, "theta"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(pyreg.InputError, match=message):
        pyreg.consensus([network(("A", "G", 1, "chr1_1_2")), network(*rows)], **options)


def test_too_many_replicates_are_refused():
    with pytest.raises(pyreg.LimitError, match="1,001 replicates"):
        pyreg.consensus([network()] * 1001)


@pytest.mark.parametrize(
    "damage",
    [
        {"first": [0, 5]},
        {"entries": [3]},
        {"entries": [-1]},
        {"offsets": [0, 9]},
        {"contigs": []},
        {"listed": [1]},
        {"listed": [-1]},
    ],
)
def test_kernel_refuses_indices_out_of_range(damage):
    given = {"first": [0, 1], "entries": [0], "offsets": [0, 1], "contigs": [0]} | damage
    block = (
        0,
        [1.0],
        given.pop("offsets"),
        given.pop("listed", [0]),
        [[1, 2]],
        given.pop("contigs"),
    )
    numbers = {"score_scale": 1, "alpha": 1, "beta": 1, "theta": 0, "continuity": 0, "cutoff": 0.3}
    with pytest.raises(ValueError, match="out of range"):
        kernel.combine([block], [1.0], **given, **numbers, clip=False, keep_strongest=False)
