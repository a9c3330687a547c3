import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.simulate.networks import simulate_tiers


@pytest.mark.parametrize("seed", range(5))
def test_planted_tiers_and_modules_are_recovered(seed):
    planted, network = simulate_tiers(seed=seed)
    found = pyreg.architecture(network, permutations=200)
    tfs = found.tfs.set_index("TF")
    assert tfs.tier.to_dict() == planted.to_dict()
    broad = planted.isin(["upstream", "core"])
    assert tfs.module.to_dict() == (2 - broad).to_dict()
    assert set(found.genes.query("module == 2").gene) >= {f"G{i}" for i in range(60)}
    assert found.density.p[0] == 1 / 201
    assert set(found.dense.TF) == set(planted.index[planted != "none"])


def test_vectors_are_the_leading_singular_pair():
    _, network = simulate_tiers()
    tfs = pyreg.architecture(network).tfs
    matrix = network.pivot(index="TF", columns="TG", values="Score")
    left, _, right = np.linalg.svd(matrix.reindex(index=tfs.TF, columns=tfs.TF).fillna(0))
    np.testing.assert_allclose(tfs.u, abs(left[:, 0]), atol=1e-10)
    np.testing.assert_allclose(tfs.v, abs(right[0]), atol=1e-10)


def test_a_listed_tf_without_targets_can_be_downstream():
    network = pd.DataFrame({"TF": "A", "TG": ["B", "G"], "Score": 1.0})
    assert list(pyreg.architecture(network).tfs.tier) == ["none"]
    assert list(pyreg.architecture(network, tfs=["b"]).tfs.tier) == ["upstream", "downstream"]


def test_command_writes_tables_and_enrichment(cli, tmp_path):
    planted, network = simulate_tiers()
    network.to_csv(tmp_path / "network.csv", index=False)
    core = planted.index[planted == "core"]
    (tmp_path / "sets.gmt").write_text("core\t\t" + "\t".join(core) + "\nother\t\tTF50\tTF0\n")
    out = tmp_path / "out"
    cli("architecture", tmp_path / "network.csv", "--gene-sets", tmp_path / "sets.gmt", "-o", out)
    best = pd.read_csv(out / "enrichment.tsv", sep="\t").sort_values("q").iloc[0]
    assert (best.module, best.gene_set, best.overlap, best.background_size) == (1, "core", 8, 64)
    assert pyreg.read_record(out)["parameters"]["modules"] == 2


def test_too_many_tfs_are_refused():
    network = pd.DataFrame({"TF": [f"T{i}" for i in range(6001)], "TG": "G", "Score": 1.0})
    with pytest.raises(pyreg.LimitError, match="6,001 TFs"):
        pyreg.architecture(network)


def patterned(modules, seed, tfs=120, genes=900):
    """TFs that differ a thousandfold in score and tenfold in targets; some genes are popular."""
    rng = np.random.default_rng(seed)
    module = np.arange(tfs) % modules
    own = module[:, None] == np.arange(genes) % modules
    chance = (
        rng.uniform(0.04, 0.4, (tfs, 1)) * rng.lognormal(0, 0.5, genes) * np.where(own, 1, 0.08)
    )
    tf, gene = np.nonzero(rng.random(chance.shape) < chance)
    scores = 10 ** rng.uniform(0, 3, tfs)[tf] * rng.lognormal(0, 0.5, len(tf))
    return pd.DataFrame({"TF": tf.astype(str), "TG": [f"G{g}" for g in gene], "Score": scores})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("modules", [1, 2, 3, 6])
def test_modules_follow_the_targets_and_not_the_strength(modules, seed):
    tfs = pyreg.architecture(patterned(modules, seed)).tfs
    agreement = pd.crosstab(tfs.module, tfs.TF.astype(int) % modules)
    assert len(agreement) == modules
    assert agreement.max().sum() >= 0.95 * len(tfs)


@pytest.mark.parametrize(("per_tier", "bystanders"), [(3, 6), (8, 40), (150, 600)])
def test_tiers_are_found_among_few_tfs_and_among_many(per_tier, bystanders):
    planted, network = simulate_tiers(per_tier=per_tier, bystanders=bystanders)
    tiers = pyreg.architecture(network, permutations=1).tfs.set_index("TF").tier
    assert (tiers == planted[tiers.index]).mean() > 0.85


def test_tfs_whose_genes_are_not_in_the_data_are_mentioned(caplog):
    _, network = simulate_tiers()
    pyreg.architecture(network, permutations=1)
    assert "outside the data" not in caplog.text
    pyreg.architecture(network[~network.TG.str.fullmatch(r"TF\d\d")], permutations=1)
    assert "outside the data: 10 of the 64" in caplog.text
