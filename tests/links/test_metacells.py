import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyreg.core.errors import InputError, MissingExtraError
from pyreg.core.parallel import ordered_map
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.links.fit import embedding
from pyreg.links.fit.metacells import (
    FEWEST_METACELLS,
    distinct_neighbourhoods,
    find_metacells,
    over_size_factors,
    supplied_metacells,
)
from pyreg.model.cells import Assay, Cells
from pyreg.options.links import Coaccess


def as_cells(matrix):
    rows, peaks = map(np.arange, matrix.shape)
    return Cells(pd.DataFrame(index=rows), {"atac": Assay(matrix, rows, peaks, "counts", "test")})


def cells_in_states(cells, peaks=600):
    """Three states, and depths that vary tenfold."""
    rng = np.random.default_rng(0)
    states = np.arange(cells) % 3
    rates = rng.gamma(0.5, 0.4, (3, peaks))[states] * 10 ** rng.uniform(-0.5, 0.5, (cells, 1))
    return sparse.csr_array(rng.poisson(rates).astype(np.uint8)), states


def metacells_by_tsne(matrix, record):
    rows = np.arange(matrix.shape[0])
    points = embedding.cell_map(as_cells(matrix), rows, seed=0)
    options = Coaccess(cells="unread")
    return find_metacells(points, {"few": rows}, 40, Checkpoints(None), options, record)[0]


@pytest.mark.parametrize("most_shared", [40, 44])
def test_metacells_are_neighbourhoods_and_no_further_one_would_fit(most_shared):
    points = np.random.default_rng(1).random((400, 2))
    members = distinct_neighbourhoods(points, 50, most_shared, seed=0)
    metacells = np.eye(400)[members].sum(axis=1)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    neighbourhoods = (distances.argsort().argsort() < 50).astype(float)
    assert ((metacells @ neighbourhoods.T).max(axis=1) == 50).all()
    assert np.triu(metacells @ metacells.T, 1).max() == most_shared
    assert ((neighbourhoods @ metacells.T).max(axis=1) > most_shared).all()
    assert not np.array_equal(members, distinct_neighbourhoods(points, 50, most_shared, seed=1))


@pytest.mark.parametrize("cells", [1, 2, 3, 4, 5, 20, 50, 51])
def test_small_groups_get_smaller_metacells(cells, record):
    matrix, _ = cells_in_states(cells)
    metacells = metacells_by_tsne(matrix, record)
    assert metacells.shape[0] >= min(cells, FEWEST_METACELLS)
    assert set(metacells.sum(axis=1)) == {record.checks["metacell_sizes"]["few"]}
    assert record.checks["metacell_sizes"]["few"] < 50


def test_identical_cells_still_give_metacells(record):
    matrix = sparse.csr_array(np.ones((60, 10), dtype=np.uint8))
    metacells = metacells_by_tsne(matrix, record)
    assert metacells.shape[0] >= FEWEST_METACELLS


def test_metacells_follow_cell_state_and_not_depth(record):
    matrix, states = cells_in_states(210)
    assert (metacells_by_tsne(matrix, record) @ np.eye(3)[states]).max(axis=1).mean() > 49


def test_the_map_is_the_same_on_any_number_of_threads():
    matrix, _ = cells_in_states(200)
    draw = partial(embedding.cell_map, as_cells(matrix), seed=0)
    groups = [np.arange(100), np.arange(100, 200)]
    assert np.array_equal(*(list(ordered_map(draw, groups, threads=n)) for n in (1, 2)))


def test_lsi_finds_the_leading_components(monkeypatch):
    monkeypatch.setattr(embedding, "_CELLS_PER_BLOCK", 64)
    matrix, _ = cells_in_states(200)
    is_open = matrix.toarray() > 0
    weighted = is_open * np.log1p(200 / np.maximum(is_open.sum(axis=0), 1))
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    left, strengths, _ = np.linalg.svd(weighted - weighted.mean(axis=0), full_matrices=False)
    found = embedding.lsi(as_cells(matrix), np.arange(200), seed=0)[:, :2]
    np.testing.assert_allclose(np.abs(found), np.abs(left[:, :2] * strengths[:2]), atol=0.01)


