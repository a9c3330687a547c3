"""However the links are cut into batches, the commands that analyse them give one result."""

import anndata
import numpy as np
import pandas as pd
import pytest

import pyreg
from pyreg.links.genes.differential import gene_level_q

GROUPS = list("abcde")
PEAKS = pd.DataFrame(
    {"chrom": np.repeat(["chr1", "chr2"], 60), "start": np.tile(np.arange(60) * 1500, 2)}
).assign(end=lambda peaks: peaks["start"] + 400)
NAMES = np.array([f"{chrom}:{start}-{end}" for chrom, start, end in PEAKS.to_numpy()])
# Out of genomic order, and two genes at some peaks.
GENES = pd.concat([PEAKS[::-5], PEAKS[4::20]], ignore_index=True).assign(
    gene=lambda genes: genes.index.map("g{}".format), strand="+"
)


@pytest.fixture(
    params=[(), ("q_any", "q_diff"), ("q", "q_any", "q_diff")], ids=["all", "q", "none"]
)
def links(request, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for left in range(len(PEAKS)):
        for right in range(left + 1, min(left + 7, left // 60 * 60 + 60)):
            q_any, q_diff = rng.random(2) ** 4
            rows += [
                (
                    NAMES[left],
                    NAMES[right],
                    g,
                    rng.normal(0.2, 0.2),
                    rng.random() ** 3,
                    q_any,
                    q_diff,
                )
                for g in GROUPS
                if rng.random() < (0.95 if left < 20 else 0.45)
            ]
    table = pd.DataFrame(rows, columns=["peak1", "peak2", "group", "score", "q", "q_any", "q_diff"])
    table.drop(columns=list(request.param)).to_parquet(tmp_path / "links.parquet")
    return tmp_path / "links.parquet"


@pytest.fixture
def whole_and_cut(links, monkeypatch):
    def run(analyse):
        whole = analyse()
        monkeypatch.setattr("pyreg.core.spill.BATCH_ROWS", 60)
        assert len(list(pyreg.read_links(links).batches())) > 10
        return whole, analyse()

    return run


@pytest.mark.parametrize("max_q", [None, 1])
@pytest.mark.slow
def test_compare(max_q, links, whole_and_cut, tmp_path):
    settings = {"genes": GENES, "peaks": PEAKS[::-1], "max_q": max_q, "subsets": {"x": ["a", "b"]}}
    whole, cut = whole_and_cut(lambda: pyreg.compare(links, **settings))
    assert min(len(whole.links), len(whole.peak_genes), len(whole.functional_peaks)) > 30
    for name, table in whole.tables().items():
        pd.testing.assert_frame_equal(getattr(cut, name), table, rtol=1e-9)
    assert cut.groups.attrs == whole.groups.attrs

    pyreg.compare(links, output=tmp_path / "held", **settings)
    written = pyreg.compare(links, output=tmp_path / "written", collect=False, **settings)
    assert whole.tables().keys() - written.tables().keys() == {"links", "peak_genes"}
    for file in (tmp_path / "held").iterdir():
        assert (tmp_path / "written" / file.name).read_text() == file.read_text()


@pytest.mark.parametrize("max_q", [None, 1])
@pytest.mark.slow
def test_ccans(max_q, links, whole_and_cut):
    whole, cut = whole_and_cut(lambda: pyreg.ccans(links, max_q=max_q))
    assert set(whole["group"]) == set(GROUPS)
    pd.testing.assert_frame_equal(cut, whole)
    assert cut.attrs == whole.attrs


@pytest.mark.parametrize("max_q", [None, 1])
def test_gene_activity(max_q, links, whole_and_cut):
    rng = np.random.default_rng(0)
    rates = np.where(np.arange(900)[:, None] % 3 == np.arange(len(PEAKS)) % 3, 0.5, 0.01)
    counts = 1.0 * (rng.random(rates.shape) < rates)
    cells = anndata.AnnData(counts, var=pd.DataFrame(index=NAMES))
    whole, cut = whole_and_cut(
        lambda: pyreg.gene_activity(cells, links=links, genes=GENES, max_q=max_q)
    )
    assert whole.var["linked_peaks"].sum() > 50
    np.testing.assert_array_equal(cut.X.toarray(), whole.X.toarray())
    assert cut.uns == whole.uns


def test_a_genes_q_is_the_least_false_share_at_any_limit_that_calls_it():
    rng = np.random.default_rng(0)
    links = pd.DataFrame({"gene": rng.integers(30, size=200), "group": rng.integers(2, size=200)})
    links["q_diff"] = np.where(rng.random(200) < 0.1, np.nan, (rng.random(200) ** 3).round(2))
    best = links.groupby(["gene", "group"])["q_diff"].min().dropna()
    limits = links["q_diff"].dropna()
    shares = limits.map(lambda t: t * (limits <= t).sum() / (best <= t).sum())
    expected = np.full((31, 2), np.nan)
    for place, own in best.items():
        expected[place] = min(shares[limits >= own].min(), 1)
    found = gene_level_q(lambda: [links[:70], links[70:]], expected.shape)
    np.testing.assert_allclose(found, expected)
