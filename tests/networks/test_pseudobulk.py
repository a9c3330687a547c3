import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyreg.core.errors import InputError
from pyreg.io.reference.genes import read_genes
from pyreg.networks.infer.network import network
from pyreg.networks.infer.pseudobulk import pseudobulk
from pyreg.options.networks import Network


@pytest.fixture
def atac(study):
    return anndata.read_h5ad(study.atac)


@pytest.fixture
def rna(study):
    return anndata.read_h5ad(study.rna)


@pytest.fixture
def summed(study, atac, record):
    """Makes the samples, by name, and the names of the panel's."""

    def run(**given):
        defaults = {"genome": "unread", "genes": "unread", "motifs": "unread"}
        defaults |= {"cells": atac, "groupby": "celltype", "donor": "donor", "min_cells": 20}
        genes = read_genes(study.genes, record)
        samples, panel, _ = pseudobulk(Network(**defaults | given), genes, record)
        return {sample.name: sample for sample in samples}, [sample.name for sample in panel]

    return run


def own_sum(cells):
    chosen = cells[(cells.obs["celltype"] == "typeB") & (cells.obs["donor"] == "donor2")]
    return chosen.X.toarray().sum(axis=0, dtype=np.float64)


def test_a_sample_sums_its_cells_in_every_form(atac, rna, summed, tmp_path):
    both = anndata.concat([rna, atac], axis=1, merge="same")
    both.var["feature_types"] = ["Gene Expression"] * rna.n_vars + ["Peaks"] * atac.n_vars
    unlabelled, unpaired, logged = rna[::-1].copy(), rna.copy(), rna.copy()
    unlabelled.obs = unlabelled.obs[[]]
    unpaired.obs_names = "other_" + rna.obs_names
    logged.X = sparse.csr_matrix(np.log1p(rna.X.toarray()))
    logged.uns["log1p"] = {"base": None}
    forms = [{"rna": each} for each in (rna, unlabelled, unpaired, logged)]
    for given in [*forms, {"cells": both}, {"cells": atac[:, ::-1].copy(), "rna": rna}]:
        samples, panel = summed(**given)
        sample = samples["typeB_donor2"]
        assert (len(samples), sample.group) == (10, "typeB")
        assert panel == list(atac.obs["celltype"].cat.categories)
        peaks, genes = own_sum(atac), own_sum(rna)
        np.testing.assert_allclose(sample.peaks.openness, 5 * peaks / peaks.mean())
        np.testing.assert_allclose(sample.expression, 1e6 * genes / genes.sum(), rtol=1e-6)


def test_the_panel_follows_the_number_of_groups(atac, rna, summed):
    def panel(*groups):
        return summed(cells=atac[atac.obs["celltype"].isin(groups)].copy(), rna=rna)[1]

    assert len(panel("typeA", "typeB", "typeC")) == 6
    assert panel("typeA", "typeB") == []


def test_bulk_columns_stand_for_groups(study, summed, record):
    bulk = pd.DataFrame({"typeA": [1, 3], "x": [1, 1], "y": [30, 10]}, ["TF01", "TF02"])
    samples, _ = summed(expression=bulk, columns={"typeB": ["x", "y"]}, donor=None)
    assert {name: s.expression.tolist() for name, s in samples.items()} == {
        "typeA": [250_000, 750_000],
        "typeB": [625_000, 375_000],
    }
    assert record.left_out[-1]["examples"] == ["typeC", "typeD", "typeE"]
    with pytest.raises(InputError, match=r"no group is shared.*typeZ"):
        summed(expression=bulk, columns={"typeZ": ["x"]})
    with pytest.raises(InputError, match="no column 'z'"):
        summed(expression=bulk, columns={"typeB": ["z"]})


def test_unlabelled_cells_and_small_samples_are_counted(atac, rna, summed, record):
    atac.obs["celltype"] = [None] * 7 + ["rare"] * 5 + list(atac.obs["celltype"][12:])
    assert len(summed(rna=rna)[0]) == 10
    assert [e["count"] for e in record.left_out if e["what"] == "cells"] == [7, 5]


def test_unusable_rna(rna, summed):
    with pytest.raises(InputError, match="holds no RNA"):
        summed()
    with pytest.raises(InputError, match="centred or scaled"):
        summed(rna=anndata.AnnData(rna.X.toarray() - 3.0, rna.obs, rna.var))
    with pytest.raises(InputError, match=r"barcodes is shared.*cell1.*0, 1"):
        summed(rna=anndata.AnnData(rna.X, var=rna.var))


def test_links_raise_the_weight_of_true_enhancers_in_their_group(study, annotation):
    cells = {"cells": study.atac, "rna": study.rna, "groupby": "celltype", **annotation}
    links = study.truth.links.query("group == 'typeA'").assign(score=0.1, q=0.01)
    plain, linked = (network(**cells, links=given).elements for given in (None, links))
    truth = study.truth.elements.rename(columns={"group": "sample"})
    before, after = (w.merge(truth).groupby("sample")["weight"].sum() for w in (plain, linked))
    assert after["typeA"] > 2 * before["typeA"]
    assert after.drop("typeA").equals(before.drop("typeA"))
