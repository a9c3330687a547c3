"""Contrasts of real cells and samples. `pytest -s` prints the figures of docs/validation.md."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_array, vstack

import pyreg
from pyreg.core.record import Record
from pyreg.io.cells.read import read_cells
from pyreg.io.reference.genome import Genome
from pyreg.model.dna import gc_count

SEEDS = range(10)


@pytest.fixture(scope="module")
def contrast(data):
    def run(*cells, **options):
        genome = data / "hg19/chr20.fa.gz"
        return pyreg.contrast(*cells, genome=genome, motifs="jaspar", threads=1, **options)

    return run


def leading(result, group, count):
    tfs = result.tfs[result.tfs["group"] == group].head(count)
    print(group, *(f"{tf} ({q:.0e})" for tf, q in zip(tfs["TF"], tfs["q"], strict=True)))
    return set(tfs["TF"][tfs["q"] <= 0.1])


def test_progenitors(contrast, data):
    result = contrast(data / "progenitors", obs=data / "progenitors/cells.tsv", groupby="celltype")
    assert [tf[:4] for tf in leading(result, "MEP", 1)] == ["GATA"]
    assert any(tf.startswith(("SPI1", "CEBP")) for tf in leading(result, "GMP", 5))


@pytest.mark.parametrize("has_rna", [True, False])
def test_erythroblasts_against_monocytes(contrast, data, has_rna):
    sheet = pd.DataFrame({"sample": ["Mono", "Ery"]})
    sheet["peaks"] = [str(data / f"blood/peaks/{name}.narrowPeak.gz") for name in sheet["sample"]]
    if has_rna:
        sheet["expression"] = str(data / "blood/rna_counts.tsv.gz")
    result = contrast(samples=sheet, genes=data / "hg19/genes.bed.gz")
    assert leading(result, "Ery", 2 if has_rna else 10) >= {"GATA1", "TAL1"}
    monocytes = leading(result, "Mono", 5 if has_rna else 10)
    assert "SPI1" in monocytes and any(tf.startswith("CEBP") for tf in monocytes)
    if has_rna:
        edges = result.edges.query("group == 'Ery' and effect > 0")
        assert "BCL2L1" in set(edges["TG"][edges["TF"] == "GATA1"])
        assert "SPI1" not in set(edges["TF"])


def test_real_cells_without_a_difference_pass_next_to_nothing(contrast, data):
    cells = read_cells(data / "progenitors", Record(""), obs=data / "progenitors/cells.tsv")
    on_genome = np.flatnonzero(cells.peaks.chrom == "chr20")
    peaks, counts = cells.peaks[on_genome], cells.matrix[:, on_genome].tocoo().astype(int)
    bases = Genome(data / "hg19/chr20.fa.gz").sequences(peaks)
    gc = pd.Series([gc_count(each) / len(each) for each in bases]).rank(pct=True).to_numpy()
    types = pd.factorize(cells.labels("celltype"))[0]
    blocks, labels = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        shuffled = rng.permutation(len(types))
        # Each of eight donors has its own mix of the cell types.
        mixes = rng.dirichlet(np.ones(8), types.max() + 1)
        donors = np.array([rng.choice(8, p=mixes[each]) for each in types])
        for kind, donor, kept in [
            ("shuffled", shuffled, 1),
            ("depth", shuffled, 0.25),
            ("binary", shuffled, 0.25),
            ("GC", shuffled, 0.2 + 0.8 * gc),
            ("donors", donors, 1),
        ]:
            is_first = donor % 2 == 0
            thinned = counts.copy()
            thinned.data = rng.binomial(
                counts.data,
                np.where(is_first[:, None], kept, np.ones(len(gc)))[counts.row, counts.col],
            )
            blocks.append(csr_array(thinned).minimum(1) if kind == "binary" else csr_array(thinned))
            columns = {"group": is_first, "donor": donor, "kind": kind, "run": f"{kind} {seed}"}
            labels.append(pd.DataFrame(columns))
    obs = pd.concat(labels, ignore_index=True).rename(index=str)
    every = AnnData(vstack(blocks, format="csr"), obs, pd.DataFrame(index=peaks.names))
    options = {"groupby": "group", "reference": "False", "within": "run"}
    has_donors = every.obs["kind"] == "donors"
    by_cells = contrast(every[~has_donors].copy(), **options).groups
    by_donors = contrast(every[has_donors].copy(), donor="donor", **options).groups
    runs = pd.concat([by_cells, by_donors], ignore_index=True)
    passing = pd.DataFrame(
        {x: runs[f"{x}_higher"] + runs[f"{x}_lower"] for x in ("tfs", "elements")}
    )
    print(means := passing.groupby(runs["within"].str.split().str[0]).mean())
    assert len(runs) == 5 * len(SEEDS) and (means <= 1).all(axis=None)
