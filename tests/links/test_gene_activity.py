import anndata
import numpy as np
import pandas as pd
import pytest

from pyreg.core.errors import InputError
from pyreg.links.genes.gene_activity import gene_activity

# The promoters of NA and SEPT2, two peaks nearby, and one far away.
STARTS = [900, 20_000, 5_000, 7_000, 900_000]
GENES = pd.DataFrame(
    {"chrom": "chr1", "start": [1000, 15_000, 50_000], "end": [2000, 20_100, 51_000]}
).assign(gene=["NA", "SEPT2", "CLOSED"], strand=["+", "-", "+"])
COUNTS = np.array([[2, 0, 1, 0, 1], [0, 1, 0, 3, 0], [0, 0, 0, 0, 0]])
LINKS = pd.DataFrame(
    [
        (0, 2, "a", 0.2),
        (0, 2, "b", 0.1),
        (0, 3, "a", 0.1),
        (0, 1, "a", 0.5),
        (0, 4, "a", 0.5),
        (1, 3, "a", -0.5),
    ],
    columns=["peak1", "peak2", "group", "score"],
)
LINKS[["peak1", "peak2"]] = LINKS[["peak1", "peak2"]].map(
    lambda i: f"1_{STARTS[i]}_{STARTS[i] + 200}"
)
RAW = np.array([[1.75, 0], [0.25, 1], [0, 0]])


@pytest.fixture
def cells():
    var = pd.DataFrame(index=[f"chr1:{start}-{start + 200}" for start in STARTS])
    return anndata.AnnData(COUNTS.copy(), obs=pd.DataFrame(index=list("xyz")), var=var)


def test_scores_by_hand(cells):
    result = gene_activity(cells, links=LINKS, genes=GENES, normalise=False)
    np.testing.assert_allclose(result.X.toarray(), RAW, rtol=1e-6)
    assert result.var["linked_peaks"].to_dict() == {"NA": 2, "SEPT2": 0}
    only_b = gene_activity(cells, links=LINKS, genes=GENES, group="b")
    np.testing.assert_allclose(only_b.X.toarray(), [[2e4 / 3, 0], [0, 5e3], [0, 0]], rtol=1e-6)
    np.testing.assert_array_equal(cells.X, COUNTS)


def test_the_command_writes_h5ad_or_a_table(cells, tmp_path, cli):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    LINKS.to_csv(tmp_path / "links.csv", index=False)
    GENES.to_csv(tmp_path / "genes.csv", index=False)
    (tmp_path / "obs.csv").write_text("barcode,type/state,note\nx,NK/T,\ny,,\nz,B,\n")
    arguments = ["activity", tmp_path / "cells.h5ad", "--no-normalise"]
    arguments += [
        part
        for name in ("links", "genes", "obs")
        for part in (f"--{name}", tmp_path / f"{name}.csv")
    ]
    cli(*arguments, "-o", tmp_path / "out.h5ad")
    stored = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_allclose(stored.X.toarray(), RAW, rtol=1e-6)
    assert list(stored.obs["type%2Fstate"].dropna()) == ["NK/T", "B"]
    cli(*arguments, "-o", tmp_path / "out.tsv")
    assert (
        tmp_path / "out.tsv"
    ).read_text() == "cell\tgene\tactivity\nx\tNA\t1.75\ny\tNA\t0.25\ny\tSEPT2\t1\n"


def test_links_of_other_peaks_are_refused(cells):
    with pytest.raises(InputError, match="1 peaks of the links are not in it: 1_900000_900200"):
        gene_activity(cells[:, :4], links=LINKS, genes=GENES)
