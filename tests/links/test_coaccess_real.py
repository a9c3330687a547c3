import anndata
import numpy as np
import pandas as pd

from pyreg import coaccess
from pyreg.core.thresholds import LONGEST_FRAGMENT


def test_pbmc_has_confident_links_at_any_thread_count(data):
    cells = anndata.read_h5ad(data / "pbmc/atac.h5ad")
    given = {"peaks": cells.var, "obs": cells.obs, "groupby": "celltype"}
    one, two = (coaccess(data / "pbmc/fragments.tsv.gz", **given, threads=n) for n in (1, 2))
    assert one.equals(two) and one.attrs == two.attrs
    # Groups that borrow nothing have 109, and counting a fragment in each of its peaks gives 338.
    assert 130 <= (one["q"] <= 0.1).sum() <= 300
    assert one["q"].isna().equals(one["group"] == "Plasma")

    called = coaccess(cells, groupby="celltype").query("q <= 0.1 or q_any <= 0.1")
    pairs = called[["peak1", "peak2"]].drop_duplicates()
    gaps = cells.var["start"][pairs["peak2"]].to_numpy() - cells.var["end"][pairs["peak1"]]
    assert gaps.min() >= LONGEST_FRAGMENT
    assert len(pairs.merge(one.query("q_any <= 0.1")[list(pairs)].drop_duplicates())) > 30


def test_thinning_half_of_a_cell_type_makes_no_differential_links(data, tmp_path):
    cells = anndata.read_h5ad(data / "pbmc/atac.h5ad")
    obs = cells.obs[cells.obs["celltype"].str.contains(" T")].copy()
    rng = np.random.default_rng(0)
    obs["thinned"] = rng.random(len(obs)) < 0.5
    rows = pd.read_table(data / "pbmc/fragments.tsv.gz", header=None)
    lost = rows[3].isin(obs.index[obs["thinned"]]) & (rng.random(len(rows)) > 0.35)
    rows[~lost].to_csv(path := tmp_path / "fragments.tsv", sep="\t", header=False, index=False)
    links = coaccess(path, peaks=cells.var, obs=obs, groupby="thinned", covariates="celltype")
    assert (links["q_any"] <= 0.1).sum() > 50
    assert (links["q_diff"] <= 0.1).sum() == 0


def test_progenitors_give_the_same_file_at_any_thread_count(data, cli, tmp_path):
    folder = data / "progenitors"
    for threads in (1, 2):
        options = ["--obs", folder / "cells.tsv", "--groupby", "celltype", "--threads", threads]
        cli("coaccess", folder, *options, "-o", tmp_path / f"{threads}.parquet")
    assert (tmp_path / "1.parquet").read_bytes() == (tmp_path / "2.parquet").read_bytes()
    assert pd.read_parquet(tmp_path / "1.parquet")["group"].nunique() == 7


def test_the_cicero_preset_gives_ciceros_connections(data):
    folder = data / "cicero"
    metacells = folder / "metacells.tsv"
    links = coaccess(folder / "counts.tsv.gz", preset="cicero", metacells=metacells, l1=2.030655)
    ours, theirs = (
        table.iloc[:, 2].set_axis(pd.MultiIndex.from_arrays(np.sort(table.iloc[:, :2], axis=1).T))
        for table in (
            links[["peak1", "peak2", "score"]],
            pd.read_table(folder / "connections.tsv.gz"),
        )
    )
    pairs = ours.index.union(theirs.index)
    ours, theirs = (scores.reindex(pairs, fill_value=0) for scores in (ours, theirs))
    gap = (ours - theirs).abs()
    assert ((gap <= 0.005) | (ours.isna() & theirs.isna())).mean() >= 0.998
    assert gap.max() <= 0.025
