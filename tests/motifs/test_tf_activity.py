import json

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyreg
from pyreg.io.cells.read import stream_cells
from pyreg.io.reference.motifs import Motifs

PEAKS, WIDTH, CELLS = 4_000, 200, 400
WORDS = {
    "MA0001.1 GATA1::TAL1": "AGATAAGA",
    "MA0002.1 SP1": "GCCCGC",
    "MA0003.1 FOXA1": "TATTTA",
    "MA0004.1 SPI1": "GAGGAA",
    "MA0005.1 NONE": "ACGTTGCAACGTTGCAAC",
}
MOTIFS = Motifs(
    list(WORDS),
    [np.eye(4)[["ACGT".index(base) for base in word]] for word in WORDS.values()],
    [1.38 * len(word) for word in WORDS.values()],
)


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """Its path and each peak's GC share. Every 20th peak has a GATA site."""
    random = np.random.default_rng(0)
    is_gc = random.random((PEAKS, WIDTH)) < random.uniform(0.3, 0.7, (PEAKS, 1))
    bases = np.array(list("ATGC"))[2 * is_gc + random.integers(2, size=is_gc.shape)]
    bases[::20, 50:58] = list("AGATAAGA")
    path = tmp_path_factory.mktemp("genome") / "genome.fa"
    path.write_text(">chr1\n" + "".join(bases.ravel()) + "\n")
    return path, is_gc.mean(axis=1)


def make_cells(gc, fold=1.0, bias=0.0, spread=0.0):
    random = np.random.default_rng(1)
    obs = pd.DataFrame(
        {"depth": random.lognormal(0, spread, CELLS), "bias": random.normal(0, bias, CELLS)},
        [f"cell{i}" for i in range(CELLS)],
    ).assign(type=np.resize(["a", "b"], CELLS))
    rates = np.outer(obs["depth"], random.lognormal(-2, 1, PEAKS))
    rates *= np.exp(np.outer(obs["bias"], gc - 0.5))
    rates[::2, ::20] *= fold
    var = pd.DataFrame(index=[f"chr1:{i * WIDTH}-{(i + 1) * WIDTH}" for i in range(PEAKS)])
    counts = sparse.csr_matrix(random.poisson(rates).astype(np.float32))
    return anndata.AnnData(counts, obs=obs, var=var, obsm={"X_umap": random.random((CELLS, 2))})


def score(cells, genome, **options):
    return pyreg.tf_activity(cells, genome=genome[0], **{"motifs": MOTIFS} | options)


@pytest.mark.parametrize("nuisance", [{}, {"bias": 3, "spread": 1}])
def test_without_activity_z_is_standard_normal(genome, nuisance):
    cells = make_cells(genome[1], **nuisance)
    z = score(cells, genome).X[:, :4]
    assert np.abs(z.mean(axis=0)).max() < 0.2 and np.abs(z.std(axis=0) - 1).max() < 0.2
    assert 0.025 < (np.abs(z) > 1.96).mean() < 0.075
    for cause in ["depth", "bias"] if nuisance else []:
        assert np.abs(np.corrcoef(cells.obs[cause].rank(), z.T)[0, 1:]).max() < 0.2


def test_a_planted_tf_parts_the_types(genome):
    result = score(make_cells(genome[1], fold=2, bias=3, spread=0.5), genome)
    gap = result.X[::2].mean(axis=0) - result.X[1::2].mean(axis=0)
    assert gap[0] > 3 and np.abs(gap[1:]).max() < 0.5
    assert result.var["variability"].idxmax() == "MA0001.1 GATA1::TAL1"
    np.testing.assert_allclose(result.var["variability"], result.X.std(axis=0), rtol=1e-4)


def test_the_file_is_ready_for_scanpy(genome, tmp_path):
    cells = make_cells(genome[1])
    cells.X = sparse.csr_matrix(cells.X.multiply(np.arange(CELLS)[:, None] != 7))
    result = score(cells, genome, motifs=MOTIFS.take([4, 0, 3, 3]), output=tmp_path / "z.h5ad")
    stored = anndata.read_h5ad(tmp_path / "z.h5ad")
    assert np.array_equal(stored.X, result.X) and np.isfinite(stored.X).all()
    assert list(stored.var["TFs"]) == ["NONE", "GATA1,TAL1", "SPI1", "SPI1"]
    assert stored.var_names.is_unique and stored.var["peaks"].iloc[0] == 0
    assert list(stored.obs["type"]) == list(cells.obs["type"])
    assert np.array_equal(stored.obsm["X_umap"], cells.obsm["X_umap"])
    assert not stored.X[7].any() and not stored.X[:, 0].any()
    counts = {each["what"]: each["count"] for each in json.loads(stored.uns["pyreg"])["left_out"]}
    assert counts["cells"] == counts["motifs"] == 1


