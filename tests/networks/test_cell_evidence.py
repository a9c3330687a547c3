from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.io.cells.read import read_rna
from pyreg.model.genes import GeneNames
from pyreg.model.intervals import Intervals
from pyreg.networks.infer.cell_evidence import cell_covariation
from pyreg.networks.infer.probability import MOST_EVIDENCE
from pyreg.simulate.multiome import simulate_multiome


@pytest.fixture(scope="module")
def made():
    return simulate_multiome(2_000, 1_500, 300, groups=2, accessibility=0.15, expression=1.5)


def odds_gained(made, rna):
    given = {"cells": made.atac, "rna": rna, "genes": made.genes, "groupby": "group", "threads": 1}
    tested, plain = pyreg.elements(**given), pyreg.elements(**given, peak_gene_tests=False)
    table = tested.assign(peak=Intervals.of(tested).names, plain=plain["probability"])
    table = table[table["plain"].between(0, 1, "neither")]
    odds = [table[name] / (1 - table[name]) for name in ("probability", "plain")]
    table = table.assign(gain=odds[0] / odds[1]).merge(made.truth.assign(true=1), how="left")
    return table["gain"], table["true"] == 1


def test_paired_cells_raise_planted_pairs_within_bounds(made):
    gain, true = odds_gained(made, made.rna)
    assert gain.between(1 - 1e-6, MOST_EVIDENCE + 1e-6).all()
    assert (gain[true] > 1.5).mean() > 0.5 and (gain[~true] > 1.5).mean() < 0.002


def test_shuffled_pairing_gives_next_to_no_evidence(made):
    order = np.random.default_rng(0).permutation(len(made.rna))
    gain, _ = odds_gained(made, anndata.AnnData(made.rna.X[order], made.rna.obs, made.rna.var))
    assert (gain > 1.5).sum() <= 4


def test_unpaired_cells_give_none(made):
    rna = made.rna.copy()
    rna.obs_names = "other-" + rna.obs_names
    assert (odds_gained(made, rna)[0] == 1).all()


def test_signs_follow_a_tf_within_its_group_and_not_depth_or_donors(record):
    rng, cells = np.random.default_rng(0), 2_000
    obs = pd.DataFrame(
        {"type": np.repeat(["a", "b"], cells // 2), "donor": ["x", "y"] * (cells // 2)}
    )
    rate = rng.normal(0, 0.5, (cells, 1)) + rng.normal(-1, 1.2, 300)
    rate += np.outer(obs["donor"] == "x", rng.normal(0, 0.7, 300))
    level = rng.normal(0, 0.7, cells) * (obs["type"] == "a").to_numpy()
    rate[:, :3] = rate.mean(axis=1, keepdims=True) + 1.5 + np.outer(level, [1, 1, -1])
    names = [f"G{k}" for k in range(300)]
    rna = anndata.AnnData(
        rng.poisson(np.exp(rate)), obs.rename(index=str), pd.DataFrame(index=names)
    )
    pairs = pd.DataFrame(
        [
            (s, tf, gene)
            for s in "AB"
            for tf in ("G0", "G9")
            for gene in [*names, "?"]
            if tf != gene
        ],
        columns=["sample", "TF", "TG"],
    )
    options, groups = (
        SimpleNamespace(threads=2, groupby="type", donor="donor"),
        {"A": "a", "B": "b"},
    )
    found = cell_covariation(pairs, read_rna(rna, record), GeneNames(names), groups, options)
    assert np.sign(found[:2]).tolist() == [1, -1]
    assert np.isfinite(found[2:]).sum() <= 2


def test_network_tests_paired_cells_and_takes_signs_from_them(study, annotation):
    given = {"cells": study.atac, "groupby": "celltype", "donor": "donor", **annotation}
    plain = pyreg.network(**given, rna=study.rna, peak_gene_tests=False).regulons
    assert "peak_gene_tests" not in plain.attrs["pyreg"]["checks"]

    # The TF and one of its targets are made to exclude each other.
    edge = plain.query("TF != TG").nlargest(1, "probability").iloc[0]
    rna = anndata.read_h5ad(study.rna)
    counts, half = rna.to_df(), np.random.default_rng(0).random(len(rna)) < 0.5
    counts[edge["TF"]], counts[edge["TG"]] = 2 * counts[edge["TF"]] * half, 9 * ~half
    found = pyreg.network(
        **given, rna=anndata.AnnData(counts.to_numpy(), rna.obs, rna.var)
    ).regulons
    assert found.attrs["pyreg"]["checks"]["peak_gene_tests"]["cells_per_group"]
    own = found.merge(edge[["sample", "TF", "TG"]].to_frame().T)
    assert own[["sign", "sign_from"]].to_numpy().tolist() == [[-1, "cells"]]
