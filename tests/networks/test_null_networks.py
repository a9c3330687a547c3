"""What consensus, architecture and evaluate say where there is nothing to find."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import pyreg
from pyreg.simulate.networks import simulate_replicates, simulate_tiers


def edges_to(*genes):
    return pd.DataFrame({"TF": "A", "TG": genes, "Score": 5.0, "REs": "chr1_10_90"})


def random_network(rng, tfs=60, genes=300, spread=0.0, tail=0.3, fill=0.15, loops=True):
    """`spread` makes TFs and targets unequal, in their number of edges and in their scores."""
    strength = np.outer(rng.lognormal(0, spread, tfs), rng.lognormal(0, spread, genes))
    tf, gene = np.nonzero(rng.random(strength.shape) < fill * strength)
    scores = strength[tf, gene] * rng.lognormal(0, tail, len(tf))
    places = [f"chr1_{1000 * g}_{1000 * g + 500}" for g in gene]
    network = pd.DataFrame({"TF": tf, "TG": gene}).map("G{}".format)
    return network.assign(Score=scores, REs=places)[loops | (tf != gene)]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, "all ab ac bc"),
        ({"min_support": 1}, "all ab ac bc a c"),
        ({"min_support": 3}, "all"),
        ({"weights": [1, 1, 0.5]}, "all ab ac bc"),
        ({"weights": [10, 1, 1]}, "all ab ac"),
        ({"weights": [0.3, 0.1, 0.2]}, "all ab ac"),
    ],
)
def test_an_edge_needs_most_of_the_replicates(options, kept):
    members = ["all ab ac a", "all ab bc", "all ac bc c"]
    replicates = [edges_to(*genes.split()) for genes in members]
    assert set(pyreg.consensus(replicates, theta=0, **options).TG) == set(kept.split())


def test_networks_without_a_common_edge_have_an_empty_consensus(cli, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file, genes in zip(files, ["WX", "YZ"], strict=True):
        edges_to(*genes).to_csv(file, index=False)
    assert "share no edge" in cli("consensus", *files, "-o", tmp_path / "out.csv").output
    empty = pd.read_csv(tmp_path / "out.csv")
    assert empty.empty and list(empty) == ["TF", "TG", "Score", "REs", "Support", "RESupport"]
    edges = pyreg.evaluate(replicates=files, known=edges_to("W")).edges.set_index("network")
    assert (edges.predicted["consensus"], edges.correct["union"]) == (0, 1)
    with pytest.raises(pyreg.InputError, match="only 2 networks"):
        pyreg.consensus(files, min_support=3)


def test_unrelated_networks_keep_only_chance_overlap():
    rng = np.random.default_rng(0)
    networks = [random_network(rng, fill=0.02) for _ in range(3)]
    assert len(pyreg.consensus(networks)) < 0.1 * len(networks[0])


def test_one_network_given_twice_is_refused(tmp_path):
    network, file = edges_to("X"), tmp_path / "a.csv"
    network.to_csv(file, index=False)
    (tmp_path / "link.csv").symlink_to(file)
    for twice in ([network, network], [file, str(file)], [file, tmp_path / "link.csv"]):
        with pytest.raises(pyreg.InputError, match="1 and 2 are the same"):
            pyreg.consensus(twice)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"tail": 2},
        {"spread": 1, "tail": 1},
        {"genes": 60, "spread": 0.7, "loops": False},
    ],
)
@pytest.mark.slow
def test_density_p_is_uniform_on_random_networks(kind):
    rng = np.random.default_rng(0)
    found = pd.concat(
        pyreg.architecture(random_network(rng, **kind), permutations=39, seed=seed).density
        for seed in range(40)
    )
    assert kstest(found.p, "uniform").pvalue > 0.005
    assert (found.p <= 0.05).sum() <= 6
    assert 0.6 < found.fold.mean() < 1.4


@pytest.mark.parametrize(
    "sizes", [{"bystanders": 10}, {"per_tier": 15, "bystanders": 400, "genes": 1000}]
)
def test_planted_tiers_beat_the_null(sizes):
    _, network = simulate_tiers(**sizes)
    assert pyreg.architecture(network, permutations=199).density.p[0] <= 0.01


def test_tiers_of_a_random_network_are_called_chance(cli, tmp_path):
    random_network(np.random.default_rng(0)).to_csv(tmp_path / "n.csv", index=False)
    assert "Chance gives" in cli("architecture", tmp_path / "n.csv", "-o", tmp_path / "out").output


def test_a_network_matches_random_references_at_their_base_rates():
    rng = np.random.default_rng(0)
    network, known = random_network(rng), random_network(rng, fill=0.3)
    start = 1000 * np.arange(300)
    tests = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 500})
    genes = [f"G{number}" for number in range(300)]
    found = pyreg.evaluate(
        network,
        known=known,
        chip=pd.concat(tests.sample(100, random_state=n).assign(name=f"G{n}") for n in range(60)),
        crispr=tests.assign(gene=genes, regulated=rng.random(300) < 0.3),
    )
    assert found.edges.precision[0] == pytest.approx(0.3, abs=0.03)
    assert found.binding.fold.mean() == pytest.approx(1, abs=0.1)
    assert found.crispr.average_precision[0] == pytest.approx(found.crispr.base_rate[0], abs=0.08)
    p = [
        pyreg.evaluate(network, targets=rng.choice(genes, 100), regions=tests[:150]).targets.p[0]
        for _ in range(40)
    ]
    assert kstest(p, "uniform", alternative="greater").pvalue > 0.01


def test_tuning_on_unrelated_edges_finds_nothing():
    _, replicates = simulate_replicates(replicates=3)
    unrelated, _ = simulate_replicates(seed=1)
    found = pyreg.evaluate(replicates=replicates, known=unrelated, tune=True)
    assert found.tuning.f1[0] < 0.13  # a tenth of all pairs are known
    assert found.tuning.set_index(["theta", "beta"]).f1[200, 0.05] == found.edges.f1[0]
