"""Scores, penalties, options and odd input."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
from reference.coaccess import joint_scores
from reference.covariance import residual_covariance
from scipy import sparse

from pyreg import InputError, LimitError, coaccess, read_record
from pyreg.links.fit.calibration import least_passing, similarity
from pyreg.simulate.cells import random_peaks, simulate_cells

FIXED = {"l1": 0.05, "l2": 0.05}


@pytest.fixture(scope="module")
def simulated():
    return simulate_cells({"B": 300, "NK/T": 150}, 200, accessibility=0.3, batches=2).cells


@pytest.fixture
def cells(simulated):
    return simulated.copy()


def left_out(links):
    return {entry["reason"]: entry["count"] for entry in links.attrs["pyreg"]["left_out"]}


def assert_scores(links, cells, expected):
    number = {name: n for n, name in enumerate(cells.var_names)} | {"B": 0, "NK/T": 1}
    keys = links[["peak1", "peak2", "group"]].map(number.get).itertuples(index=False, name=None)
    assert list(keys) == sorted(expected)
    np.testing.assert_allclose(links["score"], [expected[k] for k in sorted(expected)], atol=1e-6)


def test_default_scores_are_those_of_dense_windows(cells, monkeypatch):
    monkeypatch.setattr("pyreg.links.fit.windows._BATCH_COST", 1)
    monkeypatch.setattr("pyreg.links.fit.blocks._MOST_ENTRIES", 3000)
    covariances = []
    for name in ["B", "NK/T"]:
        own = cells[cells.obs["group"] == name]
        binary = (own.X.toarray() > 0).astype(float)
        depth, batch = binary.sum(axis=1), pd.get_dummies(own.obs["batch"]).to_numpy(float)
        design = np.column_stack([np.log(depth), np.log(depth) ** 2, batch, batch * depth[:, None]])
        covariances.append(residual_covariance(binary, design))
    covariances /= np.mean([np.diag(s) for s in covariances])
    settings = {"window": 90_000, "step": 30_000, "exponent": 0.85, **FIXED}
    peaks = cells.var.reset_index(drop=True)
    expected = joint_scores(peaks, covariances, np.sqrt([300, 150]), **settings)
    links = coaccess(cells, groupby="group", covariates="batch", states=0, **settings)
    assert len(links) > 500
    assert_scores(links, cells, expected)


def test_jrim_scores_are_those_of_dense_metacells(cells):
    metacells = pd.DataFrame({"cell": cells.obs_names, "metacell": np.arange(450) // 10})
    sums = (cells.X.toarray() > 0).reshape(45, 10, -1).sum(axis=1)
    covariances = []
    for own in (sums[:30], sums[30:]):
        totals = own.sum(axis=1, keepdims=True)
        values = np.log1p(own / (totals / np.exp(np.log(totals).mean())))
        covariances.append(np.cov(values.T, bias=True))
    settings = {"window": 90_000, "step": 45_000, "l1": 0.03, "l2": 0.02}
    peaks = cells.var.reset_index(drop=True)
    expected = joint_scores(peaks, covariances, np.array([30, 15]), **settings)
    links = coaccess(cells, groupby="group", preset="jrim", metacells=metacells, **settings)
    assert len(links) > 500
    assert_scores(links, cells, expected)


def test_calibration_meets_its_rules_and_its_penalties_can_be_given_back():
    cells = simulate_cells(dict.fromkeys("abc", 300), 1000, accessibility=0.2).cells
    alone = coaccess(cells).attrs["pyreg"]
    assert alone["parameters"]["l2"] == 0
    assert 0.05 < alone["checks"]["density"] < 0.12

    links = coaccess(cells, groupby="group")
    present = links.pivot(index="group", columns=["peak1", "peak2"], values="score").notna()
    assert 0.55 < similarity(present.to_numpy()) < 0.7
    chosen = {name: links.attrs["pyreg"]["parameters"][name] for name in ("l1", "l2")}
    assert links.equals(coaccess(cells, groupby="group", **chosen))


@pytest.mark.parametrize("seed", range(4))
def test_calibration_leaves_links_among_a_few_peaks(seed):
    peaks = random_peaks(16, contigs=1, seed=seed)
    cells = simulate_cells({"a": 200, "b": 200}, peaks, 0, accessibility=0.5, seed=seed).cells
    assert len(coaccess(cells, groupby="group")) > 0


def test_the_screen_stands_in_for_the_fits_of_most_windows(monkeypatch):
    cells = simulate_cells(dict.fromkeys("abcd", 150), 1200, accessibility=0.1).cells
    found = []
    for most_fitted in (10**9, 1):
        monkeypatch.setattr("pyreg.links.fit.calibration._MOST_FITTED", most_fitted)
        chosen = coaccess(cells, groupby="group").attrs["pyreg"]["parameters"]
        found.append([chosen["omega1"], chosen["omega2"]])
    assert found[0] != found[1] == pytest.approx(found[0], rel=0.05)


def test_a_search_finds_the_least_step_from_any_start():
    for answer, start, stride in itertools.product(range(1, 11), range(-1, 12), (1, 8)):
        assert least_passing(answer.__le__, 0, 10, start, stride) == answer


@pytest.mark.parametrize("preset", ["default", "jrim", "cicero"])
def test_cells_that_wait_on_disk_give_the_same_links(cells, preset, tmp_path, monkeypatch):
    monkeypatch.setattr("pyreg.links.fit.blocks._MOST_CELLS", 64)
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(len(cells), 2))
    cells[::-1].copy().write_h5ad(tmp_path / "cells.h5ad")
    options = {"groupby": "group", "covariates": "batch", "preset": preset, **FIXED}
    options["l2"] *= preset != "cicero"
    held = coaccess(cells, threads=1, **options)
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 1_000)
    streamed = coaccess(tmp_path / "cells.h5ad", threads=3, output=tmp_path / "l.tsv", **options)
    assert len(held) > 100 and streamed.equals(held)


def test_similarity_is_shared_links_over_links():
    assert similarity(np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1]])) == pytest.approx((4 / 3) / 2)


def test_a_window_of_over_200_peaks_is_solved():
    peaks = random_peaks(260, contigs=1, spacing=900)
    simulated = simulate_cells({"a": 500}, peaks, accessibility=0.3)
    assert peaks["end"].max() < 500_000
    links = coaccess(simulated.cells, l1=0.1)
    assert len(links.merge(simulated.truth[["peak1", "peak2"]])) > 0.7 * len(simulated.truth)
    assert set(links["group"]) == {"all"}
    assert links[["q", "q_any", "q_diff"]].isna().all(axis=None)
    assert "too few peaks" in links.attrs["pyreg"]["checks"]["missing_q"][0]


def test_peak_order_and_spelling_change_nothing_and_the_input_stays(cells):
    before = cells.copy()
    links = coaccess(cells, groupby="group", **FIXED)
    assert (cells.X != before.X).nnz == 0
    assert cells.obs.equals(before.obs) and cells.var.equals(before.var) and not cells.uns

    order = np.random.default_rng(0).permutation(200)
    shuffled = anndata.AnnData(cells.X[:, order].toarray(), obs=cells.obs)
    shuffled.var_names = cells.var_names[order].str.replace("[:-]", "_", regex=True)
    respelled = links.replace({"peak1": {"[:-]": "_"}, "peak2": {"[:-]": "_"}}, regex=True)
    assert coaccess(shuffled, groupby="group", **FIXED).equals(respelled)

    cells.var_names = [f"peak_{n}" for n in range(200)]
    numbered = coaccess(cells, groupby="group", **FIXED)
    spelled = numbered["chrom2"] + ":" + numbered["start2"].astype(str) + "-"
    assert (spelled + numbered["end2"].astype(str)).equals(links["peak2"])


def test_odd_cells_and_peaks_are_counted_and_small_groups_get_no_q(cells):
    counts = cells.X.toarray()
    counts[0], counts[:, 5], counts[300:, 7] = 0, 0, 0
    cells.X = sparse.csr_matrix(counts)
    labels = np.array(cells.obs["group"], object)
    labels[1:4], labels[10:30], labels[40:45] = None, "rare", "tiny"
    cells.obs["group"] = labels
    cells.var = pd.DataFrame(index=[*cells.var_names[:-1], "chrUn_1_random:0-500"])
    links = coaccess(cells, groupby="group")
    assert left_out(links) == {
        "no label in group": 3,
        "no counts": (counts.sum(axis=1) == 0).sum(),
        "in groups of fewer than 10 cells": 5,
        "closed in every cell": 1,
        "alone in their windows": 1,
    }
    assert links["q"].isna().equals(links["group"] == "rare")
    assert set(links["group"]) == {"B", "NK/T", "rare"}
    assert links[["score", "q_any", "q_diff"]].notna().all(axis=None)
    assert "q is missing for rare" in links.attrs["pyreg"]["checks"]["missing_q"][0]
    with_closed = links[(links[["peak1", "peak2"]] == cells.var_names[7]).any(axis=1)]
    assert "B" in set(with_closed["group"]) and "NK/T" not in set(with_closed["group"])


def test_numbered_batches_are_labels_and_measurements_are_numbers(cells):
    cells.obs["number"] = np.arange(450) % 3
    cells.obs["label"] = cells.obs["number"].map("donor{}".format)
    cells.obs["quality"] = np.linspace(0, 1, 450)
    cells.obs["shifted"] = 2 * cells.obs["quality"] + 0.1
    scores = {
        name: coaccess(cells, covariates=name, l1=0.1)["score"]
        for name in ("number", "label", "quality", "shifted")
    }
    np.testing.assert_allclose(scores["number"], scores["label"], atol=1e-6)
    np.testing.assert_allclose(scores["quality"], scores["shifted"], atol=1e-6)


@pytest.mark.parametrize("preset", ["jrim", "cicero"])
def test_presets_take_an_embedding_by_key_or_as_a_table(cells, preset, tmp_path):
    points = np.random.default_rng(0).normal(size=(450, 2)).round(3)
    pd.DataFrame(points, cells.obs_names.rename("cell"), ["x", "y"])[::-1].to_csv(
        tmp_path / "e.csv"
    )
    settings = {"groupby": "group", "preset": preset, "window": 100_000}
    from_table = coaccess(cells, embedding=tmp_path / "e.csv", **settings)
    cells.obsm["X_umap"] = points
    assert len(from_table) > 100
    assert from_table.equals(coaccess(cells, **settings))
    with pytest.raises(InputError, match=r"X_pca: neither a file nor .*\(X_umap\)"):
        coaccess(cells, embedding="X_pca", **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groupby": "type"}, "no column 'type'"),
        ({"covariates": ["donor"]}, "no column 'donor'"),
        ({"covariates": ["barcode"]}, "explain all 450 cells"),
        ({"groupby": "barcode"}, "no group has 10"),
        ({"preset": "circe"}, "`preset` must be one of"),
        ({"embedding": "X_umap"}, "for the presets"),
        ({"groupby": "group", "l1": 0.1}, "`l1` needs `l2`"),
        ({"l2": 0.1}, "`l2` needs `l1`"),
        ({"l1": float("nan")}, "`l1` must be a number at least 0"),
        ({"preset": "cicero", **FIXED}, "has no `l2`"),
        ({"window": 100}, "no two open peaks"),
        ({"step": 600_000}, "step"),
        ({"collect": False}, "needs an `output`"),
    ],
)
def test_bad_options_are_named(cells, settings, message):
    cells.obs["barcode"] = cells.obs_names
    with pytest.raises(InputError, match=message):
        coaccess(cells, **settings)


def test_limits():
    cells = simulate_cells({str(k): 10 for k in range(201)}, 64, accessibility=2.0).cells
    cells.obs["barcode"] = cells.obs_names
    for settings, message in [
        ({"groupby": "group"}, "201 groups"),
        ({"covariates": "barcode"}, "2,010 different labels"),
        ({"step": 1}, "at most 50 steps"),
    ]:
        with pytest.raises(LimitError, match=message):
            coaccess(cells, **settings)


def test_command_writes_what_the_function_returns(cells, cli, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    command = ["coaccess", tmp_path / "cells.h5ad", "--groupby", "group"]
    shown = cli(*command, "--covariates", "batch,group", "-o", tmp_path / "links.parquet").output
    links = coaccess(cells, groupby="group", covariates=["batch", "group"])
    assert pd.read_parquet(tmp_path / "links.parquet").equals(links)
    assert list(links) == ["peak1", "peak2", "group", "score", "q", "q_any", "q_diff"]
    own = links[links["group"] == "B"]
    assert ["B", f"{len(own):,}", str((own["q"] <= 0.1).sum())] in map(str.split, shown.split("\n"))
    assert read_record(tmp_path / "links.parquet")["checks"]["links_per_group"]["B"] == len(own)

    cli(*command, "--l1", 99, "--l2", 99, "-o", tmp_path / "none.tsv")
    assert pd.read_csv(tmp_path / "none.tsv", sep="\t").shape == (0, 7)
