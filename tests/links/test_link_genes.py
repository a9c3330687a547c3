import anndata
import numpy as np
import pandas as pd
import pytest
from reference import pairs as reference
from scipy import sparse

import pyreg
from pyreg._native import pairs as kernel
from pyreg.simulate.multiome import simulate_multiome


@pytest.fixture(scope="module")
def made():
    return simulate_multiome(groups=3, accessibility=0.12, expression=1.5)


def link(made, **options):
    options = {"rna": made.rna, "genes": made.genes, "threads": 1} | options
    return pyreg.link_genes(options.pop("cells", made.atac), **options)


@pytest.fixture(scope="module")
def table(made):
    return link(made, groupby="group", covariates="batch")


def shuffled(rna):
    return anndata.AnnData(rna.X[np.random.default_rng(0).permutation(len(rna))], rna.obs, rna.var)


def calls(table, group):
    own = table[(table["q"] <= 0.1) & (table["group"] == group)]
    return set(zip(own["peak"], own["gene"], strict=True))


def test_a_group_in_parts_has_much_the_same_z_in_any_order(made, monkeypatch):
    whole, truth = link(made, covariates="batch"), set(made.truth.itertuples(index=False))
    monkeypatch.setattr("pyreg.links.genes.parts._MOST_ENTRIES", 1)
    monkeypatch.setattr("pyreg.links.genes.parts._LEAST_CELLS", 1_500)
    parts, turned = (link(made, cells=a, covariates="batch") for a in (made.atac, made.atac[::-1]))
    both = whole.merge(parts, on=["peak", "gene", "group"]).query("group == 'all'")
    assert 0.95 < both["z_x"].corr(both["z_y"]) < 0.9999
    found = calls(parts, "all")
    assert len(found & truth) >= 50
    assert len(found - truth) <= 0.1 * len(found)
    assert len(found ^ calls(turned, "all")) <= 0.05 * len(found)
    assert (link(made, rna=shuffled(made.rna))["q"] <= 0.1).sum() <= 2


def test_the_kernel_equals_its_twin_and_the_portable_path(simd_path, monkeypatch):
    rng = np.random.default_rng(0)
    atac, rna = (sparse.random(70, n, 0.3, "csc", np.float32, rng) for n in (90, 50))
    first = np.sort(rng.integers(80, size=50))
    first[7] = 0
    layout = first, first + rng.integers(9, size=50), rng.integers(90, size=(3, 88))
    columns = (atac.indptr, atac.indices, None), (rna.indptr, rna.indices, rna.data)
    rows, basis = (atac.sign().toarray().T, rna.toarray().T), rng.random((70, 19))

    def results():
        return [kernel.open_sums(*layout, *columns, 70), *(kernel.fits(c, basis) for c in columns)]

    found, expected = results(), [reference.dots(*layout, *rows), *(r @ basis for r in rows)]
    np.testing.assert_allclose(kernel.dots(*layout, *rows), expected[0], rtol=1e-5)
    monkeypatch.setenv("PYREG_SIMD", "portable")
    for own, twin, portable in zip(found, expected, results(), strict=True):
        np.testing.assert_allclose(own, twin, rtol=1e-5)
        assert np.array_equal(own, portable)
    with pytest.raises(ValueError, match="an index is out of range"):
        kernel.open_sums(*layout, *columns, 69)


def test_columns_are_counted_and_turned_as_scipy_does():
    rng = np.random.default_rng(0)
    block = sparse.random(30, 9_000, 0.05, "csr", np.float32, rng)
    block = block[:, rng.permutation(9_000)]  # its rows are not sorted
    rows, turned = (block.indptr, block.indices, block.data), block.tocsc()
    assert not (sparse.csc_array(kernel.transpose(rows, 9_000)[::-1], block.shape) != block).nnz
    counts, sums = kernel.tally(rows, 9_000)
    assert np.array_equal(counts, np.diff(turned.indptr))
    np.testing.assert_allclose(sums, block.toarray().sum(axis=0), rtol=1e-5)


def test_the_correlation_is_the_partial_one_given_both_depths(made):
    x, counts = made.atac.X.sign().toarray().astype(float), made.rna.X.toarray().astype(float)
    depth, library = x.sum(axis=1), counts.sum(axis=1)
    y, a, r = (
        np.log1p(counts * np.median(library) / library[:, None]),
        np.log(depth),
        np.log(library),
    )
    columns = np.column_stack([a**0, a, a**2, depth, r, r**2, (r - r.mean()) * a])
    for row in link(made, states=0).sample(20, random_state=0).itertuples():
        peak, gene = made.atac.var_names.get_loc(row.peak), made.rna.var_names.get_loc(row.gene)
        expected = reference.partial_correlation(x[:, peak], y[:, gene], columns)
        assert row.correlation == pytest.approx(expected, abs=1e-4)


