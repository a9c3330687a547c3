"""Panels whose samples were not all measured in one way."""

import numpy as np
import pandas as pd
import pytest

import pyreg


@pytest.fixture
def sheet(study):
    rows = pd.read_csv(study.samples, sep="\t")
    for column in ("peaks", "expression"):
        rows[column] = [str(study.samples.parent / name) for name in rows[column]]
    return rows


@pytest.fixture
def learn(study, sheet, tmp_path):
    """Priors from a table a sample, of which the first two are changed."""
    counts = pd.read_csv(sheet["expression"][0], sep="\t", index_col=0) + 1
    counts.iloc[-1] = 0

    def learn(change):
        files = [tmp_path / f"{name}.tsv" for name in sheet["sample"]]
        for row, (name, file) in enumerate(zip(sheet["sample"], files, strict=True)):
            (change(counts[name]) if row < 2 else counts[name]).to_csv(file, sep="\t")
        return pyreg.priors(sheet.assign(expression=files), study.genes).expression

    return learn


def test_genes_that_a_table_with_zeros_lacks_are_left_out(learn):
    whole, partial = learn(lambda counts: counts), learn(lambda counts: counts[20:])
    assert sorted(partial["gene"]) == sorted(whole["gene"][20:])
    counted = {entry["reason"]: entry["count"] for entry in partial.attrs["pyreg"]["left_out"]}
    assert counted["not measured in every sample"] == 20
    # The same shares of one total, whichever tables had further genes.
    found, expected = (
        2 ** table.set_index("gene").sort_index() - 1 for table in (partial, whole[20:])
    )
    np.testing.assert_allclose(found / found.sum().mean(), expected / expected.sum(), atol=1e-5)


def test_genes_that_a_table_without_zeros_lacks_are_silent(learn):
    zeroed = learn(lambda counts: counts.mask(np.arange(len(counts)) < 20, 0))
    seen = learn(lambda counts: counts[20:-1])
    pd.testing.assert_frame_equal(*(t.set_index("gene").sort_index() for t in (seen, zeroed)))


@pytest.mark.parametrize("kept", [slice(-10, None), slice(10)])
def test_tables_that_share_few_genes_are_refused(learn, kept):
    with pytest.raises(pyreg.InputError, match=r"share only .*'typeA_donor1' has the fewest"):
        learn(lambda counts: counts[kept])


def test_priors_refuse_openness_of_the_other_kind(study, sheet, annotation, tmp_path):
    peaks = pd.read_csv(sheet["peaks"][0], sep="\t", header=None).iloc[:, :3]
    peaks.to_csv(reads := tmp_path / "fragments.tsv", sep="\t", header=False, index=False)
    for own, other, remedy in [(reads, None, "Give reads"), (None, reads, "Give no reads")]:
        folder = tmp_path / remedy
        learned = pyreg.priors(sheet.assign(reads=own), study.genes, output=folder)
        for priors in (learned, folder):
            assert len(pyreg.elements(sheet["peaks"][0], study.genes, reads=own, priors=priors))
            with pytest.raises(pyreg.InputError, match=remedy):
                pyreg.elements(sheet["peaks"][0], study.genes, reads=other, priors=priors)
            with pytest.raises(pyreg.InputError, match=remedy):
                pyreg.network(sheet.assign(reads=other), priors=priors, **annotation)