def test_the_users_embedding_needs_no_extra(record, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.manifold", None)
    monkeypatch.setattr("pyreg.links.fit.metacells.METACELL_SIZE", 5)
    groups = {"odd": np.arange(1, 100, 2)}
    line = np.arange(100.0)[:, None]
    line[::2] = np.nan  # cells outside the groups do not matter
    embedding.check_embedding(line, groups)
    (metacells,) = find_metacells(line, groups, 2, Checkpoints(None), Coaccess(cells="x"), record)
    assert all(np.ptp(np.flatnonzero(metacell)) == 4 for metacell in metacells.toarray())
    with pytest.raises(MissingExtraError, match="tsne"):
        embedding.check_embedding(None, groups)
    with pytest.raises(InputError, match="missing values in odd"):
        embedding.check_embedding(line[::-1], groups)
    with pytest.raises(InputError, match="no coordinates"):
        embedding.check_embedding(line[:, :0], groups)


def test_size_factors():
    matrix = sparse.csr_array(np.array([[9, 9], [200, 200], [0, 100], [0, 0]], dtype=np.uint8))
    rows, metacells = np.array([1, 2]), sparse.eye_array(2, format="csr")
    counts = over_size_factors(metacells, as_cells(matrix), rows, binary=False)
    np.testing.assert_allclose(counts.diagonal(), [0.5, 2])
    binary = over_size_factors(metacells, as_cells(matrix), rows, binary=True)
    np.testing.assert_allclose(binary.diagonal(), [2**-0.5, 2**0.5])
    with pytest.raises(InputError, match="without counts"):
        over_size_factors(metacells, as_cells(matrix), rows + 1, binary=True)


def test_normalisation_is_ciceros(data, record):
    folder = data / "cicero"
    counts = pd.read_csv(folder / "counts.tsv.gz", sep="\t", names=["peak", "cell", "count"])
    counts = counts.pivot_table("count", "cell", "peak", fill_value=0)
    matrix, rows = sparse.csr_array(counts.to_numpy()), np.arange(len(counts))
    (metacells,) = supplied_metacells(folder / "metacells.tsv", counts, {"all": rows}, record)
    found = (over_size_factors(metacells, as_cells(matrix), rows, binary=False) @ matrix).toarray()
    expected = pd.read_csv(folder / "metacell_matrix.tsv.gz", sep="\t", index_col=0)
    np.testing.assert_allclose(found.T, expected.loc[counts.columns, sorted(expected)], rtol=1e-9)


BARCODES = pd.Index(["c1", "c2", "c3", "c4", "NA"])
GROUPS = {"x": np.array([0, 1]), "y": np.array([2, 3, 4])}


@pytest.mark.parametrize("header", ["", "Barcode,Metacell\r\n"])
def test_supplied_metacells_are_split_by_group_and_accounted_for(header, tmp_path, record):
    path = tmp_path / "metacells.csv"
    path.write_text(header + "c1,1\r\nc2,1\r\nc2,2\r\nc2,2\r\nc3,2\r\nNA,3\r\nstranger,4\r\n")
    x, y = supplied_metacells(path, pd.DataFrame(index=BARCODES), GROUPS, record)
    assert x.toarray().tolist() == [[1, 1], [0, 1]]
    assert y.toarray().tolist() == [[1, 0, 0], [0, 0, 1]]
    assert {entry["reason"]: entry["count"] for entry in record.left_out} == {
        "repeated": 1,
        "not in the matrix": 1,
        "in no metacell": 1,
    }


@pytest.mark.parametrize(
    ("cells", "message"), [(["c1-1", "c2-1"], "c1-1.*c1, c2"), (["c1", "c2"], "y has 0 metacells")]
)
def test_unusable_supplied_metacells(cells, message, record):
    table = pd.DataFrame({"cell": cells, "metacell": [1, 2]})
    with pytest.raises(InputError, match=message):
        supplied_metacells(table, pd.DataFrame(index=BARCODES), GROUPS, record)
