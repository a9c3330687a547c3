import gc
import sys
import weakref

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pyreg
from pyreg.command import load
from pyreg.core.errors import InputError, MissingExtraError
from pyreg.core.reuse import reusing
from pyreg.io.cells import read
from pyreg.io.cells.pairing import with_rna
from pyreg.links.fit import coaccess as fit
from pyreg.simulate.cells import simulate_cells

COUNTS = np.array([[200, 0], [200, 1], [0, 3], [5, 0]])
PEAKS = ["chr1:0-100", "chr1:500-600"]


def annotated(barcodes, types, features=PEAKS, values=COUNTS):
    obs = pd.DataFrame({"type": types}, index=list(barcodes))
    return anndata.AnnData(sparse.csr_matrix(values), obs, pd.DataFrame(index=features))


def joined(atac, rna, record):
    cells, expression = read.read_cells(atac, record), read.read_rna(rna, record)
    return with_rna(cells, expression, ["type"], one_file=False, own_labels=True)


def test_blocks_and_sums_by_group(record):
    cells = read.read_cells(annotated("abcd", ["T", "T", "B", None]), record)
    assert cells.aggregate("type").to_dict("list") == {"B": [0, 3], "T": [400, 1]}
    assert cells.aggregate([7, 7, 7, 7], mean=True)[7].tolist() == [101.25, 1]
    rows, blocks = zip(*cells.blocks(2, among=np.array([3, 0, 2])), strict=True)
    assert [part.tolist() for part in rows] == [[0, 2], [3]]
    np.testing.assert_array_equal(sparse.vstack(blocks).toarray(), COUNTS[[0, 2, 3]])
    for _, block in cells.blocks():
        block.data[:] = 9
    np.testing.assert_array_equal(cells.matrix.toarray(), COUNTS)


def test_the_scale_is_known(record):
    halves = annotated("abcd", "T", values=COUNTS / 2)
    assert read.read_cells(annotated("abcd", "T"), record).assays["atac"].scale == "counts"
    assert read.read_cells(halves, record).assays["atac"].scale == "unknown"
    stated = read.read_rna(halves, record, linear=True, scale="linear")
    assert stated.assays["rna"].scale == "linear"


def test_paired_cells_share_a_row_and_others_keep_their_labels(record):
    atac = annotated("abcd", list("TTBB"))
    paired = joined(atac, annotated("dcaz", list("BBTT"), ["G", "H"]), record)
    assert list(paired.obs.index) == list("abcdz")
    assert next(paired.blocks(assay="rna"))[0].tolist() == [3, 2, 0, 4]
    assert paired.aggregate("type", assay="rna").to_dict("list") == {"B": [400, 1], "T": [0, 3]}
    other = joined(atac, annotated("awxy", list("BBBN"), ["G", "H"]), record)
    assert len(other) == 8
    assert other.aggregate("type").to_dict("list") == {"B": [5, 3], "T": [400, 1]}
    assert other.aggregate("type", assay="rna").to_dict("list") == {"B": [400, 4], "N": [5, 0]}


@pytest.mark.filterwarnings("ignore:.*not unique")
def test_repeated_barcodes_pair_only_in_the_same_order(record):
    atac = annotated("aabc", list("TBTB"))
    assert len(joined(atac, atac, record)) == 4
    with pytest.raises(InputError, match=r"barcodes repeat \(a\)"):
        joined(atac, annotated("cbaa", list("BTBT")), record)


@pytest.fixture
def path(tmp_path):
    simulate_cells({"a": 100}, 200, accessibility=0.2).cells.write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_coaccess_frees_the_cells_that_a_study_shared(path, record, monkeypatch):
    with reusing():
        matrix = weakref.ref(read.stream_cells(path, record).matrix)
        loaded = load(pyreg.coaccess, {"cells": path})
    gc.collect()
    assert matrix() is not None  # coaccess holds the same one
    held, with_states = [], fit.with_states
    monkeypatch.setattr(fit, "with_states", lambda *a: held.append(matrix()) or with_states(*a))
    loaded.compute()
    assert held == [None]


def test_coaccess_checks_everything_before_it_computes(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.manifold", None)
    for keywords, error, message in [
        ({"covariates": "donors"}, InputError, "no column 'donors'"),
        ({"preset": "jrim", "embedding": "X_pca"}, InputError, "neither a file"),
        ({"preset": "jrim"}, MissingExtraError, "tsne"),
    ]:
        with pytest.raises(error, match=message):
            load(pyreg.coaccess, {"cells": path} | keywords)