def test_planted_links_are_found_among_types_states_and_batches(made, table):
    assert list(table)[:6] == ["peak", "gene", "group", "distance", "correlation", "q"]
    assert list(table["group"].unique()) == [
        *("type0", "type1", "type2", "within groups", "across groups")
    ]
    assert table["q"].between(0, 1).all() and table["distance"].max() <= 500_000
    found, truth = calls(table, "within groups"), set(made.truth.itertuples(index=False))
    assert len(found & truth) >= 50 and len(found - truth) <= 0.1 * len(found)
    assert len(found) > len(calls(table, "type0")) >= 20


def test_two_markers_of_a_type_are_no_link_by_chance(table):
    across = table[table["group"] == "across groups"]
    assert (across["correlation"] > 0.95).sum() > 500
    assert (across["q"] <= 0.1).sum() <= 2


@pytest.mark.parametrize("contigs", [1, 4])
@pytest.mark.slow
def test_the_false_share_over_seeds(contigs):
    true = false = 0
    for seed in range(5):
        made = simulate_multiome(1_500, 1_500, 300, contigs=contigs, accessibility=0.15, seed=seed)
        found = link(made, covariates="batch").query("q <= 0.1")
        hits = len(found.merge(made.truth))
        true, false = true + hits, false + len(found) - hits
    assert true >= 100 and false <= 0.1 * (true + false)


def test_shuffled_pairing_passes_next_to_nothing(made):
    assert (link(made, rna=shuffled(made.rna), groupby="group")["q"] <= 0.1).sum() <= 2


def test_threads_and_the_order_of_the_rna_change_nothing(made, table):
    options = {"groupby": "group", "covariates": "batch"}
    pd.testing.assert_frame_equal(link(made, rna=made.rna[::-1], threads=3, **options), table)


def test_one_locus_has_no_decoys_and_is_judged_by_theory(made):
    peak, gene = made.truth.merge(link(made).nlargest(1, "z")).iloc[0][["peak", "gene"]]
    at = made.atac.var_names.get_loc(peak)
    found = link(made, cells=made.atac[:, max(at - 12, 0) : at + 12], reach=2_000_000)
    assert found.attrs["pyreg"]["checks"]["decoys"] < len(found)
    assert (peak, gene) in calls(found, "all")


def test_the_command_streams_the_same_table_from_one_multiome_file(made, table, cli, tmp_path):
    both = anndata.concat([made.atac, made.rna], axis=1, merge="same")
    both.var["feature_types"] = ["Peaks"] * made.atac.n_vars + ["Gene Expression"] * made.rna.n_vars
    both.obs = made.atac.obs.set_axis(list(map(str, range(len(both)))))
    both.write_h5ad(tmp_path / "both.h5ad")
    made.genes.to_csv(tmp_path / "genes.bed", sep="\t", header=False, index=False)
    options = ["--groupby", "group", "--covariates", "batch", "-o"]
    output = tmp_path / "pairs.parquet"
    cli("link-genes", tmp_path / "both.h5ad", "--genes", tmp_path / "genes.bed", *options, output)
    pd.testing.assert_frame_equal(pd.read_parquet(output), table)


def test_cells_and_groups_that_cannot_be_tested_are_counted(made):
    atac = made.atac.copy()
    atac.obs["own"] = np.where(np.arange(len(atac)) < 30, "rare", "common")
    found = link(made, cells=atac, rna=made.rna[:-100], groupby="own", states=0)
    left_out = {e["reason"]: e["count"] for e in found.attrs["pyreg"]["left_out"]}
    assert set(found["group"]) == {"common"}
    assert left_out["no RNA"] == 100 and left_out["in groups of fewer than 50 cells"] == 30


@pytest.mark.parametrize("groupby", [None, "group"])
@pytest.mark.parametrize("names", ["other{}", "{}"])
def test_unpaired_cells_are_refused(made, names, groupby):
    atac, rna = made.atac[:200].copy(), made.rna[:200].copy()
    atac.obs_names, rna.obs_names = list(map(str, range(200))), list(map(names.format, range(200)))
    with pytest.raises(pyreg.InputError, match="are not paired"):
        link(made, cells=atac, rna=rna, groupby=groupby)
    with pytest.raises(pyreg.InputError, match="holds no RNA"):
        link(made, rna=None)


@pytest.mark.parametrize("groupby", [None, "celltype"])
def test_in_cortex_links_gather_at_gene_starts_and_need_the_pairing(data, groupby):
    atac, rna = data / "cortex/atac.h5ad", anndata.read_h5ad(data / "cortex/rna.h5ad")
    options = {"genes": data / "cortex/tss.bed.gz", "groupby": groupby, "covariates": "batch"}
    table = pyreg.link_genes(atac, rna=rna, **options)
    near, passes = table["distance"] <= 10_000, table["q"] <= 0.1
    assert passes.sum() >= 50 and passes[near].mean() > 10 * passes[~near].mean()
    within = table[table["group"].isin(["all", "within groups"])]
    high = (within["z"] > 2).groupby(near).mean()
    assert high[True] > 1.2 * high[False]
    assert (pyreg.link_genes(atac, rna=shuffled(rna), **options)["q"] <= 0.1).sum() <= 2