def test_a_table_gives_the_tfs_and_every_motif_is_still_scored(genome):
    table = pd.DataFrame({"motif": ["MA0004.1", "MA0004.1"], "TF": ["SPI1", "SPIB"]})
    result = score(make_cells(genome[1]), genome, motif_tfs=table)
    assert list(result.var["TFs"]) == ["", "", "", "SPI1,SPIB", ""] and result.X[:, 0].any()


def test_the_command_writes_a_table(genome, tmp_path, cli):
    make_cells(genome[1])[:20].copy().write_h5ad(cells := tmp_path / "cells.h5ad")
    motifs, output = tmp_path / "motifs.txt", tmp_path / "z.tsv"
    motifs.write_text(">MA1.1 A\nA 9 0 9 0 9\nC 0 0 0 0 0\nG 0 9 0 0 0\nT 0 0 0 9 0\n" * 2)
    cli("tf-activity", cells, "--genome", genome[0], "--motifs", motifs, "-o", output)
    table = pd.read_csv(output, sep="\t").pivot(index="cell", columns="motif", values="z")
    expected = score(cells, genome, motifs=motifs).to_df()
    np.testing.assert_allclose(table.loc[expected.index], expected, rtol=1e-4)


def test_a_large_file_is_read_in_blocks_to_the_same_bits(genome, tmp_path, monkeypatch, record):
    cells, path = make_cells(genome[1], spread=1), tmp_path / "cells.h5ad"
    cells.layers["counts"], cells.X = cells.X, cells.X * 0.3
    cells.write_h5ad(path)
    obs = pd.DataFrame({"barcode": cells.obs_names[np.arange(CELLS) % 7 > 1], "donor": "x"})
    held = score(path, genome, obs=obs)
    monkeypatch.setattr("pyreg.io.cells.matrix.MOST_VALUES_HELD", 1_000)
    monkeypatch.setattr("pyreg.io.cells.matrix.BLOCK_VALUES", 30_000)
    assert not sparse.issparse(stream_cells(path, record).matrix)
    assert np.array_equal(score(path, genome, obs=obs).X, held.X)
    for value, cause in [(0.5, "not counts"), (-1, "cell399 has the value -1")]:
        cells.layers["counts"].data[-1] = value
        cells.write_h5ad(path := tmp_path / f"{value}.h5ad")
        with pytest.raises(pyreg.InputError, match=cause):
            score(path, genome)
    cells.write_h5ad(tmp_path / "cells.h5ad")  # HDF5 would refuse if it were still open


def test_threads_change_no_bit(genome):
    cells = make_cells(genome[1], spread=1)
    assert np.array_equal(score(cells, genome, threads=1).X, score(cells, genome, threads=3).X)


@pytest.mark.parametrize("peaks", [3, 60, 1_000])
def test_peaks_off_the_genome_take_no_part(genome, peaks):
    cells = make_cells(genome[1])[:, : 2 * peaks].copy()
    cells.var_names = [
        name.replace("chr1", f"chr{1 + i % 2}") for i, name in enumerate(cells.var_names)
    ]
    z = score(cells, genome).X
    assert z[:, 0].any() and np.array_equal(z, score(cells[:, ::2].copy(), genome).X)


def test_what_cannot_be_scored_is_refused(genome):
    cells = make_cells(genome[1])
    with pytest.raises(pyreg.InputError, match="one is too few"):
        score(cells[:1].copy(), genome)
    cells.X = cells.X * 0.3
    with pytest.raises(pyreg.InputError, match="not counts"):
        score(cells, genome)
    cells.X = cells.X * 0
    with pytest.raises(pyreg.InputError, match="no cell has a count"):
        score(cells, genome)


def test_progenitors_have_their_known_regulators(data):
    pytest.importorskip("pyjaspar")
    folder = data / "progenitors"
    result = pyreg.tf_activity(
        folder, obs=folder / "cells.tsv", genome=data / "hg19/chr20.fa.gz", motifs="jaspar"
    )
    means = result.to_df().groupby(result.obs["celltype"], observed=True).mean()
    tfs = result.var["TFs"].astype(str)
    assert tfs[means.loc["MEP"].idxmax()].startswith("GATA")
    assert tfs[means.loc["GMP"].nlargest(5).index].str.contains("SPI1|CEBP").any()
